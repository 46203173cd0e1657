// SPDX-License-Identifier: GPL-2.0

//! One disk in front of several paths to the same device.
//!
//! A [`HeadDisk`] is a bio-based disk. Each of its *paths* is a hidden blk-mq disk: a
//! [`GenDisk`](super::GenDisk) whose [`head`](super::MqDiskOperations::head) is that disk. The
//! driver gets each [`Bio`] of the head, and sends it along the [`PathRef`] of its choice. If the
//! path fails, the driver calls [`fail_over`](super::mq::CompletedRequest::fail_over) on the
//! request, and gets the bio back through [`Requeue`].
//!
//! A read or a write goes to the path itself, which costs no allocation. For any other bio a clone
//! goes, since blk-mq does not give up a bio that is in a flush sequence or a zone write plug.
//!
//! A path that has been deleted fails its bios. So the driver stops choosing a path, and waits for
//! those who have chosen it, before it deletes it.
//!
//! C header: [`include/linux/bio.h`](srctree/include/linux/bio.h)

#![deny(clippy::multiple_unsafe_ops_per_block)]

mod bio;
mod forward;
mod head_disk;
mod limits;
mod reference;

pub use bio::{
    Bio,
    BioList, //
};
pub(super) use forward::take_bios;
pub use head_disk::{
    HeadConfig,
    HeadDisk,
    HeadOperations, //
};
pub use reference::{
    Accounting,
    FreezeGuard,
    HeadRef,
    PathRef,
    Requeue, //
};

use crate::bindings;
use kernel::workqueue::RawWorkItem;

/// Queues `item` on the block layer's own workqueue, which makes progress without free memory.
pub fn schedule_work<W: RawWorkItem<0> + Send + 'static>(item: W) {
    // SAFETY: `__enqueue` calls this with an initialised work item, and keeps that valid until it
    // has run.
    let schedule = |work| unsafe { bindings::kblockd_schedule_work(work) } != 0;
    // SAFETY: `item` is `Send` and static, and the closure returns false only if the work was
    // queued already.
    unsafe { item.__enqueue(schedule) };
}
