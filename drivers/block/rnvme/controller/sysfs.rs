// SPDX-License-Identifier: GPL-2.0

//! The files in `/sys/class/nvme/nvmeC`.

use super::{
    Controller,
    Facts, //
};
use crate::log::Shown;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::sysfs::{
    Attribute,
    Output, //
};

pub(super) static ATTRIBUTES: &[Attribute<Arc<Controller>>] = &[
    Attribute::read_only(c"model", |this, out| {
        text(out, facts(this)?.info.model.padded())
    }),
    Attribute::read_only(c"serial", |this, out| {
        text(out, facts(this)?.info.serial.padded())
    }),
    Attribute::read_only(c"firmware_rev", |this, out| {
        text(out, facts(this)?.info.firmware.padded())
    }),
    Attribute::read_only(c"state", |this, out| {
        out.line(fmt!("{}", this.state().name()))
    }),
    Attribute::read_only(c"queue_count", |this, out| {
        let io_queues = facts(this)?
            .io_queues
            .map_or(0, |(count, _)| u32::from(count));
        out.line(fmt!("{}", io_queues.saturating_add(1)))
    }),
    Attribute::read_only(c"sqsize", |this, out| {
        let size = facts(this)?
            .io_queues
            .map_or(0, |(_, depth)| depth.capacity());
        out.line(fmt!("{}", size))
    }),
    Attribute::read_only(c"last_reset_cause", |this, out| match this.last_reset() {
        Some(cause) => out.line(fmt!("{}", Shown(cause))),
        None => out.line(fmt!("none")),
    }),
    Attribute::write_only(c"reset_controller", |this, _| this.reset()),
    Attribute::write_only(c"rescan_controller", |this, _| {
        this.request_scan();
        Ok(())
    }),
];

fn facts(controller: &Controller) -> Result<Facts> {
    controller.facts().ok_or(ENODATA)
}

/// Shows an Identify string with its padding, up to a NUL if it has one.
fn text(out: &mut Output<'_>, padded: &[u8]) -> Result {
    out.write_bytes(padded.split(|&byte| byte == 0).next().unwrap_or_default())?;
    out.write_bytes(b"\n")
}
