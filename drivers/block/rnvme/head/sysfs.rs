// SPDX-License-Identifier: GPL-2.0

//! The attributes that a head adds to its disk's directory in sysfs.

use super::Head;
use crate::{
    format::NsConfig,
    namespace::{
        CommonFiles,
        HasNamespace, //
    },
    subsystem::NsHead, //
};
use kernel::{
    prelude::*,
    sync::atomic::Relaxed, //
};
use kernel_ext::sysfs::{
    Attribute,
    Group, //
};

type File = Attribute<Head>;

/// The directory that has a link to each path.
pub(crate) const LINKS_GROUP: &CStr = c"multipath";

pub(crate) static ATTRIBUTES: &[Group<Head>] = &[
    Group {
        name: None,
        attributes: CommonFiles::ALL,
    },
    Group {
        name: None,
        attributes: FILES,
    },
    Group {
        name: Some(LINKS_GROUP),
        attributes: &[],
    },
    Group {
        name: Some(c"diag"),
        attributes: COUNTERS,
    },
];

static FILES: &[File] = &[File::read_write(
    c"delayed_removal_secs",
    |this, out| out.show(this.paths.delayed_removal_secs.load(Relaxed)),
    |this, input| {
        let seconds = input.number(None)?;
        this.paths.delayed_removal_secs.store(seconds, Relaxed);
        Ok(())
    },
)];

static COUNTERS: &[File] = &[
    File::read_write(
        c"io_requeue_no_usable_path_count",
        |this, out| this.held_bios.show(out),
        |this, input| this.held_bios.store(input),
    ),
    File::read_write(
        c"io_fail_no_available_path_count",
        |this, out| this.failed_bios.show(out),
        |this, input| this.failed_bios.store(input),
    ),
];

impl HasNamespace for Head {
    fn ns_head(&self) -> &NsHead {
        self.id()
    }

    fn ns_config(&self) -> NsConfig {
        self.config()
    }

    fn nuse(&self) -> Result<u64> {
        self.choose()?.nuse()
    }
}
