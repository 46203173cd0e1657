// SPDX-License-Identifier: GPL-2.0

//! A drive with NVMe's rings and doorbells, and one command of its own, which fills buffers.

use crate::c::{dma, pci};
use kernel::{new_mutex, prelude::*, sync::Mutex};
use nvme_proto::completion::CompletionDw3;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The byte that the drive fills buffers with.
pub(crate) const DATA: u8 = 0xd5;

/// A command has a pair of words for its data and one for its metadata. Each pair is an address and
/// a length, or else the address of a list of such pairs and their number with this bit set.
pub(crate) const IS_LIST: u64 = 1 << 63;
pub(crate) const DATA_WORD: usize = 2;
pub(crate) const METADATA_WORD: usize = 4;

const SQ_DOORBELL: usize = 0x1000;
const CQ_DOORBELL: usize = 0x1004;

#[derive(Default)]
struct Rings {
    sq: usize,
    cq: usize,
    slots: usize,
    /// How many commands have been fetched, and how many entries posted.
    fetched: usize,
    posted: usize,
}

pub(crate) struct Drive {
    rings: Pin<KBox<Mutex<Rings>>>,
    bound: pci::Bound,
}

/// Reads memory as the drive does.
fn read<T>(address: usize) -> T {
    // SAFETY: The driver has given the drive this address of plain words. If it was wrong to, the
    // tool that runs the test reports that.
    unsafe { dma::translate(address, size_of::<T>()).0.cast::<T>().read() }
}

fn fill([address, len]: [u64; 2]) {
    let (mut address, mut left) = (address as usize, (len & !IS_LIST) as usize);
    if len & IS_LIST != 0 {
        return (0..left).for_each(|index| fill(read(address + index * size_of::<[u64; 2]>())));
    }
    while left != 0 {
        let (first, len) = dma::translate(address, left);
        // SAFETY: The driver has given the drive this buffer. If it was wrong to, the tool that
        // runs the test reports that.
        unsafe { first.write_bytes(DATA, len) };
        (address, left) = (address + len, left - len);
    }
}

impl Drive {
    pub(crate) fn new(bound: pci::Bound) -> Self {
        let rings = KBox::pin_init(new_mutex!(Rings::default()), GFP_KERNEL).unwrap();
        Self { rings, bound }
    }

    fn doorbell(&self, offset: usize) -> &smp::Atomic<u32> {
        self.bound.function().register(offset)
    }

    /// Forgets all commands, and takes a new pair of queues.
    pub(crate) fn reset(&self, sq: u64, cq: u64, slots: usize) {
        *self.rings.lock() = Rings {
            sq: sq as usize,
            cq: cq as usize,
            slots,
            ..Rings::default()
        };
        self.doorbell(SQ_DOORBELL).store(0, Relaxed);
        self.doorbell(CQ_DOORBELL).store(0, Relaxed);
    }

    /// Posts the entry that `make` returns, unless DMA is off or the ring is full.
    fn try_post(&self, make: impl FnOnce(&mut Rings) -> Option<u32>) -> Option<u32> {
        self.bound.function().as_master(|| {
            let mut rings = self.rings.lock();
            let (slot, pass) = (rings.posted % rings.slots, rings.posted / rings.slots);
            if (slot + 1) % rings.slots == self.doorbell(CQ_DOORBELL).load(Acquire) as usize {
                return None;
            }
            let status = make(&mut rings)?;
            let (entry, _) = dma::translate(rings.cq + slot * 16, 16);
            // SAFETY: The entry is in the ring, which the driver only accesses atomically.
            let [result, _, _, last] = unsafe { &*entry.cast::<[smp::Atomic<u32>; 4]>() };
            result.store(rings.posted as u32, Relaxed);
            last.store(
                status | (CompletionDw3::PHASE * (!pass as u32 & 1)),
                Release,
            );
            rings.posted += 1;
            Some(status)
        })?
    }

    /// Posts an entry for no command. Its result is the number of entries before it.
    pub(crate) fn post(&self, status: u32) -> bool {
        self.try_post(|_| Some(status)).is_some()
    }

    /// Executes the next command, if there is one, and returns its id.
    pub(crate) fn execute(&self) -> Option<u32> {
        self.try_post(|rings| {
            let slot = rings.fetched % rings.slots;
            if slot == self.doorbell(SQ_DOORBELL).load(Acquire) as usize {
                return None;
            }
            let command: [u64; 8] = read(rings.sq + slot * 64);
            rings.fetched += 1;
            for word in [DATA_WORD, METADATA_WORD] {
                fill([command[word], command[word + 1]]);
            }
            Some(command[0] as u32 >> 16)
        })
    }
}
