// SPDX-License-Identifier: GPL-2.0

//! The I/O path: the blk-mq callbacks, for the admin queue and the I/O queues alike.
//!
//! It takes no reference count and no lock that CPUs share. Submitting a batch of requests takes
//! one lock and one doorbell write, and so does completing one.
//!
//! A request goes through [`submit`], which has [`prepare`] build its command, and ends in
//! [`complete`]. On a path of a head disk, [`failover`] may move it to another path.
//! Most Reads and Writes from io_uring's passthrough have no request, and go through [`direct`].
//! Timeouts and asynchronous events go to a higher layer through [`QueueEvents`].

mod complete;
mod data;
mod direct;
mod failover;
mod hw_queue;
mod metadata;
mod namespace;
mod operations;
mod path;
mod pdu;
mod prepare;
mod priority;
mod report;
mod submit;
mod trace;
mod zone;

pub(crate) use complete::{
    cancel_all,
    process_cq, //
};
pub(crate) use direct::try_submit as try_submit_direct;
pub(crate) use failover::record_timeout;
pub(crate) use hw_queue::{
    Nvme,
    QueueEvents,
    QueueInfo, //
};
pub(crate) use namespace::IoNamespace;
pub(crate) use operations::Interrupt;
pub(crate) use pdu::{
    user_status,
    Escalation,
    Pdu,
    Source, //
};
pub(crate) use priority::{
    ByPriority,
    SingleSq, //
};
pub(crate) use submit::SubmitOps;
