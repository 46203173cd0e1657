// SPDX-License-Identifier: GPL-2.0

//! Typed references to the structures of blk-mq.
//!
//! Other CPUs write to parts of each structure, so no Rust reference to one may exist. Each type
//! here is a pointer with a lifetime instead, and has a safe method for every field that stays
//! unchanged for that long.

mod bio;
mod bvecs;
mod queue;
mod request;

pub(super) use bio::{
    Bios,
    Buffers, //
};
pub(super) use bvecs::{
    Bvecs,
    BvecsTail, //
};
pub(super) use queue::{
    Hctx,
    UsedQueue, //
};
pub(super) use request::RequestRef;
