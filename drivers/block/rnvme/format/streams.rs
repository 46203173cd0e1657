// SPDX-License-Identifier: GPL-2.0

//! The block layer's write streams, which map to the placement handles of Flexible Data Placement.

use kernel::prelude::*;
use kernel_ext::block::{
    self,
    Status, //
};

/// The write streams of a namespace, which do not change while it exists. The default has none.
#[derive(Default)]
pub(crate) struct WriteStreams {
    /// The Placement Identifier of each stream, from stream 1 on.
    ids: KVec<u16>,
    /// The size of a reclaim unit.
    unit_bytes: u32,
}

impl WriteStreams {
    pub(crate) fn new(ids: KVec<u16>, unit_bytes: u32) -> Self {
        let unit_bytes = if ids.is_empty() { 0 } else { unit_bytes };
        Self { ids, unit_bytes }
    }

    pub(super) fn limits(&self) -> block::Streams {
        block::Streams {
            count: self.ids.len().try_into().unwrap_or(u8::MAX),
            granularity: self.unit_bytes,
        }
    }

    /// Returns the Placement Identifier for a write to `stream`.
    ///
    /// There is none for stream 0, which means no stream, or if the namespace has no streams.
    pub(crate) fn placement_id(&self, stream: u8) -> Result<Option<u16>, Status> {
        let Some(index) = stream.checked_sub(1) else {
            return Ok(None);
        };
        match self.ids.get(usize::from(index)) {
            Some(&id) => Ok(Some(id)),
            None if self.ids.is_empty() => Ok(None),
            None => Err(Status::Invalid),
        }
    }
}
