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
//!
//! # Examples
//!
//! A driver for the admin queue of an NVMe controller, with a command that succeeds, one that fails
//! and one that is cancelled.
//!
//! ```
//! use kernel::{io::Io, sync::Arc};
//! use kernel_ext::{
//!     block::{mq::*, Limits, Status},
//!     compat::LocalInterruptDisabled,
//!     dma::{Segment, SharedArray},
//!     pci::{self, Binding, DmaAllowed, Irq, IrqContext, IrqTypes, IrqVectors},
//! };
//!
//! const SLOTS: usize = 4;
//!
//! #[derive(Clone, Copy, Default)]
//! struct Pdu {
//!     command: [u64; 8],
//!     status: u32,
//! }
//!
//! struct Sq {
//!     entries: SharedArray<u64, 8>,
//!     tail: usize,
//! }
//!
//! #[derive(Clone, Copy)]
//! struct Admin;
//!
//! impl Operations for Admin {
//!     type Device = Arc<Binding>;
//!     type Disk = ();
//!     type Queue = Arc<Binding>;
//!     type Sq = Sq;
//!     type Cq = ();
//!     type Pdu = Pdu;
//!
//!     const DMA: DmaConfig = DmaConfig {
//!         max_segments: 1,
//!         max_integrity_segments: 0,
//!         small_descriptor_bytes: 8,
//!         large_descriptor_bytes: 8,
//!     };
//!     const CQ_ENTRY: EntryFormat = EntryFormat { phase_mask: 1 << 16, error_mask: 0x7ff << 17 };
//! }
//!
//! impl Describe<Admin> for Admin {
//!     fn contiguous(self, pdu: &mut Pdu, segment: Segment) -> bool {
//!         pdu.command[3] = segment.address;
//!         true
//!     }
//!
//!     fn scattered(
//!         self, _: &mut Pdu, _: BufferLayout, _: impl Segments, _: DescriptorPool<'_, Admin>,
//!     ) -> Result<(), Status> {
//!         Err(Status::NotSupported)
//!     }
//! }
//!
//! impl Submit<Admin> for Admin {
//!     fn queue_rq<'r>(
//!         hw: &Dispatch<'r, Admin>, mut request: Request<'r, Admin>, _last: bool,
//!     ) -> Result<(), Request<'r, Admin>> {
//!         let binding = request.hw_queue().data().clone();
//!         let is_ready = request.extent().bytes == 0 || request.map(Admin).is_ok();
//!         // Otherwise the request is dropped, which fails it.
//!         if let (true, Some(mut sq)) = (is_ready, hw.lock_sq()) {
//!             sq.start(request, |sq, id, request| {
//!                 let mut command = request.pdu().command;
//!                 command[0] |= u64::from(id.0) << 16;
//!                 let entry = &sq.entries.entries()[sq.tail];
//!                 entry.iter().zip(command).for_each(|(to, word)| to.set(word.to_le()));
//!                 sq.tail = (sq.tail + 1) % SLOTS;
//!             });
//!             let _ = binding.bar().and_then(|bar| bar.try_write32(sq.tail as u32, 0x1000));
//!         }
//!         Ok(())
//!     }
//!
//!     fn queue_rqs<'r>(_: &Dispatch<'r, Admin>, _: &mut RequestList<'r, Admin>) {}
//!     fn commit_rqs(_: &Dispatch<'_, Admin>) {}
//! }
//!
//! struct Interrupt(HwQueueRef<Admin>);
//!
//! impl pci::Handler for Interrupt {
//!     fn handle(&self, _: Option<&LocalInterruptDisabled>) -> bool {
//!         let Some(mut cq) = self.0.lock_cq() else { return false };
//!         while let Some((entry, completed)) = cq.pop() {
//!             match completed {
//!                 Completed::Succeeded(done) => done.end(None),
//!                 Completed::Failed(mut done) => {
//!                     done.pdu_mut().status = (entry.status >> 17) & 0x7ff;
//!                     done.fail(Status::NotSupported);
//!                 }
//!                 _ => {}
//!             }
//!         }
//!         let head = cq.reader().publish().into();
//!         self.0.data().bar().and_then(|bar| bar.try_write32(head, 0x1004)).is_ok()
//!     }
//! }
//!
//! # let function = examples::Function::nvme()?;
//! # let binding = function.binding();
//! let config = TagSetConfig {
//!     tags: SLOTS as u32 - 1,
//!     reserved_tags: 1,
//!     uses_generations: false,
//!     max_hw_queues: 1,
//!     timeout: 60_000,
//!     reserved_descriptors: 0,
//! };
//! let map = CpuMap::new(QueueCounts::ONE, None)?;
//! let set = TagSet::<Admin>::new::<Admin>(binding.clone(), config, map)?;
//! set.add_hw_queue(0, binding.node(), binding.clone())?;
//! let hw = || HwQueueRef::new(&set, 0).ok_or(EINVAL);
//!
//! let (bar, entries) = (binding.bar()?, SharedArray::new(binding, binding.node(), SLOTS)?);
//! let reader = CqReader::new(binding, binding.node(), SLOTS)?;
//! let set_enabled = |is_on: bool| {
//!     bar.try_write32(0x46_0000 | u32::from(is_on), 0x14)?;
//!     examples::wait_until(|| bar.try_read32(0x1c).map(|csts| csts & 1) == Ok(is_on.into()))
//! };
//! binding.enable()?;
//! set_enabled(false)?;
//! DmaAllowed::after_reset(binding).ok_or(EBUSY)?.set_master();
//! bar.try_write32((SLOTS as u32 - 1) * 0x1_0001, 0x24)?;
//! for (offset, address) in [(0x28, entries.address()), (0x30, reader.ring().address())] {
//!     bar.try_write32(address as u32, offset)?;
//!     bar.try_write32((address >> 32) as u32, offset + 4)?;
//! }
//! hw()?.install((Sq { entries, tail: 0 }, (), reader)).map_err(|_| EBUSY)?;
//! let vectors = IrqVectors::single(binding, IrqTypes::All)?;
//! let irq = Irq::new(&vectors, 0, fmt!("admin"), IrqContext::Interrupt, Interrupt(hw()?))?;
//! set_enabled(true)?;
//!
//! let limits = Limits { max_hw_sectors: 128, max_segments: 1, ..Limits::default() };
//! let queue = PassthroughQueue::new(&set, &limits)?;
//! let mut data = KVec::from_elem(0, 4096, GFP_KERNEL)?;
//! let mut identify = |cns| {
//!     let pdu = Pdu { command: [6, 0, 0, 0, 0, cns, 0, 0], status: 0 };
//!     queue.queue_ref().execute(pdu, Buffer::In(&mut data), TagPool::Shared)
//! };
//! assert_eq!(identify(1)?.result, Ok(()));
//! // The status is Invalid Field in Command.
//! let refused = identify(0xff)?;
//! assert_eq!((refused.result.is_err(), refused.pdu.status), (true, 2));
//! assert_eq!(data[..2], binding.pci_device().vendor_id().as_raw().to_le_bytes());
//!
//! // An Asynchronous Event Request stays in flight.
//! let pdu = Pdu { command: [0xc, 0, 0, 0, 0, 0, 0, 0], status: 0 };
//! let count = InFlightCount::new()?;
//! queue.submit(pdu, &count, 1)?;
//! examples::wait_until(|| set.hw_queues().any(|hw| hw.in_flight().count() == 1))?;
//! drop(irq);
//! set_enabled(false)?;
//! let cancel = |done: CompletedRequest<'_, Admin>| done.fail(Status::IoError);
//! assert!(hw()?.stop(&binding.disable(), cancel, |_| {}).is_some());
//! assert_eq!(count.get(), 0);
//! assert!(DmaAllowed::without_reset(binding).is_none());
//! assert!(DmaAllowed::after_reset(binding).is_some());
//! # Ok::<(), Error>(())
//! ```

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
