// SPDX-License-Identifier: GPL-2.0

//! From a request to a command.

use super::{
    data::{
        self,
        Pointer, //
    },
    metadata, zone, Attempt, Nvme, Source, Watch,
};
use crate::{
    namespace::{
        IoFormat,
        Namespace,
        Summary, //
    },
    params,
};
use kernel_ext::block::{
    mq::{
        self,
        ListSize,
        Op,
        Request, //
    },
    Status,
};
use nvme_proto::{
    block::{
        BlockSize,
        Extent,
        Nsid, //
    },
    command::{
        Command,
        DsmRange,
        Hints,
        Usage, //
    },
    data::{
        prp,
        Segment, //
    },
    lifecycle::State,
    passthrough::Length,
    status,
};

/// Maps `request` and leaves its command in the PDU.
#[inline(always)]
pub(super) fn prepare(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    request.pdu_mut().attempt = Attempt::default();
    let plain = |it: &Namespace| Some((it.nsid(), it.summary().plain_format()?));
    if let Some(op) = request.transfer() {
        if let Some((nsid, format)) = request.disk().and_then(plain) {
            return transfer(request, op, nsid, format, false);
        }
    }
    other(request)
}

#[inline(always)]
fn blocks(extent: mq::Extent, size: BlockSize) -> Result<Extent, Status> {
    Extent::new(size.lba(extent.sector), size.blocks(extent.bytes)).ok_or(Status::Invalid)
}

#[inline(always)]
fn transfer(
    request: &mut Request<'_, Nvme>,
    op: Op,
    nsid: Nsid,
    format: IoFormat,
    wants_sgl: bool,
) -> Result<(), Status> {
    let extent = blocks(request.extent(), format.block_size)?;
    request.pdu_mut().command = match op {
        Op::Write => Command::write(nsid, extent),
        _ => Command::read(nsid, extent),
    };
    request.map(Pointer {
        has_sgls: format.has_sgls,
        wants_sgl,
    })?;
    if request.has_hints() {
        return add_hints(request);
    }
    Ok(())
}

#[inline(always)]
fn add_hints(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    if request.breaks_atomic_limits() {
        return Err(Status::Invalid);
    }
    let usage = match params::PRIORITIES.get() {
        _ if request.is_read_ahead() => Usage::Prefetch,
        true if request.is_swap() => Usage::Urgent,
        true if request.is_file_system_metadata() => Usage::Hot,
        _ => Usage::Unknown,
    };
    let hints = Hints {
        fua: request.is_fua(),
        limited_retry: request.device_fails_fast() || request.is_read_ahead(),
        usage,
    };
    request.pdu_mut().command.add_hints(hints);
    Ok(())
}

#[inline(never)]
fn other(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    if request.is_passthrough() {
        passthrough(request)
    } else {
        block_request(request)
    }
}

/// Prepares any request of the block layer, whatever its namespace has.
#[inline(never)]
fn block_request(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let namespace = request.disk().ok_or(Status::IoError)?;
    let (nsid, summary) = (namespace.nsid(), namespace.summary());
    let format = summary.format().ok_or(Status::IoError)?;
    let (op, size) = (request.op(), format.block_size);
    request.pdu_mut().attempt.watch = Watch::when(summary.injects_faults());
    request.pdu_mut().command = match op {
        Op::Read | Op::Write => return rich_transfer(request, op, nsid, format),
        Op::Zone(what) => match zone::action(what) {
            Some(action) => Command::manage_zone(nsid, size.lba(request.extent().sector), action),
            None => {
                request.pdu_mut().attempt.watch = Watch::On;
                return rich_transfer(request, op, nsid, format);
            }
        },
        Op::Flush => Command::flush(nsid),
        Op::Discard => discard(request, nsid, size)?,
        Op::WriteZeroes if format.zeroes_by_discard => discard(request, nsid, size)?,
        Op::WriteZeroes => {
            let deallocate = format.deallocates_to_zeroes && !request.keeps_allocation();
            let mut command =
                Command::write_zeroes(nsid, blocks(request.extent(), size)?, deallocate);
            // Otherwise the reference tags would be zero too, and fail the next read.
            if let Some(protection) = format.protection {
                command.protect(protection, metadata::BY_CONTROLLER);
            }
            command
        }
        Op::Passthrough | Op::Other => return Err(Status::NotSupported),
    };
    Ok(())
}

/// As [`transfer`], with appends, metadata and write streams.
fn rich_transfer(
    request: &mut Request<'_, Nvme>,
    op: Op,
    nsid: Nsid,
    format: IoFormat,
) -> Result<(), Status> {
    let placement = match request.disk().filter(|_| op == Op::Write) {
        Some(namespace) => namespace.streams.placement(request.write_stream())?,
        None => None,
    };
    let direction = if op == Op::Read { Op::Read } else { Op::Write };
    transfer(
        request,
        direction,
        nsid,
        format,
        request.has_scattered_metadata(),
    )?;
    if op != direction {
        request.pdu_mut().command.make_append();
    }
    if let Some(id) = placement {
        request.pdu_mut().command.place(id);
    }
    metadata::add(request, format)
}

#[inline(always)]
fn passthrough(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let (pdu, bytes) = (request.pdu(), request.extent().bytes);
    let format = request.disk().and_then(|it| it.summary().plain_format());
    match format {
        Some(format)
            if Length::of_plain_transfer(&pdu.command, format.block_size) == Some(bytes.into()) =>
        {
            // An SGL has a length, which lets the controller catch a Format by another host.
            request.map(Pointer {
                has_sgls: format.has_sgls,
                wants_sgl: true,
            })
        }
        _ => any_passthrough(request),
    }
}

#[inline(never)]
fn any_passthrough(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let (from_user, controller) = (
        request.pdu().is_from_user(),
        &request.hw_queue().data().controller,
    );
    let is_open = !from_user || !controller.user_commands.is_closed();
    let (is_welcome, summary) = match request.disk().map(Namespace::summary) {
        Some(summary) => (!summary.is_retired(), summary),
        // A bring-up must have the controller to itself.
        None => (
            !from_user || controller.state() == State::Live,
            Summary::NO_DISK,
        ),
    };
    if !is_open || !is_welcome {
        request.pdu_mut().status = status::Status::HOST_PATH_ERROR;
        return Err(Status::IoError);
    }
    let least_metadata = check_blocks(request)?;
    // Without data it may carry addresses of its own, as the commands that create queues do.
    if request.extent().bytes != 0 {
        // An SGL has a length, which lets the controller catch a vendor's buffer that is too short.
        request.map(Pointer {
            has_sgls: summary.has_sgls(),
            wants_sgl: from_user,
        })?;
    }
    request.pdu_mut().attempt.watch = Watch::when(summary.injects_faults());
    if request.has_metadata() {
        data::map_metadata(request, least_metadata, summary.has_metadata_sgls())?;
    }
    Ok(())
}

/// Refuses a passthrough command whose buffers do not fit its blocks, and returns how much metadata
/// they have.
///
/// A Format can have come between sizing the buffers and getting the request, but not after.
fn check_blocks(request: &Request<'_, Nvme>) -> Result<u32, Status> {
    if request.pdu().source != Source::UserWithBlocks {
        return Ok(0);
    }
    let length = request
        .disk()
        .map(|it| it.length_of(&request.pdu().command));
    let Some(Length::Blocks { data, metadata }) = length else {
        return Err(Status::Invalid);
    };
    if data != request.extent().bytes.into() || (metadata != 0 && !request.has_metadata()) {
        return Err(Status::Invalid);
    }
    Ok(metadata)
}

fn discard(
    request: &mut Request<'_, Nvme>,
    nsid: Nsid,
    size: BlockSize,
) -> Result<Command, Status> {
    const BYTES: usize = ListSize::Large.bytes();
    const { assert!(BYTES == size_of::<[DsmRange; DsmRange::MAX]>()) };

    let (extents, mut lists) = request.extents();
    // Some drives read the whole page, whatever the command says.
    let mut list = lists
        .alloc_zeroed(ListSize::Large)
        .ok_or(Status::Resource)?;
    let mut words: usize = 0;
    for extent in extents {
        let range = DsmRange::new(size.lba(extent.sector), size.blocks(extent.bytes));
        let range: [u64; 2] = zerocopy::transmute!(range);
        for word in range {
            list.put(words, word).then_some(()).ok_or(Status::Invalid)?;
            words = words.saturating_add(1);
        }
    }
    let page = Segment {
        address: list.address(),
        len: BYTES as u32,
    };
    let (command, data) = Command::deallocate(nsid, words / 2)
        .zip(prp::single(page))
        .ok_or(Status::Invalid)?;
    Ok(command.with_data(data))
}
