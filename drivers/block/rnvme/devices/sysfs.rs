// SPDX-License-Identifier: GPL-2.0

//! The attributes in `/sys/class/nvme/nvmeC`.

use crate::{
    base::{
        diagnostics,
        AsDisplay, //
    },
    common::ControllerIdentity,
    controller::Controller, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs, //
};
use kernel_ext::{
    compat::ENODATA,
    memalloc,
    sysfs::{
        Attribute,
        Group,
        Input, //
    },
    time::effective_timeout, //
};
use nvme_proto::{
    keep_alive::KeepAliveTimeout,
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
        out.raw_line(this.core.subsystem()?.identity.model.until_nul())
    }),
    File::read_only(c"serial", |this, out| {
        out.raw_line(this.core.subsystem()?.identity.serial.until_nul())
    }),
    File::read_only(c"firmware_rev", |this, out| {
        out.raw_line(this.core.subsystem()?.firmware().until_nul())
    }),
    File::read_only(c"subsysnqn", |this, out| {
        out.raw_line(this.core.subsystem()?.identity.nqn())
    }),
    File::read_only(c"cntlid", |this, out| {
        out.show(identity(this)?.info.controller_id)
    }),
    File::read_only(c"cntrltype", |this, out| {
        out.show(identity(this)?.info.type_name())
    }),
    File::read_only(c"dctype", |this, out| {
        out.show(identity(this)?.info.discovery_type_name())
    }),
    File::read_only(c"transport", |_, out| out.show("pcie")),
    File::read_only(c"address", |this, out| {
        out.raw_line(this.core.pci_device.name().to_bytes())
    }),
    File::read_only(c"numa_node", |this, out| {
        out.show(this.core.numa_node.as_raw())
    }),
    File::read_only(c"kato", |this, out| {
        out.show(
            this.keep_alive
                .timeout()
                .map_or(0, KeepAliveTimeout::seconds),
        )
    }),
    File::read_only(c"quirks", |this, out| {
        out.show(AsDisplay(this.core.quirks()))
    }),
    File::read_only(c"state", |this, out| out.show(this.core.state().name())),
    File::read_only(c"queue_count", |this, out| {
        let io_queues = identity(this)?.io_queues.map_or(0, |(count, _)| count);
        // The count includes the admin queue.
        out.show(u32::from(io_queues).saturating_add(1))
    }),
    File::read_only(c"sqsize", |this, out| {
        let io_queues = identity(this)?.io_queues;
        out.show(io_queues.map_or(0, |(_, depth)| depth.capacity()))
    }),
    File::read_only(c"last_reset_cause", |this, out| {
        match this.core.lifecycle.last_reset() {
            Some(cause) => out.show(AsDisplay(cause)),
            None => out.show("none"),
        }
    }),
    File::write_only(c"reset_controller", |this, _| this.reset()),
    File::write_only(c"rescan_controller", |this, _| {
        this.scanner.request_scan();
        Ok(())
    }),
    File::read_write(
        c"admin_timeout",
        |this, out| out.show(effective_timeout(this.core.admin_timeout())),
        |this, input| {
            let timeout = parse_timeout(input)?;
            this.admin
                .queue_ref()
                .map_err(|_| EBUSY)?
                .set_timeout(timeout);
            this.core.set_admin_timeout(timeout);
            Ok(())
        },
    ),
    File::read_write(
        c"io_timeout",
        |this, out| out.show(effective_timeout(this.core.io_timeout())),
        |this, input| {
            this.scanner.attached.set_io_timeout(parse_timeout(input)?);
            Ok(())
        },
    ),
    File::read_write(
        c"passthru_err_log_enabled",
        |this, out| this.core.logs_passthrough.show(out),
        |this, input| this.core.logs_passthrough.store(input),
    ),
];

static COUNTERS: &[File] = &[
    diagnostics::error_count_attribute(),
    File::read_write(
        c"reset_count",
        |this, out| this.core.lifecycle.resets.show(out),
        |this, input| this.core.lifecycle.resets.store(input),
    ),
];

/// The attributes that exist only with a Controller Memory Buffer or a Host Memory Buffer.
pub(super) static MEMORY_BUFFERS: &[File] = &[
    File::read_only(c"cmb", |this, out| {
        let Cmb { location, size } = cmb(this)?;
        out.show(fmt!("cmbloc : {:#010x}\ncmbsz  : {:#010x}", location, size))
    })
    .only_if(has_cmb),
    File::read_only(c"cmbloc", |this, out| out.show(cmb(this)?.location)).only_if(has_cmb),
    File::read_only(c"cmbsz", |this, out| out.show(cmb(this)?.size)).only_if(has_cmb),
    File::read_write(
        c"hmb",
        |this, out| {
            let is_enabled = this.hardware.get().ok_or(ENODEV)?.lock_hmb().is_enabled();
            out.show(u8::from(is_enabled))
        },
        |this, input| set_hmb_enabled(this, input.boolean()?),
    )
    .only_if(|this| identity(this).is_ok_and(|identity| identity.info.host_memory.is_some())),
];

fn identity(controller: &Controller) -> Result<ControllerIdentity> {
    controller.core.identity().ok_or(ENODATA)
}

fn cmb(controller: &Controller) -> Result<Cmb> {
    identity(controller)?.cmb.ok_or(ENODATA)
}

fn has_cmb(controller: &Arc<Controller>) -> bool {
    cmb(controller).is_ok()
}

fn set_hmb_enabled(controller: &Controller, enable: bool) -> Result {
    let hardware = controller.hardware.get().ok_or(ENODEV)?;
    memalloc::noio(|| {
        let mut hmb = hardware.lock_hmb();
        if !controller.core.is_live() {
            return Err(EBUSY);
        }
        if enable {
            hmb.enable(identity(controller)?.info.host_memory)
        } else {
            hmb.disable_and_free()
        }
    })
}

/// Parses a number of milliseconds, which must not be zero.
fn parse_timeout(input: Input<'_>) -> Result<Msecs> {
    match input.number(Some(10))? {
        0 => Err(EINVAL),
        timeout => Ok(timeout),
    }
}
