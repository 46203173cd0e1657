// SPDX-License-Identifier: GPL-2.0

//! The entry points from blk-mq and from interrupts, other than those that submit requests.

use super::{
    complete,
    hw_queue::{
        Nvme,
        QueueInfo, //
    },
    namespace::IoNamespace,
    pdu::{
        user_status,
        Pdu, //
    }, //
};
use crate::queue::{
    Cq,
    SqSet, //
};
use kernel::{
    interrupt::LocalInterruptDisabled,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::{
        Batch,
        Done,
        Ended,
        HwQueue,
        HwQueueRef,
        Id,
        Operations, //
    },
    pci, //
};

impl Operations for Nvme {
    type Device = Arc<pci::Binding>;
    type Disk = IoNamespace;
    type Queue = QueueInfo;
    type Sq = SqSet;
    type Cq = Cq;
    type Pdu = Pdu;

    fn poll(hw: &HwQueue<Self>, batch: Option<&Batch>) -> bool {
        hw.try_reap()
            .is_some_and(|cq| complete::process_and_commit(hw, cq, batch))
    }

    fn complete(done: Done<'_, Self>) {
        complete::end_request(done, None);
    }

    fn timeout(hw: &HwQueue<Self>, id: Id) {
        hw.data().events.timeout(hw, id);
    }

    #[inline(always)]
    fn uring_result(ended: &Ended<Pdu>) -> (i32, u64) {
        let status = user_status(ended).map_or_else(|error| error.to_errno(), i32::from);
        (status, ended.pdu.result)
    }
}

/// The interrupt handler of one hardware queue.
pub(crate) struct Interrupt(pub(crate) HwQueueRef<Nvme>);

impl pci::Handler for Interrupt {
    /// `context` is `None` in a threaded handler, which runs with interrupts enabled.
    #[inline(always)]
    fn handle(&self, context: Option<&LocalInterruptDisabled>) -> bool {
        match context {
            Some(context) => complete::process_cq_in_irq(&self.0, context),
            None => complete::process_cq(&self.0),
        }
    }
}
