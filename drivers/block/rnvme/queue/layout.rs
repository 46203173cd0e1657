// SPDX-License-Identifier: GPL-2.0

//! The sizes and identifiers of a queue pair.

use nvme_proto::{
    arbitration::{
        SqNumbering,
        SqsPerCq, //
    },
    command::Command,
    quirks::Quirks,
    regs::Cmb,
    ring::QueueDepth, //
};

/// How the rings of a queue pair lie in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueLayout {
    pub(super) depth: QueueDepth,
    /// The size of a submission queue entry, in commands. It is 2 where entries have 128 bytes.
    pub(super) stride: u8,
    pub(super) sqs_per_cq: SqsPerCq,
    /// The BAR and the offset, if the first submission queue goes in the Controller Memory Buffer.
    pub(super) in_cmb: Option<(u8, u64)>,
}

impl QueueLayout {
    pub(crate) const ADMIN: Self = Self {
        depth: QueueDepth::ADMIN,
        stride: 1,
        sqs_per_cq: SqsPerCq::One,
        in_cmb: None,
    };

    /// Returns the layout of I/O queue pair `id`, which uses `cmb` if that has room for it.
    pub(crate) fn io(
        id: u16,
        depth: QueueDepth,
        sqs_per_cq: SqsPerCq,
        quirks: Quirks,
        cmb: Option<Cmb>,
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
            in_cmb: None,
        };
        let bytes = layout.sq_len().saturating_mul(size_of::<Command>());
        layout.in_cmb = cmb.and_then(|cmb| Some((cmb.bar(), cmb.sq_offset(id, bytes)?)));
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
