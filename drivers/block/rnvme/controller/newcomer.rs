// SPDX-License-Identifier: GPL-2.0

//! Adding a disk in the background, since that takes far longer than to find its namespace.

use super::disk::{
    Attachment,
    Disk, //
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
    },
};
use kernel_ext::{
    block::mq::TagSet,
    workqueue, //
};
use nvme_proto::block::Nsid;

#[pin_data]
pub(super) struct Newcomer {
    tags: Arc<TagSet<Nvme>>,
    #[pin]
    waiting: Mutex<Option<Attachment>>,
    #[pin]
    added: Mutex<Option<RBTreeNode<Nsid, Disk>>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Newcomer { self.work }
}

impl Newcomer {
    pub(super) fn new(attachment: Attachment, tags: Arc<TagSet<Nvme>>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            tags,
            waiting <- new_mutex!(Some(attachment)),
            added <- new_mutex!(None),
            work <- new_work!("Newcomer::work"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Waits for the work, and returns the disk unless it could not be added.
    pub(super) fn wait(&self) -> Option<RBTreeNode<Nsid, Disk>> {
        workqueue::flush(&self.work);
        self.added.lock().take()
    }
}

impl WorkItem for Newcomer {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(attachment) = this.waiting.lock().take() else {
            return;
        };
        let namespace = attachment.namespace().clone();
        let nsid = namespace.nsid();
        let add = || -> Result<_> {
            let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
            Ok(node.into_node(nsid, Disk::add(attachment, &this.tags)?))
        };
        match add() {
            Ok(node) => *this.added.lock() = Some(node),
            // The controller is being stopped, and is scanned again if it comes back.
            Err(ECANCELED) => {}
            Err(error) => namespace.controller().report_no_disk(nsid, error),
        }
    }
}
