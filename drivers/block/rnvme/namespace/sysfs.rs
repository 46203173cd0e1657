// SPDX-License-Identifier: GPL-2.0

//! The files that a namespace adds to its disk's directory.

use super::Namespace;
use crate::log::Shown;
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
    File::read_only(c"nsid", |this, out| out.show(this.nsid.get())),
    File::read_only(c"csi", |this, out| out.show(this.ids().csi)),
    File::read_only(c"wwid", |this, out| {
        out.show(Shown(
            this.ids()
                .wwid(&this.controller.subsystem()?.identity, this.nsid),
        ))
    }),
    File::read_only(c"uuid", |this, out| {
        identifier(out, this.ids().uuid_attribute())
    })
    .only_if(|this| this.ids().uuid_attribute().is_some()),
    File::read_only(c"nguid", |this, out| {
        identifier(out, this.ids().nguid_attribute())
    })
    .only_if(|this| this.ids().nguid_attribute().is_some()),
    File::read_only(c"eui", |this, out| {
        identifier(out, this.ids().eui_attribute())
    })
    .only_if(|this| this.ids().eui_attribute().is_some()),
    File::read_only(c"metadata_bytes", |this, out| {
        out.show(this.layout().metadata_bytes)
    }),
    File::read_only(c"nuse", |this, out| out.show(this.blocks_in_use()?)),
    File::read_only(c"unusable_reason", |this, out| match this.shape().format {
        Ok(_) => out.show("none"),
        Err(reason) => out.show(Shown(reason)),
    }),
    File::read_write(
        c"passthru_err_log_enabled",
        |this, out| this.diagnostics.show_logging(out),
        |this, input| this.diagnostics.set_logging(input),
    ),
];

static COUNTERS: &[File] = &[
    File::read_write(
        c"command_error_count",
        |this, out| this.diagnostics.errors.show(out),
        |this, input| this.diagnostics.errors.set(input),
    ),
    File::read_write(
        c"command_retries_count",
        |this, out| this.retries.show(out),
        |this, input| this.retries.set(input),
    ),
];

fn identifier(out: &mut Output<'_>, id: Option<impl core::fmt::Display>) -> Result {
    out.show(Shown(id.ok_or(ENODATA)?))
}
