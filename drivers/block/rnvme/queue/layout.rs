// SPDX-License-Identifier: GPL-2.0

//! The sizes and identifiers of a queue pair.

use kernel_ext::pci::PeerMemory;
use nvme_proto::{
    arbitration::{
        SqNumbering,
        SqsPerCq, //
    },
    command::Command,
    quirks::Quirks,
    regs::CmbRegion,
    ring::QueueDepth, //
};

/// The memory that a bring-up offers for submission queues. Those that do not fit use the host's.
pub(crate) enum SqArea {
    Host,
    /// A Controller Memory Buffer that the driver has to itself.
    Cmb(CmbRegion),
    /// A Controller Memory Buffer that users and other drivers also allocate from.
    SharedCmb(PeerMemory),
}

/// Where in an [`SqArea`] a submission queue goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SqPlace {
    Host,
    Cmb { bar: u8, offset: u64 },
    SharedCmb,
}

/// How the rings of a queue pair lie in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueLayout {
    pub(super) depth: QueueDepth,
    /// The size of a submission queue entry, in commands. It is 2 where entries have 128 bytes.
    pub(super) stride: u8,
    pub(super) sqs_per_cq: SqsPerCq,
    /// Where the first submission queue goes. Any others are in host memory.
    pub(super) place: SqPlace,
}

impl QueueLayout {
    pub(crate) const ADMIN: Self = Self {
        depth: QueueDepth::ADMIN,
        stride: 1,
        sqs_per_cq: SqsPerCq::One,
        place: SqPlace::Host,
    };

    /// Returns the layout of I/O queue pair `id`, which uses `area` if that has room for it.
    pub(crate) fn io(
        id: u16,
        depth: QueueDepth,
        sqs_per_cq: SqsPerCq,
        quirks: Quirks,
        area: &SqArea,
    ) -> Self {
        let stride = if quirks.contains(Quirks::WIDE_SQES) {
            2
        } else {
            1
        };
        let mut layout = Self {
            depth,
            stride,
            sqs_per_cq,
            place: SqPlace::Host,
        };
        let bytes = layout.sq_len().saturating_mul(size_of::<Command>());
        layout.place = match *area {
            SqArea::Host => SqPlace::Host,
            SqArea::Cmb(region @ CmbRegion { bar, .. }) => match region.sq_offset(id, bytes) {
                Some(offset) => SqPlace::Cmb { bar, offset },
                None => SqPlace::Host,
            },
            SqArea::SharedCmb(_) => SqPlace::SharedCmb,
        };
        layout
    }

    /// Returns the length of a submission queue's ring, in commands.
    pub(super) fn sq_len(&self) -> usize {
        self.depth.slots().saturating_mul(self.stride.into())
    }
}

/// The identifiers by which the controller knows a queue pair.
#[derive(Clone, Copy)]
pub(crate) struct QueueIds {
    /// The identifier of the completion queue, which also names the pair.
    pub(crate) cq: u16,
    /// Derives the identifiers of the submission queues from that.
    pub(crate) numbering: SqNumbering,
    /// The interrupt vector, or `None` for a polled queue.
    pub(crate) vector: Option<u16>,
}

impl QueueIds {
    pub(crate) const ADMIN: Self = Self {
        cq: 0,
        numbering: SqNumbering {
            sqs_per_cq: SqsPerCq::One,
            cq_count: 0,
        },
        vector: Some(0),
    };
}
