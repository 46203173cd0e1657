// SPDX-License-Identifier: GPL-2.0

//! Building the command for a request, and mapping its buffers.
//!
//! The fast path, which is inlined into the blk-mq callbacks, serves reads and writes of a
//! namespace that has no metadata, write streams or injected faults. All else is out of line.

use super::{
    data::{
        self,
        SetDataPointer, //
    },
    hw_queue::Nvme,
    metadata,
    namespace::IoNamespace,
    pdu::{
        Attempt,
        CompletionCheck,
        Source, //
    },
    zone, //
};
use crate::{
    base::params,
    format::{
        IoFormat,
        PackedFormat, //
    }, //
};
use kernel_ext::block::{
    mq::{
        self,
        DescriptorSize,
        Op,
        Request, //
    },
    Status, //
};
use nvme_proto::{
    block::{
        BlockSize,
        LbaRange,
        Nsid, //
    },
    command::{
        AccessHint,
        Command,
        DsmRange,
        RwOptions, //
    },
    data::{
        prp,
        Segment, //
    },
    multipath::Condition,
    passthrough::DataLength,
    status, //
};

/// Maps the buffers of `request`, and leaves its command in the PDU.
#[inline(always)]
pub(super) fn prepare<const PATHS: bool>(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    request.pdu_mut().attempt = Attempt::default();
    if let (Some(op), Some(namespace)) = (request.read_or_write(), request.disk()) {
        let (nsid, packed) = (namespace.nsid(), namespace.packed_format());
        if let Some(format) = packed.fast_path_format() {
            if PATHS && packed.is_path() {
                check_path(namespace)?;
                if request.has_metadata() {
                    return prepare_other(request);
                }
                request.pdu_mut().attempt.check = CompletionCheck::OnPath;
            }
            return prepare_rw(request, op, nsid, format, false);
        }
    }
    prepare_other(request)
}

/// Refuses a block request whose path has become unusable since it was chosen.
///
/// Freezing or quiescing the path instead would keep the request here until a reset has ended.
#[inline(always)]
fn check_path(namespace: &IoNamespace) -> Result<(), Status> {
    if !namespace.condition().is_usable() {
        return Err(Status::Transport);
    }
    Ok(())
}

/// Returns whether a passthrough command must not reach a path.
///
/// A bring-up has to verify the media first. A user's buffer is checked against the path's format,
/// so that must be up to date, which it is not just after a Format through another controller.
#[inline(always)]
pub(super) fn is_stopped(path: &IoNamespace, from_user: bool) -> bool {
    let condition = path.condition();
    condition.has_any(Condition::NOT_LIVE)
        || (from_user && condition.has_any(Condition::NEEDS_SCAN | Condition::OTHER_FORMAT))
}

/// Converts sectors and bytes to logical blocks.
#[inline(always)]
fn to_blocks(extent: mq::Extent, size: BlockSize) -> Result<LbaRange, Status> {
    LbaRange::new(size.lba(extent.sector), size.blocks(extent.bytes)).ok_or(Status::Invalid)
}

#[inline(always)]
fn prepare_rw(
    request: &mut Request<'_, Nvme>,
    op: Op,
    nsid: Nsid,
    format: IoFormat,
    wants_sgl: bool,
) -> Result<(), Status> {
    let extent = to_blocks(request.extent(), format.block_size)?;
    request.pdu_mut().command = match op {
        Op::Write => Command::write(nsid, extent),
        _ => Command::read(nsid, extent),
    };
    request.map(SetDataPointer {
        has_sgls: format.has_sgls,
        wants_sgl,
    })?;
    if request.has_uncommon_flags() {
        return apply_flags(request);
    }
    Ok(())
}

/// Applies the request flags that few reads and writes have, such as FUA and read-ahead, and
/// rejects an atomic write that breaks the limits.
#[inline(always)]
fn apply_flags(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    if request.breaks_atomic_limits() {
        return Err(Status::Invalid);
    }
    let access = match params::PRIORITIES.get() {
        _ if request.is_read_ahead() => AccessHint::Prefetch,
        true if request.is_swap() => AccessHint::LowLatency,
        true if request.is_meta() => AccessHint::FrequentLowLatency,
        _ => AccessHint::Unknown,
    };
    let options = RwOptions {
        fua: request.is_fua(),
        limited_retry: request.is_failfast_dev() || request.is_read_ahead(),
        access,
    };
    request.pdu_mut().command.add_rw_options(options);
    Ok(())
}

#[inline(never)]
fn prepare_other(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    if request.is_passthrough() {
        prepare_passthrough(request)
    } else {
        prepare_block_request(request)
    }
}

/// Prepares any request but a passthrough, for any namespace.
#[inline(never)]
fn prepare_block_request(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let namespace = request.disk().ok_or(Status::IoError)?;
    let (nsid, packed) = (namespace.nsid(), namespace.packed_format());
    if packed.is_path() {
        check_path(namespace)?;
    }
    let format = packed.format().ok_or(Status::IoError)?;
    let (op, size) = (request.op(), format.block_size);
    request.pdu_mut().attempt.check = CompletionCheck::of(packed);
    request.pdu_mut().command = match op {
        Op::Read | Op::Write => return prepare_rw_slow(request, op, nsid, format),
        Op::Zone(zone_op) => match zone::send_action(zone_op) {
            Some(action) => Command::manage_zone(nsid, size.lba(request.extent().sector), action),
            None => {
                // The completion of a Zone Append says where the data were written.
                request.pdu_mut().attempt.check = CompletionCheck::Always;
                return prepare_rw_slow(request, op, nsid, format);
            }
        },
        Op::Flush => Command::flush(nsid),
        Op::Discard => discard_command(request, nsid, size)?,
        Op::WriteZeroes if format.zeroes_by_discard => discard_command(request, nsid, size)?,
        Op::WriteZeroes => {
            let deallocate = format.deallocates_to_zeroes && !request.is_no_unmap();
            let mut command =
                Command::write_zeroes(nsid, to_blocks(request.extent(), size)?, deallocate);
            // The controller must generate the protection information (PRACT). Without that, the
            // reference tags would be zero too, and the next read would fail.
            if let Some(protection) = format.protection {
                command.set_prinfo(protection, metadata::BY_CONTROLLER);
            }
            command
        }
        Op::Passthrough | Op::Other => return Err(Status::NotSupported),
    };
    Ok(())
}

/// As [`prepare_rw`], and also handles Zone Append, metadata and write streams.
fn prepare_rw_slow(
    request: &mut Request<'_, Nvme>,
    op: Op,
    nsid: Nsid,
    format: IoFormat,
) -> Result<(), Status> {
    let placement_id = match request.disk() {
        Some(ns) if op == Op::Write => ns.streams.placement_id(request.write_stream())?,
        _ => None,
    };
    let is_append = !matches!(op, Op::Read | Op::Write);
    let direction = if is_append { Op::Write } else { op };
    // Metadata in several segments need an SGL, and a command cannot mix that with PRPs.
    let wants_sgl = request.has_scattered_metadata();
    prepare_rw(request, direction, nsid, format, wants_sgl)?;
    if is_append {
        request.pdu_mut().command.make_append();
    }
    if let Some(id) = placement_id {
        request.pdu_mut().command.set_placement_id(id);
    }
    metadata::add_to_command(request, format)
}

/// Maps the buffers of a passthrough request, whose command is in the PDU already.
#[inline(always)]
fn prepare_passthrough(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let (pdu, bytes) = (request.pdu(), request.extent().bytes);
    let packed = request
        .disk()
        .map_or(PackedFormat::ADMIN, IoNamespace::packed_format);
    match packed.fast_path_format() {
        // A Read or a Write whose buffer has exactly the length of its blocks needs no other check.
        Some(format)
            if DataLength::of_read_write(&pdu.command, format.block_size) == Some(bytes.into()) =>
        {
            if packed.is_path() {
                if request.disk().is_some_and(|path| is_stopped(path, true)) {
                    return prepare_passthrough_slow(request);
                }
                request.pdu_mut().attempt.check = CompletionCheck::OnPath;
            }
            // If another host has formatted the namespace with larger blocks, the length in an SGL
            // makes the controller fail the command. With PRPs it would overrun the buffer.
            request.map(SetDataPointer {
                has_sgls: format.has_sgls,
                wants_sgl: true,
            })
        }
        _ => prepare_passthrough_slow(request),
    }
}

#[inline(never)]
fn prepare_passthrough_slow(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let (from_user, core) = (
        request.pdu().is_from_user(),
        &request.hw_queue().data().core,
    );
    let (packed, is_unavailable) = match request.disk().map(|ns| (ns, ns.packed_format())) {
        Some((path, packed)) if packed.is_path() => (packed, is_stopped(path, from_user)),
        Some((_, packed)) => (packed, packed.is_stale()),
        // A bring-up must have the admin queue to itself.
        None => (PackedFormat::ADMIN, from_user && !core.is_live()),
    };
    if is_unavailable || (from_user && core.is_unbinding()) {
        request.pdu_mut().status = status::Status::HOST_PATH_ERROR;
        return Err(Status::IoError);
    }
    let min_metadata_bytes = check_block_lengths(request)?;
    // A command with no buffer keeps the data pointer that its sender has set. The Create I/O Queue
    // commands pass the queue's address that way.
    if request.extent().bytes != 0 {
        // The driver cannot know how much a vendor-specific command transfers. The length in an SGL
        // lets the controller notice a buffer that is too short.
        request.map(SetDataPointer {
            has_sgls: packed.has_sgls(),
            wants_sgl: from_user,
        })?;
    }
    request.pdu_mut().attempt.check = CompletionCheck::of(packed);
    if request.has_metadata() {
        data::map_metadata(request, min_metadata_bytes, packed.has_metadata_sgls())?;
    }
    Ok(())
}

/// Checks a user's buffers against the current format. Returns how much metadata the command needs.
///
/// They were checked when they were pinned, but a Format may have run between then and the
/// allocation of the request. No Format can run now, because it would have to freeze the queue.
fn check_block_lengths(request: &Request<'_, Nvme>) -> Result<u32, Status> {
    if request.pdu().source != Source::UserWithBlockCount {
        return Ok(0);
    }
    let length = request
        .disk()
        .map(|ns| ns.length_of(&request.pdu().command));
    let Some(DataLength::Blocks { data, metadata }) = length else {
        return Err(Status::Invalid);
    };
    if data != request.extent().bytes.into() || (metadata != 0 && !request.has_metadata()) {
        return Err(Status::Invalid);
    }
    Ok(metadata)
}

/// Returns a Dataset Management command that deallocates the request's ranges.
///
/// The ranges go in a page from the descriptor pool, which is coherent and so needs no mapping.
fn discard_command(
    request: &mut Request<'_, Nvme>,
    nsid: Nsid,
    size: BlockSize,
) -> Result<Command, Status> {
    const BYTES: usize = data::DMA_CONFIG.large_descriptor_bytes;
    const { assert!(BYTES == size_of::<[DsmRange; DsmRange::MAX]>()) };

    let (extents, mut descriptors) = request.extents();
    // Some drives read the whole page, whatever number of ranges the command has.
    let mut list = descriptors
        .alloc_zeroed(DescriptorSize::Large)
        .ok_or(Status::Resource)?;
    let mut words: usize = 0;
    for extent in extents {
        let range = DsmRange::new(size.lba(extent.sector), size.blocks(extent.bytes));
        let range: [u64; 2] = zerocopy::transmute!(range);
        for word in range {
            if !list.put(words, word) {
                return Err(Status::Invalid);
            }
            words = words.saturating_add(1);
        }
    }
    let page = Segment {
        address: list.address(),
        len: BYTES as u32,
    };
    let command = Command::deallocate(nsid, words / 2).ok_or(Status::Invalid)?;
    Ok(command.with_data(prp::single(page).ok_or(Status::Invalid)?))
}
