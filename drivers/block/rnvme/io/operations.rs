// SPDX-License-Identifier: GPL-2.0

//! The entry points from blk-mq and from interrupts, other than those that submit requests.

use super::{
    complete,
    data,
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
use kernel::sync::Arc;
use kernel_ext::{
    block::mq::{
        Batch,
        CommandId,
        DmaConfig,
        EntryFormat,
        HwQueue,
        HwQueueRef,
        Operations,
        PassthroughResult,
        SucceededRequest, //
    },
    compat::LocalInterruptDisabled,
    pci, //
};

impl Operations for Nvme {
    type Device = Arc<pci::Binding>;
    type Disk = IoNamespace;
    type Queue = QueueInfo;
    type Sq = SqSet;
    type Cq = Cq;
    type Pdu = Pdu;

    /// This leaves 12 bits of the Command Identifier for the tag, which is enough for the deepest
    /// queue that the driver creates.
    const ID_GENERATION_BITS: u32 = 4;

    const DMA: DmaConfig = data::DMA_CONFIG;

    const CQ_ENTRY: EntryFormat = Cq::ENTRY;

    /// `struct nvme_uring_cmd` does not fit in a 64-byte entry.
    const URING_SQE128: bool = true;

    /// The extra word carries the command's result.
    const URING_CQE32: bool = true;

    /// Most polls of a real drive find nothing, and those take no lock.
    #[inline(always)]
    fn poll(hw: &HwQueue<Self>, batch: Option<&Batch>) -> bool {
        let is_idle = hw
            .data()
            .cq_ring
            .as_ref()
            .is_some_and(|ring| ring.is_idle(Cq::ENTRY));
        !is_idle && complete::try_process_cq(hw, batch)
    }

    fn complete(done: SucceededRequest<'_, Self>) {
        complete::end_request(done, None);
    }

    fn timeout(hw: &HwQueue<Self>, id: CommandId) {
        hw.data().events.timeout(hw, id);
    }

    #[inline(always)]
    fn uring_result(ended: &PassthroughResult<Pdu>) -> (i32, u64) {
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
