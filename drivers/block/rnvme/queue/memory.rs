// SPDX-License-Identifier: GPL-2.0

//! Allocating the rings of a queue pair, and reusing them after a reset.

use super::{
    cq::Cq,
    doorbell::{
        Doorbell,
        ShadowDoorbells, //
    },
    layout::{
        QueueIds,
        QueueLayout,
        SqArea,
        SqPlace, //
    },
    sq::{
        Sq,
        SqSet, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::{
        CqReader,
        CqRing, //
    },
    dma::SharedArray,
    numa::Node,
    pci::Binding, //
};
use nvme_proto::{
    arbitration::{
        SqPriority,
        SqsPerCq, //
    },
    doorbell::Doorbells, //
};

/// The DMA addresses of a queue pair's rings.
#[derive(Clone, Copy)]
pub(crate) struct QueueAddresses {
    /// In the order of [`SqPriority::ALL`]. A class without a queue of its own has the first
    /// address.
    pub(crate) sqs: [(SqPriority, u64); 3],
    pub(crate) cq: u64,
}

/// The memory of a queue pair that is not running. It is kept, so that a reset need not allocate.
pub(crate) struct QueueMemory {
    id: u16,
    sqs: SqSet,
    reader: CqReader,
}

impl QueueMemory {
    /// Allocates the rings of pair `id`. `area` is the one that `layout` was made for.
    pub(crate) fn new(
        id: u16,
        binding: &Arc<Binding>,
        node: Node,
        layout: QueueLayout,
        area: &SqArea,
    ) -> Result<Self> {
        let in_host_memory = || -> Result<_> {
            Ok(Sq::new(
                SharedArray::new(binding, node, layout.sq_len())?,
                layout,
            ))
        };
        let in_cmb = match (layout.place, area) {
            (SqPlace::Cmb { bar, offset }, _) => {
                SharedArray::in_bar(binding, bar, offset, layout.sq_len()).ok()
            }
            (SqPlace::SharedCmb, SqArea::SharedCmb(memory)) => {
                SharedArray::in_peer_memory(memory, layout.sq_len()).ok()
            }
            _ => None,
        };
        let medium = match in_cmb {
            Some(entries) => Sq::new(entries, layout),
            None => in_host_memory()?,
        };
        let high_and_low = match layout.sqs_per_cq {
            SqsPerCq::One => None,
            SqsPerCq::OnePerPriority => Some(KBox::new(
                [in_host_memory()?, in_host_memory()?],
                GFP_KERNEL,
            )?),
        };
        Ok(Self {
            id,
            sqs: SqSet::new(medium, high_and_low, layout),
            reader: CqReader::new(binding, node, layout.depth.slots())?,
        })
    }

    /// Takes back the memory of a queue pair that has been stopped.
    pub(crate) fn from_stopped((mut sqs, cq, reader): (SqSet, Cq, CqReader)) -> Self {
        sqs.iter_mut().for_each(Sq::detach);
        let id = cq.id;
        Self { id, sqs, reader }
    }

    pub(crate) fn layout(&self) -> QueueLayout {
        self.sqs.layout()
    }

    /// Returns the identifier of the pair, whichever hardware queue has last had it.
    pub(crate) fn id(&self) -> u16 {
        self.id
    }

    pub(crate) fn cq_ring(&self) -> Arc<CqRing> {
        self.reader.ring().clone()
    }

    pub(crate) fn addresses(&mut self) -> QueueAddresses {
        QueueAddresses {
            sqs: SqPriority::ALL.map(|class| (class, self.sqs.for_class(class).address())),
            cq: self.reader.ring().address(),
        }
    }

    /// Turns the memory into running queues. The controller must just have created them.
    pub(crate) fn start(
        mut self,
        binding: &Arc<Binding>,
        ids: QueueIds,
        doorbells: Doorbells,
        shadows: Option<&Arc<ShadowDoorbells>>,
    ) -> (SqSet, Cq, CqReader) {
        let QueueLayout {
            depth, sqs_per_cq, ..
        } = self.layout();
        let doorbell = |location| match location {
            Some(location) => Doorbell::new(binding, location, shadows),
            // This does not happen: no queue is created whose doorbells lie beyond the BAR.
            None => Doorbell::DISABLED,
        };
        for &class in sqs_per_cq.priorities() {
            let id = ids.numbering.sq(ids.cq, class);
            let doorbell = doorbell(doorbells.pair(id).map(|pair| pair.submission));
            self.sqs.for_class(class).attach(id, depth, doorbell);
        }
        let cq = Cq {
            id: self.id,
            vector: ids.vector,
            doorbell: doorbell(doorbells.pair(ids.cq).map(|pair| pair.completion)),
        };
        (self.sqs, cq, self.reader)
    }
}
