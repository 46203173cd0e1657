// SPDX-License-Identifier: GPL-2.0

//! NVM subsystems, each of which is a device in `/sys/class/nvme-subsystem`.

mod registry;

use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    }, //
};
use kernel_ext::{
    ida::{
        Id,
        Ida, //
    },
    sysfs::{
        Attribute,
        Group, //
    }, //
};
use nvme_proto::{
    identify::AsciiString,
    subsystem, //
};

pub(crate) use registry::{
    NsHead,
    Registry, //
};

/// What the controllers of one NVM subsystem have in common.
#[pin_data]
pub(crate) struct Subsystem {
    /// The S in `nvme-subsysS`, which is the instance number of its first controller.
    instance: Arc<Id>,
    pub(crate) identity: subsystem::SubsystemInfo,
    /// The revision of the running firmware.
    #[pin]
    firmware: SpinLock<AsciiString<8>>,
    /// Tools read this and udev rules set it. It has no effect, since there is no multipath.
    #[pin]
    io_policy: SpinLock<&'static str>,
    /// Allocates [`NsHead::instance`].
    ns_instances: Arc<Ida>,
}

impl Subsystem {
    fn new(
        instance: &Arc<Id>,
        identity: subsystem::SubsystemInfo,
        firmware: AsciiString<8>,
    ) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            instance: instance.clone(),
            identity,
            firmware <- new_spinlock!(firmware),
            io_policy <- new_spinlock!("numa"),
            ns_instances: Ida::new()?,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(crate) fn firmware(&self) -> AsciiString<8> {
        *self.firmware.lock()
    }

    pub(crate) fn set_firmware(&self, firmware: AsciiString<8>) {
        *self.firmware.lock() = firmware;
    }
}

static ATTRIBUTES: &[Group<Arc<Subsystem>>] = &[Group {
    name: None,
    attributes: &[
        Attribute::read_only(c"model", |this, out| {
            out.raw_line(this.identity.model.until_nul())
        }),
        Attribute::read_only(c"serial", |this, out| {
            out.raw_line(this.identity.serial.until_nul())
        }),
        Attribute::read_only(c"firmware_rev", |this, out| {
            out.raw_line(this.firmware().until_nul())
        }),
        Attribute::read_only(c"subsysnqn", |this, out| out.raw_line(this.identity.nqn())),
        Attribute::read_only(c"subsystype", |this, out| {
            out.show(this.identity.type_name())
        }),
        Attribute::read_write(
            c"iopolicy",
            |this, out| out.show(*this.io_policy.lock()),
            |this, input| {
                *this.io_policy.lock() = input.one_of(&["numa", "round-robin", "queue-depth"])?;
                Ok(())
            },
        ),
    ],
}];
