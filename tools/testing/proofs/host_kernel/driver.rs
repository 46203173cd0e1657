// SPDX-License-Identifier: GPL-2.0

//! A minimal driver. It has rnvme's own queues, and makes the calls that rnvme makes.

#![forbid(unsafe_code)]

use crate::drive::{Drive, DATA_WORD, IS_LIST, METADATA_WORD};
use crate::rnvme::queue::{Cq, QueueIds, QueueLayout, QueueMemory, SqArea, SqSet};
use kernel::{new_mutex, prelude::*, sync::Arc, sync::Mutex};
use kernel_ext::{
    block::{mq::*, Status},
    chrdev,
    dma::Segment,
    numa::Node,
    pci::{Binding, DmaAllowed},
    user::{Access, Ioctl},
};
use nvme_proto::{
    arbitration::{SqPriority::Medium, SqsPerCq},
    doorbell::Doorbells,
    regs::Cap,
    ring::QueueDepth,
};

pub(crate) struct Nvme;

pub(crate) type Hw = HwQueue<Nvme>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Pdu {
    command: [u64; 8],
    status: u32,
    timeouts: u32,
}

pub(crate) struct QueueData {
    binding: Arc<Binding>,
    pub(crate) ring: Arc<CqRing>,
    slots: usize,
    /// The rings, while the queue is stopped. The lock is held while it is stopped or started.
    stopped: Pin<KBox<Mutex<Option<QueueMemory>>>>,
}

impl QueueData {
    pub(crate) fn new(binding: &Arc<Binding>, slots: u32) -> Result<Self> {
        let depth = QueueDepth::new(slots).ok_or(EINVAL)?;
        let layout = QueueLayout::io(0, depth, SqsPerCq::One, Default::default(), &SqArea::Host);
        let memory = QueueMemory::new(0, binding, Node::ANY, layout, &SqArea::Host)?;
        Ok(Self {
            binding: binding.clone(),
            ring: memory.cq_ring(),
            slots: depth.slots(),
            stopped: KBox::pin_init(new_mutex!(Some(memory)), GFP_KERNEL)?,
        })
    }
}

/// Resets the drive, and starts a queue that is stopped.
pub(crate) fn enable(hw: &Hw, drive: &Drive) {
    assert!(install(hw, hw.data(), drive));
}

/// Resets the drive, and returns whether the queue has started on the rings of `data`.
pub(crate) fn install(hw: &Hw, data: &QueueData, drive: &Drive) -> bool {
    let QueueData { binding, slots, .. } = data;
    let mut stopped = data.stopped.lock();
    let mut memory = stopped.take().unwrap();
    let addresses = memory.addresses();
    drive.reset(addresses.sqs[0].1, addresses.cq, *slots);
    DmaAllowed::after_reset(binding).unwrap().set_master();
    let doorbells = Doorbells::new(Cap::from_halves(0, 0), binding.bar_len()).unwrap();
    let queues = memory.start(binding, QueueIds::ADMIN, doorbells, None);
    hw.install(queues).is_ok()
}

/// Stops the queue. Its requests are requeued or fail, and its direct commands fail.
pub(crate) fn disable(hw: &Hw, requeues: bool) {
    let mut stopped = hw.data().stopped.lock();
    let cancel = |done: CompletedRequest<'_, Nvme>| match requeues {
        true => done.requeue(0),
        false => done.fail(Status::IoError),
    };
    let off = hw.data().binding.disable();
    if let Some(queues) = hw.stop(&off, cancel, |done| done.end(Err(EINTR), None)) {
        *stopped = Some(QueueMemory::from_stopped(queues));
    }
}

pub(crate) fn handle_interrupt(hw: &Hw) {
    Batch::with(|batch| hw.lock_cq().map(|cq| process_cq(cq, Some(batch))));
}

fn process_cq(mut cq: CqGuard<'_, Nvme>, batch: Option<&Batch>) -> bool {
    while let Some((entry, completed)) = cq.pop() {
        match completed {
            Completed::Succeeded(mut done) => {
                done.pdu_mut().status = entry.status;
                if let Some(done) = done.complete_remote() {
                    done.end(batch);
                }
            }
            Completed::Failed(done) => done.fail(Status::IoError),
            Completed::Direct(mut done) => {
                done.pdu_mut().status = entry.status;
                done.end(Ok(()), batch);
            }
            Completed::UnknownId | Completed::FakeTimeout => {}
        }
    }
    let head = cq.reader().publish();
    cq.commit(head)
}

impl Operations for Nvme {
    type Device = Arc<Binding>;
    type Disk = ();
    type Queue = QueueData;
    type Sq = SqSet;
    type Cq = Cq;
    type Pdu = Pdu;

    const ID_GENERATION_BITS: u32 = 4;
    const CQ_ENTRY: EntryFormat = Cq::ENTRY;
    const DMA: DmaConfig = DmaConfig {
        max_segments: 5,
        max_integrity_segments: 2,
        small_descriptor_bytes: 1024,
        large_descriptor_bytes: 2048,
    };

    fn poll(hw: &Hw, batch: Option<&Batch>) -> bool {
        !hw.data().ring.is_idle(Cq::ENTRY)
            && hw.try_lock_cq().is_some_and(|cq| process_cq(cq, batch))
    }

    fn complete(done: SucceededRequest<'_, Self>) {
        done.end(None);
    }

    /// Looks for the completion, and disables the drive if there is none.
    fn timeout(hw: &Hw, id: CommandId) {
        handle_interrupt(hw);
        let is_in_flight = hw.lock_cq().and_then(|mut cq| {
            cq.pdu_mut(id)?.timeouts += 1;
            cq.timer(id)
        });
        if is_in_flight.is_some() {
            disable(hw, false);
        }
    }

    fn uring_result(ended: &PassthroughResult<Pdu>) -> (i32, u64) {
        (
            ended.result.map_or_else(Error::to_errno, |()| 0),
            ended.pdu.status.into(),
        )
    }
}

/// Sets the pair of words from this index of a command.
#[derive(Clone, Copy)]
struct Pointer(usize);

impl Pointer {
    fn set(self, pdu: &mut Pdu, address: u64, len: u64) {
        pdu.command[self.0..][..2].copy_from_slice(&[address, len]);
    }

    fn set_list(
        self,
        pdu: &mut Pdu,
        segments: impl Iterator<Item = Segment>,
        descriptor: Option<Descriptor<'_>>,
    ) -> Result<(), Status> {
        let (mut list, mut count) = (descriptor.ok_or(Status::Resource)?, 0);
        for Segment { address, len } in segments {
            assert!(list.put(2 * count, address) && list.put(2 * count + 1, len.into()));
            count += 1;
        }
        self.set(pdu, list.address(), IS_LIST | count as u64);
        Ok(())
    }
}

impl Describe<Nvme> for Pointer {
    fn contiguous(self, pdu: &mut Pdu, segment: Segment) -> bool {
        self.set(pdu, segment.address, segment.len.into());
        true
    }

    fn scattered(
        self,
        pdu: &mut Pdu,
        _layout: BufferLayout,
        segments: impl Segments,
        mut pool: DescriptorPool<'_, Nvme>,
    ) -> Result<(), Status> {
        self.set_list(pdu, segments, pool.alloc(DescriptorSize::Large))
    }
}

fn prepare(request: &mut Request<'_, Nvme>) -> Result<(), Status> {
    request.map(Pointer(DATA_WORD))?;
    if !request.has_metadata() {
        return Ok(());
    }
    request.map_metadata::<2>(|pdu, segments, mut pool| {
        let descriptor = pool.alloc_zeroed(DescriptorSize::Small);
        Pointer(METADATA_WORD).set_list(pdu, segments.iter().copied(), descriptor)
    })
}

fn push(sqs: &mut SqSet, id: CommandId, pdu: &Pdu) {
    sqs.for_class(Medium)
        .push(&zerocopy::transmute!(pdu.command), id.0);
}

impl Submit<Self> for Nvme {
    fn queue_rq<'r>(
        hw: &Dispatch<'r, Self>,
        mut request: Request<'r, Self>,
        _last: bool,
    ) -> Result<(), Request<'r, Self>> {
        match prepare(&mut request).and_then(|()| hw.lock_sq().ok_or(Status::IoError)) {
            Ok(mut sqs) => {
                sqs.start(request, |sqs, id, request| push(sqs, id, request.pdu()));
                sqs.for_class(Medium).commit();
            }
            Err(Status::Resource) => return Err(request),
            Err(status) => {
                request.fail(status);
                Self::commit_rqs(hw);
            }
        }
        Ok(())
    }

    fn queue_rqs<'r>(hw: &Dispatch<'r, Self>, requests: &mut RequestList<'r, Self>) {
        let prepared = requests.accept_while(|request| prepare(request).is_ok());
        if let Some(mut sqs) = hw.lock_sq() {
            for request in std::iter::from_fn(|| requests.pop()).take(prepared) {
                sqs.start(request, |sqs, id, request| push(sqs, id, request.pdu()));
            }
            sqs.for_class(Medium).commit();
        }
    }

    fn commit_rqs(hw: &Dispatch<'_, Self>) {
        if let Some(mut sqs) = hw.lock_sq() {
            sqs.for_class(Medium).commit();
        }
    }
}

impl StartDirect<Self> for Nvme {
    fn may_start(&self, _pdu: &mut Pdu) -> bool {
        true
    }

    fn write(&self, sqs: &mut SqSet, id: CommandId, command: &DirectCommand<Self>) {
        push(sqs, id, command.pdu());
    }

    fn commit(&self, sqs: &mut SqSet) {
        sqs.for_class(Medium).commit();
    }
}

/// A character device that takes only direct commands.
pub(crate) struct Generic(pub(crate) QueueRef<Nvme>);

impl chrdev::File for Generic {
    type Driver = Nvme;

    const CAN_POLL: bool = false;

    fn open(&self) -> Result {
        Ok(())
    }

    fn ioctl(&self, _call: Ioctl) -> Result<u32> {
        Err(ENOTTY)
    }

    fn uring_cmd(&self, uring: &mut UringCmd<'_, Nvme>, _access: Access) -> Result {
        let (pdu, buffer) = (Pdu::default(), (0, uring.payload::<u64>()? as u32));
        match (self.0).submit_direct(uring, pdu, false, buffer, Pointer(DATA_WORD), Nvme) {
            true => Ok(()),
            false => Err(EAGAIN),
        }
    }
}
