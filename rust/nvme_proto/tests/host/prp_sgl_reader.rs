// SPDX-License-Identifier: GPL-2.0

//! A reader of PRPs and SGLs that acts as a controller would, the memory that holds their lists,
//! and the segments that they are built from.
//!
//! It follows the specification's rules and panics where a controller would fail the command. It
//! shares no code with the crate's builders.

use std::{
    cell::RefCell,
    rc::Rc, //
};

use nvme_proto::{
    command::Command,
    data::*, //
};
use zerocopy::IntoBytes;

/// The memory for the lists of one command. The lists are far apart, and each ends on a page
/// boundary.
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) lists: Vec<TestList>,
    /// Allocation fails once there are this many lists.
    pub(crate) limit: Option<usize>,
}

/// One list. A slot is `None` until it has been written.
#[derive(Clone, PartialEq)]
pub(crate) struct TestList {
    address: u64,
    slots: Rc<RefCell<Vec<Option<u64>>>>,
}

impl List for TestList {
    fn address(&self) -> u64 {
        self.address
    }

    fn put(&mut self, slot: usize, word: u64) -> bool {
        let mut slots = self.slots.borrow_mut();
        let Some(slot) = slots.get_mut(slot) else {
            return false;
        };
        assert_eq!(slot.replace(word), None, "slot written twice");
        true
    }
}

impl ListPool for Memory {
    type List = TestList;

    fn alloc(&mut self, size: ListSize) -> Option<TestList> {
        if self.limit == Some(self.lists.len()) {
            return None;
        }
        let bytes = match size {
            ListSize::Small => 256,
            ListSize::Page => 4096,
        };
        let block = TestList {
            address: 0xab00_0000_0000 - self.lists.len() as u64 * 0x10_0000 - bytes,
            slots: Rc::new(RefCell::new(vec![None; bytes as usize / 8])),
        };
        self.lists.push(block.clone());
        Some(block)
    }
}

impl Memory {
    /// Returns the size of each list, in bytes.
    pub(crate) fn sizes(&self) -> Vec<usize> {
        let bytes = |list: &TestList| list.slots.borrow().len() * 8;
        self.lists.iter().map(bytes).collect()
    }

    /// Returns the memory that a command of `len` bytes transfers, with contiguous segments merged.
    pub(crate) fn read(&self, pointer: DataPointer, len: u32) -> Vec<Segment> {
        let command = Command::default().with_data(pointer);
        let bytes = command.as_bytes();
        let qword = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
        merged(&match bytes[1] {
            0x00 => self.prps(qword(24), qword(32), len),
            0x40 => self.sgl(qword(24), qword(32)),
            flags => panic!("unexpected PSDT in {flags:#x}"),
        })
    }

    /// Returns the segments of a command's metadata, of which the controller expects `len` bytes.
    pub(crate) fn metadata(&self, command: &Command, len: u32) -> Vec<Segment> {
        let bytes = command.as_bytes();
        let address = u64::from_le_bytes(bytes[16..24].try_into().unwrap());
        match bytes[1] {
            0x80 => self.sgl(self.load(address), self.load(address + 8)),
            _ => vec![Segment { address, len }],
        }
    }

    fn load(&self, address: u64) -> u64 {
        assert_eq!(address % 8, 0, "list pointer is not qword aligned");
        let word = self.lists.iter().find_map(|list| {
            let slot = address.checked_sub(list.address)? / 8;
            *list.slots.borrow().get(slot as usize)?
        });
        u64::from_le(word.expect("read of memory that was never written"))
    }

    fn prps(&self, prp1: u64, prp2: u64, total: u32) -> Vec<Segment> {
        assert_eq!(prp1 % 4, 0, "PRP1 is not dword aligned");
        let len = total.min(4096 - (prp1 % 4096) as u32);
        let mut found = vec![Segment { address: prp1, len }];
        let mut left = total - len;
        if left == 0 {
            assert_eq!(prp2, 0, "PRP2 is reserved");
        }

        let mut cursor = (left > 4096).then_some(prp2);
        while left > 0 {
            let address = match &mut cursor {
                None => prp2,
                Some(at) => {
                    if *at % 4096 == 4088 && left > 4096 {
                        *at = self.load(*at);
                        assert_eq!(*at % 4096, 0, "chained list has an offset");
                    }
                    *at += 8;
                    self.load(*at - 8)
                }
            };
            assert_eq!(address % 4096, 0, "PRP entry has an offset");
            let len = left.min(4096);
            found.push(Segment { address, len });
            left -= len;
        }
        found
    }

    fn sgl(&self, address: u64, rest: u64) -> Vec<Segment> {
        let data_block = |address: u64, rest: u64| {
            assert_eq!(address % 4, 0, "data block is not dword aligned");
            let len = rest.try_into().expect("not a Data Block descriptor");
            Segment { address, len }
        };
        if rest >> 32 != 0x3000_0000 {
            return vec![data_block(address, rest)];
        }
        let len = rest & 0xffff_ffff;
        assert!(len != 0 && len % 16 == 0, "bad Last Segment length {len}");
        (address..address + len)
            .step_by(16)
            .map(|at| data_block(self.load(at), self.load(at + 8)))
            .collect()
    }
}

/// An iterator over segments whose fast path, `next_of_len`, can be turned off.
pub(crate) struct SliceSegments<'a> {
    pub(crate) left: &'a [Segment],
    /// Whether `next_of_len` always returns `None`.
    pub(crate) no_fast_path: bool,
}

impl Iterator for SliceSegments<'_> {
    type Item = Segment;

    fn next(&mut self) -> Option<Segment> {
        let (first, rest) = self.left.split_first()?;
        self.left = rest;
        Some(*first)
    }
}

impl Segments for SliceSegments<'_> {
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        if self.no_fast_path || self.left.first()?.len != len {
            return None;
        }
        self.next().map(|segment| segment.address)
    }
}

/// Merges contiguous segments, so that two ways of splitting one buffer compare equal.
pub(crate) fn merged(segments: &[Segment]) -> Vec<Segment> {
    let mut runs: Vec<Segment> = Vec::new();
    for &next in segments {
        match runs.last_mut() {
            Some(run) if u128::from(run.address) + u128::from(run.len) == next.address.into() => {
                run.len += next.len;
            }
            _ => runs.push(next),
        }
    }
    runs
}
