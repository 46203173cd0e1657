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
//!
//! # Examples
//!
//! A head that uses its oldest path, and gives that up when a bio comes back from it.
//!
//! ```
//! # use examples::disk::{self, Link, Plain, Zero};
//! use kernel::{
//!     sync::Arc,
//!     workqueue::{impl_has_work, new_work, Work, WorkItem},
//! };
//! use kernel_ext::{
//!     block::{
//!         multipath::{self, Bio, BioList, HeadConfig, HeadDisk, HeadOperations, PathRef, Requeue},
//!         DiskOperations, ReleaseGuard,
//!     },
//!     compat::{new_spinlock_irq, SpinLockIrq},
//!     device::RegisteredDevice,
//!     numa::Node,
//!     srcu::SrcuList,
//! };
//!
//! #[pin_data]
//! struct Head {
//!     #[pin]
//!     paths: SrcuList<PathRef>,
//!     #[pin]
//!     waiting: SpinLockIrq<BioList>,
//!     #[pin]
//!     work: Work<Self>,
//! }
//!
//! impl HeadOperations for Head {
//!     type Driver = Zero;
//!
//!     fn submit_bio(this: &Arc<Self>, bio: Bio) {
//!         // Without a path the bio is dropped, which fails it.
//!         if let Some(path) = this.paths.read().iter().next() {
//!             bio.submit(path);
//!         }
//!     }
//! }
//!
//! impl Requeue for Head {
//!     fn requeue(self: Arc<Self>, bio: Bio) {
//!         self.waiting.lock().push(bio);
//!         multipath::schedule_work(self);
//!     }
//! }
//!
//! impl WorkItem for Head {
//!     type Pointer = Arc<Self>;
//!
//!     fn run(this: Arc<Self>) {
//!         this.paths.remove(|_| true);
//!         let mut bios = core::mem::take(&mut *this.waiting.lock());
//!         while let Some(bio) = bios.pop() {
//!             bio.resubmit();
//!         }
//!     }
//! }
//! # impl_has_work! { impl HasWork<Self> for Head { self.work } }
//! # impl DiskOperations for Head {
//! #     type Queue = ();
//! #     const GEOMETRY: (u8, u8) = (64, 32);
//! # }
//!
//! let _release = ReleaseGuard::new()?;
//! let head = try_pin_init!(Head {
//!     paths <- SrcuList::new(),
//!     waiting <- new_spinlock_irq!(BioList::default()),
//!     work <- new_work!(),
//! });
//! let head = Arc::pin_init(head, GFP_KERNEL)?;
//! let config = HeadConfig { disk: disk::config(), can_poll: false };
//! let mut disk = HeadDisk::new(fmt!("head"), &config, Node::ANY, head.clone(), &[])?;
//! disk.add(&RegisteredDevice::faux(c"head")?)?;
//!
//! let add_path = |name, link| -> Result<_> {
//!     let data = Plain { link, head: Some(disk.head_ref().clone()) };
//!     let path = disk::add(name, &config.disk, data)?;
//!     head.paths.push(path.path_ref().ok_or(EINVAL)?)?;
//!     Ok(path)
//! };
//! let paths = (add_path(c"broken", Link::Down)?, add_path(c"working", Link::Up)?);
//!
//! // Links to paths go in an attribute group, and `size` is a file.
//! let working = paths.1.path_ref().ok_or(EINVAL)?;
//! assert_eq!(disk.add_link(c"size", &working), Err(ENODEV));
//! disk.remove_link(c"size", &working);
//!
//! examples::sh(c"dd if=/dev/head iflag=direct count=1 status=none | cmp -n 512 - /dev/zero")?;
//! assert_eq!(head.paths.read().iter().count(), 1);
//!
//! // A path keeps its head alive, so the head has to let go of it.
//! let frozen = disk.head_ref().start_freeze();
//! frozen.wait();
//! head.paths.remove(|_| true);
//! drop(frozen);
//! examples::sh(c"! dd if=/dev/head iflag=direct count=1 2>&1")?;
//! kernel_ext::workqueue::flush(&head.work);
//! # Ok::<(), Error>(())
//! ```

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
