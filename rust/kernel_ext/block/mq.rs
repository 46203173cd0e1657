// SPDX-License-Identifier: GPL-2.0

//! Multi-queue block devices whose requests are owned values.
//!
//! `kernel::block::mq` counts references to requests, and has no batching, timeouts, passthrough or
//! DMA mapping. Here a request has exactly one owner at a time, and goes through three stages:
//!
//! 1. blk-mq gives the driver a [`Request`], tied to the [`Dispatch`] of one hardware queue.
//! 2. [`SqGuard::start`] moves it into that [`HwQueue`]'s in-flight table, under a [`CommandId`].
//! 3. [`CqGuard::pop`] moves it out when the device posts its id in the completion ring, as a
//!    [`SucceededRequest`] or a [`CompletedRequest`]. [`HwQueue::stop`] moves it out as the latter,
//!    which can only fail or be retried.
//!
//! An io_uring command on a registered buffer can do without a request. See [`DirectCommand`].
//!
//! A driver that does no DMA uses [`NoDevice`], copies the data and calls [`Request::end_ok`].
//!
//! A request owns its DMA mappings, which are unmapped before blk-mq gets the request back.
//! Dropping a request ends it with an I/O error. Leaking one makes the next queue freeze hang.
//!
//! The contents of a command are left to the driver. Nothing here checks that it names the right
//! operation, or only the request's own bus addresses.
//!
//! C header: [`include/linux/blk-mq.h`](srctree/include/linux/blk-mq.h)

#![deny(clippy::multiple_unsafe_ops_per_block)]

mod completed;
mod cpu_map;
mod cq_guard;
mod cq_ring;
mod device;
mod direct;
mod dispatch;
mod flags;
mod hw_queue;
mod mapping;
mod operations;
mod passthrough;
mod queue;
mod queue_list;
mod raw;
mod request;
mod running;
mod submit;
mod tag_set;
mod uring;
mod user_memory;

pub use completed::{
    Batch,
    CompletedRequest,
    SucceededRequest, //
};
pub use cpu_map::{
    CpuMap,
    QueueCounts, //
};
pub use cq_guard::{
    Completed,
    CqGuard,
    Timer, //
};
pub use cq_ring::{
    CqEntry,
    CqHead,
    CqReader,
    CqRing,
    EntryFormat, //
};
pub use device::{
    Device,
    DmaOperations,
    NoDevice, //
};
pub use direct::{
    CompletedDirect,
    DirectCommand,
    StartDirect, //
};
pub use dispatch::{
    Dispatch,
    Request,
    RequestList,
    SqGuard, //
};
pub use flags::{
    IntegrityChecks,
    Priority, //
};
pub use hw_queue::{
    CommandId,
    HwQueue,
    Queues, //
};
pub use mapping::{
    BufferLayout,
    Describe,
    Descriptor,
    DescriptorPool,
    DescriptorSize,
    DmaConfig,
    Segments, //
};
pub use operations::Operations;
pub use passthrough::{
    Buffer,
    PassthroughResult,
    QueueRef,
    RequestQueue,
    TagPool,
    UserCommand, //
};
pub use queue::{
    InFlightCount,
    PassthroughQueue, //
};
pub(super) use queue_list::RawQueueRef;
pub use request::{
    Extent,
    Op,
    OwnedRequest, //
};
pub use submit::Submit;
pub use tag_set::{
    HwQueueRef,
    TagSet,
    TagSetConfig, //
};
pub use uring::{
    UringCmd,
    UringPoll, //
};
pub use user_memory::{
    BounceBuffer,
    TransferLength,
    UserBuffer,
    UserBuffers,
    UserMemory,
    UserMetadata, //
};
