// SPDX-License-Identifier: GPL-2.0

//! What enabling a controller builds up, and disabling it takes down.

use crate::{
    base::params,
    io::{
        Interrupt,
        Nvme, //
    },
    queue::{
        QueueMemory,
        ShadowDoorbells, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::HwQueueRef,
    pci::{
        Irq,
        IrqContext,
        IrqTypes,
        IrqVectors,
        PeerMemory, //
    }, //
};
use nvme_proto::{
    arbitration::SqNumbering,
    queue_count::WantedQueues,
    quirks::Quirks,
    regs::{
        Cc,
        CmbRegion, //
    }, //
};

/// The resources of one queue pair.
#[derive(Default)]
pub(super) struct QueuePair {
    /// `None` before the first use, and while the pair is running and its hardware queue owns it.
    pub(super) memory: Option<QueueMemory>,
    pub(super) irq: Option<Irq<Interrupt>>,
}

/// A Controller Memory Buffer that is registered as peer-to-peer memory until the unbind.
pub(super) struct SharedCmb {
    pub(super) memory: PeerMemory,
    /// Where the buffer was at probe.
    pub(super) region: CmbRegion,
    /// Whether the last bring-up found it still there.
    pub(super) is_present: bool,
}

pub(super) struct HwState {
    /// Whether the PCI function is enabled. A bring-up checks this again after each command.
    pub(super) is_enabled: bool,
    /// The Controller Configuration that the last bring-up set. Disabling does not update it.
    pub(super) cc: Cc,
    /// How many I/O queue pairs the controller has created.
    pub(super) created_pairs: u16,
    /// The identifiers of their submission queues.
    pub(super) numbering: SqNumbering,
    /// What the module parameters asked for when blk-mq last took a map of CPUs to queues.
    pub(super) wanted_queues: Option<WantedQueues>,
    /// Indexed by queue identifier, with an entry for every pair that there can be.
    pairs: KVec<QueuePair>,
    pub(super) vectors: Option<Arc<IrqVectors>>,
    /// These are kept for as long as the controller may write to them.
    pub(super) shadow_doorbells: Option<Arc<ShadowDoorbells>>,
    pub(super) shared_cmb: Option<SharedCmb>,
}

impl HwState {
    pub(super) fn new() -> Result<Self> {
        let count = params::max_io_queues().saturating_add(1);
        let mut pairs = KVec::with_capacity(count as usize, GFP_KERNEL)?;
        for _ in 0..count {
            pairs.push_within_capacity(QueuePair::default())?;
        }
        Ok(Self {
            is_enabled: false,
            cc: Cc::default(),
            created_pairs: 0,
            numbering: SqNumbering::default(),
            wanted_queues: None,
            pairs,
            vectors: None,
            shadow_doorbells: None,
            shared_cmb: None,
        })
    }

    pub(super) fn pair(&mut self, id: u16) -> Result<&mut QueuePair> {
        self.pairs.get_mut(usize::from(id)).ok_or(EINVAL)
    }

    /// Requests interrupt `vector` for the hardware queue `hw`.
    pub(super) fn request_irq(&mut self, hw: HwQueueRef<Nvme>, vector: u16) -> Result {
        let (id, instance) = (hw.data().id, hw.data().core.instance());
        let vectors = self.vectors.as_ref().ok_or(ENODEV)?;
        let context = match params::USE_THREADED_INTERRUPTS.get() {
            0 => IrqContext::Interrupt,
            _ => IrqContext::Thread,
        };
        let irq = Irq::new(
            vectors,
            vector.into(),
            fmt!("nvme{}q{}", instance, id),
            context,
            Interrupt(hw),
        )?;
        self.pair(id)?.irq = Some(irq);
        Ok(())
    }

    /// Frees all interrupt handlers and vectors.
    pub(super) fn free_interrupts(&mut self) {
        // An interrupt may still be on its way for an entry that polling has taken already.
        if let Some(vectors) = &self.vectors {
            vectors.sync_cpus();
        }
        for pair in &mut self.pairs {
            pair.irq = None;
        }
        self.vectors = None;
    }

    /// Returns whether the controller interrupts through its pin, and not with MSI or MSI-X.
    pub(super) fn uses_intx(&self) -> bool {
        self.vectors
            .as_ref()
            .is_some_and(|vectors| vectors.is_intx())
    }
}

/// Returns the kinds of interrupt that a controller with `quirks` may use.
pub(super) fn irq_types(quirks: Quirks) -> IrqTypes {
    if quirks.contains(Quirks::BROKEN_MSI) {
        IrqTypes::WithoutMsi
    } else {
        IrqTypes::All
    }
}
