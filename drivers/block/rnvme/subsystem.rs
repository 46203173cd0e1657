// SPDX-License-Identifier: GPL-2.0

//! NVM subsystems: which controllers belong together, and which namespaces are the same.

use crate::{
    controller::Controller,
    log::Shown, //
};
use kernel::{
    new_mutex, new_spinlock,
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex,
        SpinLock, //
    },
};
use kernel_ext::{
    class,
    ida::{
        Id,
        Ida, //
    },
    sysfs::{
        Attribute,
        Group, //
    },
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        Text, //
    },
    identity::{
        self,
        Claim,
        Duplicates, //
    },
    quirks::Quirks,
};

/// A subsystem as user space sees it.
#[pin_data]
pub(crate) struct Subsystem {
    /// The S in `nvme-subsysS`, which is the number of its first controller.
    instance: Arc<Id>,
    pub(crate) identity: identity::Subsystem,
    #[pin]
    firmware: SpinLock<Text<8>>,
    /// Tools read it and udev rules set it. As in C without multipath, it has no effect.
    #[pin]
    io_policy: SpinLock<&'static str>,
    numbers: Arc<Ida>,
}

impl Subsystem {
    pub(crate) fn firmware(&self) -> Text<8> {
        *self.firmware.lock()
    }

    pub(crate) fn set_firmware(&self, firmware: Text<8>) {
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

/// A namespace of a subsystem, by whichever controllers it is reached.
pub(crate) struct Head {
    /// The H in `nvmeCnH`.
    pub(crate) number: Id,
    pub(crate) claim: Claim,
}

struct Entry {
    subsystem: Arc<Subsystem>,
    device: class::Device<Arc<Subsystem>>,
    /// The CNTLID of each controller, by its instance. A dead one has given its CNTLID up.
    controllers: RBTree<u32, Option<u16>>,
    /// The namespace of each disk, by its controller's instance and its NSID.
    disks: RBTree<(u32, Nsid), Arc<Head>>,
}

/// Every subsystem that has a controller. A reset never takes its lock.
#[pin_data]
pub(crate) struct Registry {
    #[pin]
    entries: Mutex<RBTree<u32, Entry>>,
    class: Arc<class::Registration>,
}

impl Registry {
    pub(crate) fn new(class: Arc<class::Registration>) -> impl PinInit<Self> {
        pin_init!(Self {
            entries <- new_mutex!(RBTree::new()),
            class,
        })
    }

    fn new_entry(
        &self,
        instance: &Arc<Id>,
        identity: identity::Subsystem,
        info: &ControllerInfo,
    ) -> Result<Entry> {
        let init = try_pin_init!(Subsystem {
            instance: instance.clone(),
            identity,
            firmware <- new_spinlock!(info.firmware),
            io_policy <- new_spinlock!("numa"),
            numbers: Ida::new()?,
        });
        let subsystem = Arc::pin_init(init, GFP_KERNEL)?;
        let (class, data) = (&self.class, subsystem.clone());
        Ok(Entry {
            device: class::Device::new(
                class,
                None,
                fmt!("nvme-subsys{}", instance.get()),
                None,
                data,
                ATTRIBUTES,
            )?,
            subsystem,
            controllers: RBTree::new(),
            disks: RBTree::new(),
        })
    }

    /// Puts `controller` in the subsystem that it reports, which is created if it is the first.
    pub(crate) fn join(
        &self,
        controller: &Controller,
        info: &ControllerInfo,
    ) -> Result<Arc<Subsystem>> {
        let (dev, instance) = (controller.device(), controller.instance_id());
        let identity = identity::Subsystem::new(info, controller.quirks());
        if identity.lacks_nqn {
            dev_warn!(
                dev,
                "the drive reports no valid subsystem name: making one up\n"
            );
        }
        let enter = |entry: &mut Entry| {
            identity::Subsystem::admit(info, entry.controllers.values().flatten().copied())
                .map_err(|reason| {
                    dev_err!(dev, "cannot join its subsystem: {}\n", Shown(reason));
                    EINVAL
                })?;
            entry.controllers.try_create_and_insert(
                instance.get(),
                Some(info.controller_id),
                GFP_KERNEL,
            )?;
            entry
                .device
                .add_link(dev)
                .inspect_err(|_| _ = entry.controllers.remove(&instance.get()))?;
            Ok(entry.subsystem.clone())
        };

        let mut entries = self.entries.lock();
        if let Some(entry) = entries
            .values_mut()
            .find(|entry| entry.subsystem.identity.is_same_as(&identity))
        {
            return enter(entry);
        }
        let mut entry = self.new_entry(instance, identity, info)?;
        let subsystem = enter(&mut entry)?;
        entries.try_create_and_insert(instance.get(), entry, GFP_KERNEL)?;
        Ok(subsystem)
    }

    /// Keeps `controller` from standing in the way of one that joins later.
    pub(crate) fn mark_dead(&self, controller: &Controller) {
        for entry in self.entries.lock().values_mut() {
            if let Some(id) = entry.controllers.get_mut(&controller.instance()) {
                *id = None;
            }
        }
    }

    /// Undoes [`Self::join`]. A subsystem goes with its last controller.
    pub(crate) fn leave(&self, subsystem: &Subsystem, controller: &Controller) {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&subsystem.instance.get()) {
            entry.device.remove_link(controller.device());
            entry.controllers.remove(&controller.instance());
            if entry.controllers.is_empty() {
                entries.remove(&subsystem.instance.get());
            }
        }
    }

    /// Finds or makes the head for a new disk of `controller`. `None` means that it may have none.
    pub(crate) fn claim(
        &self,
        controller: &Controller,
        info: &ControllerInfo,
        mut claim: Claim,
    ) -> Result<Option<Arc<Head>>> {
        let (dev, nsid) = (controller.device(), claim.nsid.get());
        let subsystem = controller.subsystem()?;
        let key = subsystem.instance.get();
        let mut entries = self.entries.lock();

        let others = entries.iter().filter(|&(&other, _)| other != key);
        let others = others.flat_map(|(_, entry)| entry.disks.values().map(|head| head.claim.ids));
        match claim.against_others(&subsystem.identity, others) {
            Duplicates::Keep => {}
            Duplicates::Clear => {
                dev_warn!(
                    dev,
                    "namespace {} has another drive's identifiers: dropping them\n",
                    nsid
                );
                claim.ids = claim.ids.cleared();
                controller.add_quirks(Quirks::BOGUS_NID);
            }
            Duplicates::Ignore => {
                dev_err!(
                    dev,
                    "ignoring namespace {}: it has another drive's identifiers\n",
                    nsid
                );
                return Ok(None);
            }
        }

        let disks = &mut entries.get_mut(&key).ok_or(ENODEV)?.disks;
        let head = match claim.among_siblings(info, disks.values().map(|head| (head.claim, head))) {
            Ok(Some(head)) => {
                dev_warn!(
                    dev,
                    "namespace {} is shared, and has one disk for each path\n",
                    nsid
                );
                head.clone()
            }
            Ok(None) => {
                let number = Id::new(&subsystem.numbers, 1)?;
                Arc::new(Head { number, claim }, GFP_KERNEL)?
            }
            Err(conflict) => {
                dev_err!(dev, "ignoring namespace {}: {}\n", nsid, Shown(conflict));
                return Ok(None);
            }
        };
        disks.try_create_and_insert(
            (controller.instance(), claim.nsid),
            head.clone(),
            GFP_KERNEL,
        )?;
        Ok(Some(head))
    }

    /// Undoes [`Self::claim`].
    pub(crate) fn release(&self, controller: &Controller, nsid: Nsid) {
        for entry in self.entries.lock().values_mut() {
            entry.disks.remove(&(controller.instance(), nsid));
        }
    }
}
