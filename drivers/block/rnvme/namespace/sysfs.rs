// SPDX-License-Identifier: GPL-2.0

//! The attributes that a namespace adds to its disk's directory in sysfs.

use super::Namespace;
use crate::base::{
    diagnostics,
    AsDisplay, //
};
use kernel::prelude::*;
use kernel_ext::sysfs::{
    Attribute,
    Group,
    Output, //
};

type File = Attribute<Namespace>;

pub(crate) static ATTRIBUTES: &[Group<Namespace>] = &[
    Group {
        name: None,
        attributes: FILES,
    },
    Group {
        name: Some(c"diag"),
        attributes: COUNTERS,
    },
];

static FILES: &[File] = &[
    File::read_only(c"nsid", |this, out| out.show(this.io.nsid().get())),
    File::read_only(c"csi", |this, out| out.show(this.io.ids().csi)),
    File::read_only(c"wwid", |this, out| {
        let subsystem = &this.io.core.subsystem()?.identity;
        out.show(AsDisplay(this.io.ids().wwid(subsystem, this.io.nsid())))
    }),
    File::read_only(c"uuid", |this, out| {
        show_id(out, this.io.ids().uuid_attribute())
    })
    .only_if(|this| this.io.ids().uuid_attribute().is_some()),
    File::read_only(c"nguid", |this, out| {
        show_id(out, this.io.ids().nguid_attribute())
    })
    .only_if(|this| this.io.ids().nguid_attribute().is_some()),
    File::read_only(c"eui", |this, out| {
        show_id(out, this.io.ids().eui_attribute())
    })
    .only_if(|this| this.io.ids().eui_attribute().is_some()),
    File::read_only(c"metadata_bytes", |this, out| {
        out.show(this.io.layout().metadata_bytes)
    }),
    File::read_only(c"nuse", |this, out| out.show(this.nuse()?)),
    File::read_only(c"unusable_reason", |this, out| {
        match this.io.config().format {
            Ok(_) => out.show("none"),
            Err(reason) => out.show(AsDisplay(reason)),
        }
    }),
    diagnostics::passthrough_log_attribute(),
];

static COUNTERS: &[File] = &[
    diagnostics::error_count_attribute(),
    File::read_write(
        c"command_retries_count",
        |this, out| this.io.retries.show(out),
        |this, input| this.io.retries.store(input),
    ),
];

fn show_id(out: &mut Output<'_>, id: Option<impl core::fmt::Display>) -> Result {
    out.show(AsDisplay(id.ok_or(ENODATA)?))
}
