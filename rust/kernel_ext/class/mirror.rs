// SPDX-License-Identifier: GPL-2.0

//! Listing the devices of one class in the directory of another.
//!
//! The devices cannot join the other class, since its callbacks would take them for their driver's.
//! Programs that only read the directory need no more than a link for each.

use super::MirrorTarget;
#[cfg(CONFIG_MODULES)]
use crate::module;
use crate::{
    device::as_raw,
    sysfs::foreign::Link, //
};
use kernel::{
    device,
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    str::CString,
    sync::{
        aref::ARef,
        Arc,
        Mutex, //
    }, //
};

struct Entry {
    device: ARef<device::Device>,
    name: CString,
    /// This may be in a directory that has been removed.
    link: Option<Link>,
}

impl Entry {
    /// Adds the link, unless the directory is missing or has one of that name.
    fn link_into(&mut self, directory: &CStr) {
        if let Ok(link) = Link::new(directory, &self.name, &self.device) {
            self.link = Some(link);
        }
    }
}

#[pin_data]
struct Links {
    directory: &'static CStr,
    /// The key is the address of the device.
    #[pin]
    entries: Mutex<RBTree<usize, Entry>>,
}

#[cfg(CONFIG_MODULES)]
impl module::Observer for Arc<Links> {
    fn live(&self) {
        for entry in self.entries.lock().values_mut() {
            entry.link_into(self.directory);
        }
    }
}

/// Keeps a link to each device in a [`MirrorTarget`], whenever that exists.
pub(super) struct Mirror {
    links: Arc<Links>,
    #[cfg(CONFIG_MODULES)]
    _notifier: Pin<KBox<module::Notifier<Arc<Links>>>>,
}

impl Mirror {
    pub(super) fn new(target: &MirrorTarget) -> Result<Self> {
        let init = pin_init!(Links {
            directory: target.directory,
            entries <- new_mutex!(RBTree::new()),
        });
        let links = Arc::pin_init(init, GFP_KERNEL)?;
        Ok(Self {
            #[cfg(CONFIG_MODULES)]
            _notifier: module::Notifier::new(target.module, links.clone())?,
            links,
        })
    }

    pub(super) fn add(&self, device: &device::Device, name: CString) -> Result {
        let mut entry = Entry {
            device: device.into(),
            name,
            link: None,
        };
        // The lock comes first, so that a module that is loaded after the attempt finds the entry.
        let mut entries = self.links.entries.lock();
        entry.link_into(self.links.directory);
        entries.try_create_and_insert(as_raw(device).addr(), entry, GFP_KERNEL)?;
        Ok(())
    }

    /// Undoes [`Self::add`], if that has succeeded.
    pub(super) fn remove(&self, device: &device::Device) {
        self.links.entries.lock().remove(&as_raw(device).addr());
    }
}
