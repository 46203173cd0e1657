// SPDX-License-Identifier: GPL-2.0

//! From a request to a command.

use super::{
    data::Pointer,
    Nvme, //
};
use crate::namespace::IoFormat;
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
        Hints, //
    },
    data::{
        prp,
        Segment, //
    },
    lifecycle::State,
    status,
};

/// Maps `request` and leaves its command in the PDU.
#[inline(always)]
pub(super) fn prepare(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    request.pdu_mut().aborted = false;
    match request.transfer() {
        Some(op) => transfer(request, op),
        None => other(request),
    }
}

#[inline(always)]
fn target(request: &Request<'_, Nvme>) -> Result<(Nsid, IoFormat), Status> {
    let namespace = request.disk().ok_or(Status::IoError)?;
    Ok((namespace.nsid(), namespace.format().ok_or(Status::IoError)?))
}

#[inline(always)]
fn blocks(extent: mq::Extent, size: BlockSize) -> Result<Extent, Status> {
    Extent::new(size.lba(extent.sector), size.blocks(extent.bytes)).ok_or(Status::Invalid)
}

#[inline(always)]
fn transfer(request: &mut Request<'_, Nvme>, op: Op) -> Result<(), Status> {
    let (nsid, format) = target(request)?;
    let extent = blocks(request.extent(), format.block_size)?;
    request.pdu_mut().command = match op {
        Op::Write => Command::write(nsid, extent),
        _ => Command::read(nsid, extent),
    };
    request.map(Pointer {
        has_sgls: format.has_sgls,
        wants_sgl: false,
    })?;
    if request.has_hints() {
        add_hints(request);
    }
    Ok(())
}

#[inline(always)]
fn add_hints(request: &mut Request<'_, Nvme>) {
    let hints = Hints {
        fua: request.is_fua(),
        limited_retry: request.device_fails_fast() || request.is_read_ahead(),
        prefetch: request.is_read_ahead(),
    };
    request.pdu_mut().command.add_hints(hints);
}

#[inline(never)]
fn other(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let op = request.op();
    if op == Op::Passthrough {
        return passthrough(request);
    }
    let (nsid, format) = target(request)?;
    request.pdu_mut().command = match op {
        Op::Flush => Command::flush(nsid),
        Op::Discard => discard(request, nsid, format.block_size)?,
        Op::WriteZeroes if format.zeroes_by_discard => discard(request, nsid, format.block_size)?,
        Op::WriteZeroes => {
            let extent = blocks(request.extent(), format.block_size)?;
            let deallocate = format.deallocates_to_zeroes && !request.keeps_allocation();
            Command::write_zeroes(nsid, extent, deallocate)
        }
        _ => return Err(Status::NotSupported),
    };
    Ok(())
}

#[inline(always)]
fn passthrough(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    let from_user = request.pdu().from_user;
    let (is_welcome, has_sgls) = match request.disk() {
        Some(namespace) => (!namespace.is_retired(), namespace.has_sgls()),
        // A bring-up must have the controller to itself.
        None => (
            !from_user || request.hw_queue().data().controller.state() == State::Live,
            false,
        ),
    };
    if !is_welcome {
        request.pdu_mut().status = status::Status::HOST_PATH_ERROR;
        return Err(Status::IoError);
    }
    match request.extent().bytes {
        // It may carry addresses of its own, as the commands that create queues do.
        0 => Ok(()),
        // An SGL has a length, which lets the controller catch a buffer that is too short.
        _ => request.map(Pointer {
            has_sgls,
            wants_sgl: from_user,
        }),
    }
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
