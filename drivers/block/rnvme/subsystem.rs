// SPDX-License-Identifier: GPL-2.0

//! NVM subsystems, each of which is a device in `/sys/class/nvme-subsystem`.

mod ns_head;

use crate::base::params;
use kernel::{
    new_mutex,
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        Mutex,
        SpinLock, //
    }, //
};
use kernel_ext::{
    atomic::InlineAccess,
    class,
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
    multipath::IoPolicy,
    subsystem, //
};

pub(crate) use ns_head::NsHead;

/// `/sys/class/nvme-subsystem/nvme-subsysS`.
pub(crate) type SubsystemDevice = class::Device<Arc<Subsystem>>;

/// What the controllers of one NVM subsystem have in common.
#[pin_data]
pub(crate) struct Subsystem {
    /// The S in `nvme-subsysS`, which is the instance number of its first controller.
    instance: Arc<Id>,
    pub(crate) identity: subsystem::SubsystemInfo,
    /// The revision of the running firmware.
    #[pin]
    firmware: SpinLock<AsciiString<8>>,
    /// Whether the module parameters asked for multipath when the subsystem was created.
    pub(crate) is_multipath: bool,
    /// Whether namespaces with unique NSIDs get head disks.
    pub(crate) may_have_heads: bool,
    /// The index of an [`IoPolicy`].
    io_policy: Atomic<u32>,
    /// This lock is held throughout a command that freezes the heads, and while a head is added.
    #[pin]
    pub(crate) exclusive: Mutex<()>,
    /// Allocates [`NsHead::instance`].
    ns_instances: Arc<Ida>,
}

impl Subsystem {
    pub(crate) fn new(
        instance: &Arc<Id>,
        identity: subsystem::SubsystemInfo,
        firmware: AsciiString<8>,
    ) -> Result<Arc<Self>> {
        let always_on = params::MULTIPATH_ALWAYS_ON.get();
        let is_multipath = always_on || params::MULTIPATH.get();
        let may_have_heads = always_on || (is_multipath && identity.is_multi_controller);
        let init = try_pin_init!(Self {
            instance: instance.clone(),
            identity,
            firmware <- new_spinlock!(firmware),
            is_multipath,
            may_have_heads,
            io_policy: Atomic::new(params::IOPOLICY.get()),
            exclusive <- new_mutex!(()),
            ns_instances: Ida::new()?,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(crate) fn instance(&self) -> u32 {
        self.instance.get()
    }

    #[inline(always)]
    pub(crate) fn io_policy(&self) -> IoPolicy {
        IoPolicy::from_index(self.io_policy.read_once())
    }

    pub(crate) fn firmware(&self) -> AsciiString<8> {
        *self.firmware.lock()
    }

    pub(crate) fn set_firmware(&self, firmware: AsciiString<8>) {
        *self.firmware.lock() = firmware;
    }
}

pub(crate) static ATTRIBUTES: &[Group<Arc<Subsystem>>] = &[Group {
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
            |this, out| out.show(this.io_policy().name()),
            |this, input| {
                this.io_policy
                    .store(input.one_of(IoPolicy::NAMES)?, Relaxed);
                Ok(())
            },
        ),
    ],
}];
