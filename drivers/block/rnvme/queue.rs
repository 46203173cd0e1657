// SPDX-License-Identifier: GPL-2.0

//! Submission and completion queues: their rings in DMA memory, and their doorbells.
//!
//! A queue pair is one completion queue and the submission queues that post to it. There is one of
//! those, or with the `priorities` parameter one for each of three priority classes.

mod cq;
mod doorbell;
mod layout;
mod memory;
mod sq;

pub(crate) use cq::Cq;
pub(crate) use doorbell::ShadowDoorbells;
pub(crate) use layout::{
    QueueIds,
    QueueLayout,
    SqArea, //
};
pub(crate) use memory::{
    QueueAddresses,
    QueueMemory, //
};
pub(crate) use sq::{
    Sq,
    SqSet, //
};
