// SPDX-License-Identifier: GPL-2.0

//! Flexible Data Placement, as the block layer's write streams.

use super::block_limits;
use crate::{
    admin::{
        answer,
        Admin,
        AdminError, //
    },
    controller::Controller,
    io::Nvme,
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::block::{
    self,
    mq::{
        Queue,
        TagSet, //
    },
    Status,
};
use nvme_proto::{
    block::Nsid,
    command::Command,
    limits::QueueLimits,
    placement::{
        self,
        Found,
        Search, //
    },
};

/// The write streams of a namespace, which are fixed when it is created.
#[derive(Default)]
pub(crate) struct Streams {
    /// The Placement Identifier of each, from stream 1 on.
    ids: KVec<u16>,
    unit_bytes: u32,
}

impl Streams {
    /// Asks about a namespace in endurance group `group`, which has no disk yet. `limits` are those
    /// of any command. A refusal leaves it without streams.
    pub(crate) fn discover(
        controller: &Controller,
        tags: &Arc<TagSet<Nvme>>,
        limits: &QueueLimits,
        nsid: Nsid,
        group: u16,
    ) -> Result<Self> {
        let ask = || {
            let Some(unit_bytes) = unit_bytes(&mut controller.admin()?, group)? else {
                return Ok(Self::default());
            };
            let queue = Queue::new(tags, &block_limits(limits))?;
            let mut sender = Admin::new(queue.handle());
            let bytes = placement::list_bytes((limits.max_hw_sectors as usize).saturating_mul(512));
            let mut ids = KVec::new();
            for id in placement::ids(sender.read(Command::list_placements(nsid, bytes), bytes)?) {
                ids.push(id, GFP_KERNEL).map_err(Error::from)?;
            }
            let unit_bytes = if ids.is_empty() { 0 } else { unit_bytes };
            Ok(Self { ids, unit_bytes })
        };
        Ok(answer(ask())?.unwrap_or_else(|status| {
            let status = AdminError::Refused(status);
            dev_warn!(
                controller.device(),
                "namespace {}: no write streams: {}\n",
                nsid.get(),
                status
            );
            Self::default()
        }))
    }

    pub(super) fn limits(&self) -> block::Streams {
        block::Streams {
            count: self.ids.len().try_into().unwrap_or(u8::MAX),
            granularity: self.unit_bytes,
        }
    }

    /// Returns the Placement Identifier of `stream`, where zero stands for none.
    pub(crate) fn placement(&self, stream: u8) -> Result<Option<u16>, Status> {
        match stream.checked_sub(1).filter(|_| !self.ids.is_empty()) {
            Some(index) => self
                .ids
                .get(usize::from(index))
                .map(|&id| Some(id))
                .ok_or(Status::Invalid),
            None => Ok(None),
        }
    }
}

/// Returns the size of a reclaim unit, if `group` places data in a way that streams can express.
fn unit_bytes(admin: &mut Admin<'_>, group: u16) -> Result<Option<u32>, AdminError> {
    let mut next = Search::new(group, admin.run(Command::get_placement(group))?);
    while let Some(search) = next.take() {
        match search.step(admin.log(search.log())?) {
            Found::Next(search) => next = Some(search),
            Found::UnitSize(bytes) => return Ok(Some(bytes)),
            Found::Unusable => {}
        }
    }
    Ok(None)
}
