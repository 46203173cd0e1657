// SPDX-License-Identifier: GPL-2.0

//! Multi-queue block devices whose requests are owned values.
//!
//! A request passes through three hands, and safe code can keep it in only one at a time:
//!
//! 1. blk-mq gives the driver a [`Request`], tied to the [`Dispatch`] of one hardware queue.
//! 2. [`Submitter::start`] moves it into that [`HwQueue`]'s table, under an [`Id`].
//! 3. [`Reaper::take`] or [`HwQueue::stop`] moves it out as a [`Done`], which ends or requeues it.
//!
//! A driver with [`NoDevice`] copies the data instead, and calls [`Request::finish`].
//!
//! A request's DMA mappings travel with it, and are undone before blk-mq gets it back. One that is
//! dropped ends with an I/O error. One that is forgotten makes the next freeze hang.
//!
//! C header: [`include/linux/blk-mq.h`](srctree/include/linux/blk-mq.h)

mod cpu_map;
mod device;
mod dispatch;
mod done;
mod hints;
mod hw_queue;
mod mapping;
mod members;
mod operations;
mod passthrough;
mod queue;
mod request;
mod submit;
mod tag_set;
mod uring;
mod user_memory;

pub use cpu_map::{
    CpuMap,
    QueueCounts, //
};
pub use device::{
    Device,
    DmaOperations,
    NoDevice, //
};
pub use dispatch::{
    Dispatch,
    Request,
    Run,
    Submitter, //
};
pub use done::{
    Batch,
    Done, //
};
pub use hints::{
    Checks,
    Priority, //
};
pub use hw_queue::{
    HwQueue,
    Id,
    Miss,
    Reaper,
    Timer, //
};
pub use mapping::{
    Describe,
    List,
    ListSize,
    Lists,
    Scatter,
    Segments,
    MAX_LISTS,
    MAX_METADATA_SEGMENTS,
    MAX_SEGMENTS, //
};
pub(super) use members::Member;
pub use operations::Operations;
pub use passthrough::{
    Buffer,
    Ended,
    Handle,
    RequestQueue,
    Tag,
    UserCommand, //
};
pub use queue::{
    Outstanding,
    Queue, //
};
pub use request::{
    Extent,
    Op,
    Owned, //
};
pub use submit::Submit;
pub use tag_set::{
    HwQueueRef,
    TagSet,
    TagSetConfig, //
};
pub use uring::UringCmd;
pub use user_memory::{
    Bounce,
    Transfer,
    UserBuffer,
    UserBuffers,
    UserMemory,
    UserMetadata, //
};
