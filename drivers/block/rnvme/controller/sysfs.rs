// SPDX-License-Identifier: GPL-2.0

//! The files in `/sys/class/nvme/nvmeC`.

use super::{
    Controller,
    Facts, //
};
use crate::log::Shown;
use core::num::NonZeroU32;
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
    time::Msecs,
};
use kernel_ext::{
    sysfs::{
        Attribute,
        Group,
        Input, //
    },
    time::effective_timeout,
};
use nvme_proto::{
    keep_alive::Timeout,
    regs::Cmb, //
};

type File = Attribute<Arc<Controller>>;

pub(super) static ATTRIBUTES: &[Group<Arc<Controller>>] = &[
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
    File::read_only(c"model", |this, out| {
        out.raw_line(this.subsystem()?.identity.model.until_nul())
    }),
    File::read_only(c"serial", |this, out| {
        out.raw_line(this.subsystem()?.identity.serial.until_nul())
    }),
    File::read_only(c"firmware_rev", |this, out| {
        out.raw_line(this.subsystem()?.firmware().until_nul())
    }),
    File::read_only(c"subsysnqn", |this, out| {
        out.raw_line(this.subsystem()?.identity.nqn())
    }),
    File::read_only(c"cntlid", |this, out| {
        out.show(facts(this)?.info.controller_id)
    }),
    File::read_only(c"cntrltype", |this, out| {
        out.show(facts(this)?.info.type_name())
    }),
    File::read_only(c"dctype", |this, out| {
        out.show(facts(this)?.info.discovery_type_name())
    }),
    File::read_only(c"transport", |_, out| out.show("pcie")),
    File::read_only(c"address", |this, out| {
        out.raw_line(this.pci_device.name().to_bytes())
    }),
    File::read_only(c"numa_node", |this, out| out.show(this.node.as_raw())),
    File::read_only(c"kato", |this, out| {
        out.show(this.keep_alive_timeout().map_or(0, Timeout::seconds))
    }),
    File::read_only(c"quirks", |this, out| out.show(Shown(this.quirks()))),
    File::read_only(c"state", |this, out| out.show(this.state().name())),
    File::read_only(c"queue_count", |this, out| {
        let io_queues = facts(this)?
            .io_queues
            .map_or(0, |(count, _)| u32::from(count));
        out.show(io_queues.saturating_add(1))
    }),
    File::read_only(c"sqsize", |this, out| {
        out.show(
            facts(this)?
                .io_queues
                .map_or(0, |(_, depth)| depth.capacity()),
        )
    }),
    File::read_only(c"last_reset_cause", |this, out| match this.last_reset() {
        Some(cause) => out.show(Shown(cause)),
        None => out.show("none"),
    }),
    File::write_only(c"reset_controller", |this, _| this.reset()),
    File::write_only(c"rescan_controller", |this, _| {
        this.request_scan();
        Ok(())
    }),
    File::read_write(
        c"admin_timeout",
        |this, out| out.show(effective_timeout(this.admin_timeout())),
        |this, input| this.set_admin_timeout(timeout(input)?),
    ),
    File::read_write(
        c"io_timeout",
        |this, out| out.show(effective_timeout(this.io_timeout())),
        |this, input| timeout(input).map(|timeout| this.set_io_timeout(timeout)),
    ),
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
        c"reset_count",
        |this, out| this.resets.show(out),
        |this, input| this.resets.set(input),
    ),
];

/// The controller's memory that the host can use, and the other way round, where there is any.
pub(super) static MEMORY_BUFFERS: &[File] = &[
    File::read_only(c"cmb", |this, out| {
        let Cmb { location, size } = memory_buffer(this)?;
        out.show(fmt!("cmbloc : {:#010x}\ncmbsz  : {:#010x}", location, size))
    })
    .only_if(has_memory_buffer),
    File::read_only(c"cmbloc", |this, out| {
        out.show(memory_buffer(this)?.location)
    })
    .only_if(has_memory_buffer),
    File::read_only(c"cmbsz", |this, out| out.show(memory_buffer(this)?.size))
        .only_if(has_memory_buffer),
    File::read_write(
        c"hmb",
        |this, out| {
            let hardware = this.hardware().ok_or(ENODEV)?;
            let is_lent = hardware.host_memory().is_lent();
            out.show(u8::from(is_lent))
        },
        |this, input| this.set_host_memory(input.flag()?),
    )
    .only_if(|this| facts(this).is_ok_and(|facts| facts.info.host_memory.is_some())),
];

fn facts(controller: &Controller) -> Result<Facts> {
    controller.facts().ok_or(ENODATA)
}

fn memory_buffer(controller: &Controller) -> Result<Cmb> {
    facts(controller)?.memory_buffer.ok_or(ENODATA)
}

fn has_memory_buffer(controller: &Arc<Controller>) -> bool {
    memory_buffer(controller).is_ok()
}

fn timeout(input: Input<'_>) -> Result<Msecs> {
    NonZeroU32::new(input.number(Some(10))?)
        .map(NonZeroU32::get)
        .ok_or(EINVAL)
}

impl Controller {
    fn set_admin_timeout(&self, timeout: Msecs) -> Result {
        self.admin_queue().map_err(|_| EBUSY)?.set_timeout(timeout);
        self.admin_timeout.store(timeout, Relaxed);
        Ok(())
    }

    fn set_io_timeout(&self, timeout: Msecs) {
        // Under the lock, so that writers and a new disk all end up with the last value.
        let attached = self.attached.lock();
        self.io_timeout.store(timeout, Relaxed);
        attached
            .values()
            .filter_map(|namespace| namespace.handle())
            .for_each(|queue| queue.set_timeout(timeout));
    }
}
