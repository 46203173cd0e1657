// SPDX-License-Identifier: GPL-2.0

//! Identifying the next namespaces of a scan in workers, while the scan deals with earlier ones.
//!
//! Each namespace takes several commands in turn, and a drive may take a millisecond over each.

use crate::{
    admin::{
        self,
        AdminQueue,
        NamespaceStatus, //
    },
    common::ControllerIdentity, //
};
use kernel::{
    new_mutex,
    prelude::*,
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
    compat::ECANCELED,
    workqueue::{
        self,
        ReclaimQueue, //
    }, //
};
use nvme_proto::{
    block::Nsid,
    ring::{
        ADMIN_TAGS,
        RESERVED_ADMIN_TAGS, //
    }, //
};

/// How many namespaces are identified at a time. This leaves users two of the admin queue's tags.
const WINDOW: usize = (ADMIN_TAGS - RESERVED_ADMIN_TAGS - 2) as usize;

#[pin_data]
struct IdentifyWork {
    admin: Arc<AdminQueue>,
    identity: ControllerIdentity,
    nsid: Nsid,
    #[pin]
    output: Mutex<Option<Result<NamespaceStatus>>>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for IdentifyWork { self.work }
}

impl WorkItem for IdentifyWork {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        if this.admin.core.is_live() {
            let status = admin::identify_namespace(&this.admin, &this.identity.info, this.nsid);
            *this.output.lock() = Some(status);
        }
    }
}

/// Gives what the controller reports about each of some NSIDs, in their order.
///
/// Dropping it waits for the workers, so none sends a command after its scan has ended.
pub(super) struct Lookahead<'a, I> {
    admin: &'a Arc<AdminQueue>,
    identity: &'a ControllerIdentity,
    queue: &'a ReclaimQueue,
    nsids: I,
    /// An answer from before a reset may be about other media.
    live_period: Option<u32>,
    /// The oldest comes first.
    pending: [Option<Arc<IdentifyWork>>; WINDOW],
}

impl<'a, I: Iterator<Item = Nsid>> Lookahead<'a, I> {
    pub(super) fn new(
        admin: &'a Arc<AdminQueue>,
        identity: &'a ControllerIdentity,
        queue: &'a ReclaimQueue,
        nsids: I,
    ) -> Self {
        Self {
            admin,
            identity,
            queue,
            nsids,
            live_period: admin.core.lifecycle.live_period(),
            pending: [const { None }; WINDOW],
        }
    }

    /// Returns the next NSID and its status. After an error, the scan has to end.
    pub(super) fn next(&mut self) -> Result<Option<(Nsid, NamespaceStatus)>> {
        for free in self.pending.iter_mut().filter(|work| work.is_none()) {
            let Some(nsid) = self.nsids.next() else { break };
            let (admin, identity) = (self.admin.clone(), self.identity.clone());
            let init = pin_init!(IdentifyWork {
                admin,
                identity,
                nsid,
                output <- new_mutex!(None),
                work <- new_work!("IdentifyWork::work"),
            });
            let work = Arc::pin_init(init, GFP_KERNEL)?;
            *free = Some(work.clone());
            self.queue.enqueue(work);
        }
        let Some(oldest) = self.pending[0].take() else {
            return Ok(None);
        };
        self.pending.rotate_left(1);
        workqueue::flush(&oldest.work);
        let status = oldest.output.lock().take().ok_or(ECANCELED)??;
        if self.live_period.is_none() || self.live_period != self.admin.core.lifecycle.live_period()
        {
            return Err(ECANCELED);
        }
        Ok(Some((oldest.nsid, status)))
    }
}

impl<I> Drop for Lookahead<'_, I> {
    fn drop(&mut self) {
        for pending in self.pending.iter().flatten() {
            workqueue::flush(&pending.work);
        }
    }
}
