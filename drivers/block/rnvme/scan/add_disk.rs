// SPDX-License-Identifier: GPL-2.0

//! Adding a disk in a worker. That takes far longer than to identify its namespace, because the
//! block layer reads the partition table.

use super::{
    attachment::Attachment,
    disk::{
        log_no_disk,
        Disk, //
    }, //
};
use crate::io::Nvme;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{
        RBTreeNode,
        RBTreeNodeReservation, //
    },
    sync::{
        Arc,
        Mutex, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use kernel_ext::{
    block::mq::TagSet,
    compat::ECANCELED,
    workqueue, //
};
use nvme_proto::block::Nsid;

#[pin_data]
pub(super) struct AddDiskWork {
    tag_set: Arc<TagSet<Nvme>>,
    /// The namespace, until the work takes it.
    #[pin]
    input: Mutex<Option<Attachment>>,
    /// The disk, once it has been added. It is in a tree node already, so that storing it cannot
    /// fail.
    #[pin]
    output: Mutex<Option<RBTreeNode<Nsid, Disk>>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for AddDiskWork { self.work }
}

impl AddDiskWork {
    pub(super) fn new(attachment: Attachment, tag_set: Arc<TagSet<Nvme>>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            tag_set,
            input <- new_mutex!(Some(attachment)),
            output <- new_mutex!(None),
            work <- new_work!("AddDiskWork::work"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Waits for the work, and returns the disk unless it could not be added.
    pub(super) fn wait(&self) -> Option<RBTreeNode<Nsid, Disk>> {
        workqueue::flush(&self.work);
        self.output.lock().take()
    }
}

impl WorkItem for AddDiskWork {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(attachment) = this.input.lock().take() else {
            return;
        };
        let (core, nsid) = (
            attachment.namespace.io.core.clone(),
            attachment.namespace.io.nsid(),
        );
        let add = || -> Result<_> {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            Ok(node.into_node(nsid, Disk::add(attachment, &this.tag_set)?))
        };
        match add() {
            Ok(node) => *this.output.lock() = Some(node),
            // The controller is being stopped, and is scanned again if it comes back.
            Err(ECANCELED) => {}
            Err(error) => log_no_disk(&core, nsid, error),
        }
    }
}
