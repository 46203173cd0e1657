// SPDX-License-Identifier: GPL-2.0

//! Reading a namespace's Flexible Data Placement configuration, from which it gets write streams.

use crate::{
    admin::{
        split_status,
        AdminQueue,
        CommandError,
        CommandSender, //
    },
    format::{
        block_limits,
        WriteStreams, //
    },
    io::Nvme, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::block::mq::{
    PassthroughQueue,
    TagSet, //
};
use nvme_proto::{
    block::Nsid,
    command::Command,
    fdp::{
        self,
        ConfigSearch,
        SearchStep, //
    },
    limits::QueueLimits, //
};

/// Returns the write streams of a namespace in `endurance_group` that has no disk yet.
///
/// One of the commands is an I/O command, so this makes a temporary queue on `tag_set` with the
/// `limits` for passthrough. After an error status, the namespace gets no streams.
pub(crate) fn read_write_streams(
    admin: &AdminQueue,
    tag_set: &Arc<TagSet<Nvme>>,
    limits: &QueueLimits,
    nsid: Nsid,
    endurance_group: u16,
) -> Result<WriteStreams> {
    let read = || {
        Ok(match read_reclaim_unit_size(admin, endurance_group)? {
            Some(bytes) => WriteStreams::new(read_placement_ids(tag_set, limits, nsid)?, bytes),
            None => WriteStreams::default(),
        })
    };
    match split_status(read())? {
        Ok(streams) => Ok(streams),
        Err(status) => {
            dev_warn!(
                admin.core.device(),
                "namespace {}: no write streams: {}\n",
                nsid.get(),
                CommandError::Status(status)
            );
            Ok(WriteStreams::default())
        }
    }
}

/// Returns the size of a reclaim unit, if FDP is enabled in a form that write streams can express.
fn read_reclaim_unit_size(admin: &AdminQueue, group: u16) -> Result<Option<u32>, CommandError> {
    let mut sender = admin.for_driver()?;
    let mut next = ConfigSearch::new(group, sender.run(Command::get_fdp(group))?);
    while let Some(search) = next.take() {
        match search.step(sender.get_log(search.log())?) {
            SearchStep::Next(search) => next = Some(search),
            SearchStep::ReclaimUnitSize(bytes) => return Ok(Some(bytes)),
            SearchStep::Unusable => {}
        }
    }
    Ok(None)
}

/// Returns the Placement Identifiers from the namespace's Reclaim Unit Handle Status.
fn read_placement_ids(
    tag_set: &Arc<TagSet<Nvme>>,
    limits: &QueueLimits,
    nsid: Nsid,
) -> Result<KVec<u16>, CommandError> {
    let queue = PassthroughQueue::new(tag_set, &block_limits(limits))?;
    let mut sender = CommandSender::new(queue.queue_ref());
    let bytes = fdp::ruh_status_bytes((limits.max_hw_sectors as usize).saturating_mul(512));
    let mut ids = KVec::new();
    for id in fdp::placement_ids(sender.read(Command::get_ruh_status(nsid, bytes), bytes)?) {
        ids.push(id, GFP_KERNEL).map_err(Error::from)?;
    }
    Ok(ids)
}
