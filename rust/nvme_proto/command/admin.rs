// SPDX-License-Identifier: GPL-2.0

//! Commands of the Admin Command Set.

use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

use super::{
    feature,
    opcode::admin as opcode,
    Command, //
};
use crate::{
    arbitration::SqPriority,
    data::DataPointer,
    identify::{
        ControllerInfo,
        Identify, //
    },
    ring::QueueDepth, //
};

/// Physically Contiguous (PC), in dword 11 of both Create commands.
const CONTIGUOUS: u16 = 1 << 0;
/// Interrupts Enabled (IEN), in dword 11 of Create I/O Completion Queue.
const INTERRUPTS: u16 = 1 << 1;

/// Packs two 16-bit fields into a dword.
fn dword(low: u16, high: u16) -> u32 {
    (u32::from(high) << 16) | u32::from(low)
}

impl Command {
    /// Makes an Identify command, which fills a buffer of [`Data`](crate::identify::Data).
    pub fn identify(what: Identify) -> Self {
        let (cns, nsid) = what.cns_and_nsid();
        let cdw11 = u32::from(what.csi()) << 24;
        Self::new(opcode::IDENTIFY, nsid, [cns.into(), cdw11, 0, 0])
    }

    /// Makes the Set Features command for Host Behavior Support. Its data is a [`HostBehavior`].
    pub fn set_host_behavior() -> Self {
        Self::set_feature(feature::HOST_BEHAVIOR, 0)
    }

    /// Makes a Create I/O Completion Queue command for queue `id`, whose memory is at the
    /// page-aligned `address`.
    ///
    /// A queue with no `vector` raises no interrupts and has to be polled.
    pub fn create_cq(id: u16, depth: QueueDepth, address: u64, vector: Option<u16>) -> Self {
        let cdw11 = match vector {
            Some(vector) => dword(CONTIGUOUS | INTERRUPTS, vector),
            None => dword(CONTIGUOUS, 0),
        };
        Self::create(opcode::CREATE_CQ, id, depth, address, cdw11)
    }

    /// Makes a Create I/O Submission Queue command for queue `id`, whose memory is at the
    /// page-aligned `address`.
    ///
    /// Its commands complete on completion queue `cq`, which must exist. Without a priority, QPRIO
    /// is zero. That value means Urgent, but a controller ignores it under plain round robin.
    pub fn create_sq(
        id: u16,
        cq: u16,
        depth: QueueDepth,
        address: u64,
        priority: Option<SqPriority>,
    ) -> Self {
        let flags = CONTIGUOUS | (priority.map_or(0, SqPriority::qprio) << 1);
        Self::create(opcode::CREATE_SQ, id, depth, address, dword(flags, cq))
    }

    /// Makes either Create command. The two differ only in opcode and dword 11.
    fn create(opcode: u8, id: u16, depth: QueueDepth, address: u64, cdw11: u32) -> Self {
        // QSIZE is 0's based.
        Self::new(opcode, 0, [dword(id, depth.last()), cdw11, 0, 0])
            .with_data(DataPointer::prp(address, 0))
    }

    /// Makes a Delete I/O Submission Queue command.
    pub fn delete_sq(id: u16) -> Self {
        Self::new(opcode::DELETE_SQ, 0, [id.into(), 0, 0, 0])
    }

    /// Makes a Delete I/O Completion Queue command. The submission queues that use queue `id` must
    /// have been deleted first.
    pub fn delete_cq(id: u16) -> Self {
        Self::new(opcode::DELETE_CQ, 0, [id.into(), 0, 0, 0])
    }

    /// Makes a Doorbell Buffer Config command from the page-aligned addresses of the Shadow
    /// Doorbell buffer and the EventIdx buffer.
    pub fn doorbell_buffer_config(shadow_doorbells: u64, event_indices: u64) -> Self {
        Self::new(opcode::DOORBELL_BUFFER_CONFIG, 0, [0; 4])
            .with_data(DataPointer::prp(shadow_doorbells, event_indices))
    }

    /// Makes a Security Send command if `sends` is set, and otherwise a Security Receive command.
    ///
    /// `protocol` is the Security Protocol (SECP), `specific` is the SP Specific field (SPSP), and
    /// `bytes` is the length of the data.
    pub fn security(sends: bool, protocol: u8, specific: u16, bytes: u32) -> Self {
        let opcode = if sends {
            opcode::SECURITY_SEND
        } else {
            opcode::SECURITY_RECEIVE
        };
        let cdw10 = (u32::from(protocol) << 24) | (u32::from(specific) << 8);
        Self::new(opcode, 0, [cdw10, bytes, 0, 0])
    }

    /// Makes an Abort command for command `id` of submission queue `queue`. The controller is free
    /// not to abort that command.
    pub fn abort(queue: u16, id: u16) -> Self {
        Self::new(opcode::ABORT, 0, [dword(queue, id), 0, 0, 0])
    }
}

/// The "Host Behavior Support" data structure.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct HostBehavior {
    /// Advanced Command Retry Enable.
    acre: u8,
    /// Extended Telemetry Data Area 4 Supported.
    etdas: u8,
    /// LBA Format Extension Enable.
    lbafee: u8,
    reserved: [u8; 509],
}

const _: () = assert!(size_of::<HostBehavior>() == 512);

impl HostBehavior {
    /// Returns the settings for `controller`, or `None` if it has neither retry delays nor extended
    /// LBA formats, so that there is nothing to enable.
    #[inline]
    pub fn new(controller: &ControllerInfo) -> Option<Self> {
        let acre = controller.retry_delays.0[0] != 0;
        let lbafee = controller.has_extended_formats;
        (acre || lbafee).then(|| Self {
            acre: acre.into(),
            etdas: 0,
            lbafee: lbafee.into(),
            reserved: [0; 509],
        })
    }
}
