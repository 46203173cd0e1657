// SPDX-License-Identifier: GPL-2.0

//! A controller that follows the PRPs or the SGL finds exactly the buffer, and a buffer is refused
//! only if they cannot describe it.

use nvme_proto::{
    command::Command,
    data::{
        BuildError::*,
        *, //
    },
};

use crate::{
    bound,
    prp_sgl_reader::{
        merged,
        Memory,
        SliceSegments, //
    },
};

const PAGE: u32 = 4096;

fn total(buffer: &[Segment]) -> u32 {
    buffer.iter().map(|segment| segment.len).sum()
}

/// Returns `len` bytes that start `offset` into a page, with no two pages next to each other.
fn scattered(offset: u32, len: u32) -> Vec<Segment> {
    let part = |page: u32| {
        let start = offset.max(page * PAGE);
        Segment {
            address: 0x7_0000_0000 + u64::from(page * PAGE + start),
            len: (offset + len).min((page + 1) * PAGE) - start,
        }
    };
    (0..(offset + len).div_ceil(PAGE)).map(part).collect()
}

/// Checks the PRPs of a buffer, with and without the fast path, for a transfer of `len` bytes.
fn check_prps(buffer: &[Segment], len: u32) {
    let runs = merged(buffer);
    let has_gap = runs.windows(2).any(|pair| {
        (pair[0].address.wrapping_add(pair[0].len.into()) | pair[1].address) % 4096 != 0
    });
    let is_valid = buffer[0].address % 4 == 0 && !has_gap && len == total(buffer);
    for no_fast_path in [false, true] {
        let mut memory = Memory::default();
        let segments = SliceSegments {
            left: buffer,
            no_fast_path,
        };
        let found = prp::build(len, segments, &mut memory).map(|data| memory.read(data, len));
        let expected = is_valid.then_some(&runs);
        assert_eq!(found.as_ref().ok(), expected, "{len} bytes in {buffer:x?}");
        assert!(memory.lists.len() <= prp::lists_for(len.div_ceil(512)));
    }
}

/// Checks the SGL of a buffer for a transfer of `len` bytes.
fn check_sgl(buffer: &[Segment], len: u32) {
    let runs = merged(buffer);
    let is_valid = runs.iter().all(|run| run.address % 4 == 0) && len == total(buffer);
    let mut memory = Memory::default();
    let found = sgl::build(len, runs.len() as u16, buffer.iter().copied(), &mut memory)
        .map(|data| memory.read(data, len));
    let expected = is_valid.then_some(&runs);
    assert_eq!(found.as_ref().ok(), expected, "{len} bytes in {buffer:x?}");
}

#[test]
fn one_segment_at_every_offset_and_of_every_length() {
    let memory = Memory::default();
    for offset in 0..PAGE {
        for len in (1..=3 * PAGE).step_by(bound(61, 1)) {
            let segment = Segment {
                address: 0x9_0000_0000 + u64::from(offset),
                len,
            };
            let read = |data: Option<DataPointer>| data.map(|data| memory.read(data, len));
            let whole = (offset % 4 == 0).then(|| vec![segment]);
            assert_eq!(read(sgl::single(segment)), whole);
            let expected = whole.filter(|_| offset + len <= 2 * PAGE);
            assert_eq!(read(prp::single(segment)), expected);
            check_prps(&[segment], len);
        }
    }
}

#[test]
fn every_short_sequence_of_segments() {
    fn extend(buffer: &mut Vec<Segment>, choices: &[Segment], more: u32) {
        for &segment in choices {
            buffer.push(segment);
            let len = total(buffer);
            for claimed in [len - 1, len, len + 1] {
                check_prps(buffer, claimed);
                check_sgl(buffer, claimed);
            }
            if more > 1 {
                extend(buffer, choices, more - 1);
            }
            buffer.pop();
        }
    }

    let in_page = |page| [0, 2, 4, PAGE - 4].map(|offset| page * PAGE + offset);
    let edges: Vec<u32> = (0..3).flat_map(in_page).chain([3 * PAGE]).collect();
    // The first three pages of the address space, and the last three.
    for (base, most) in [(0, bound(3, 4)), (u64::from(3 * PAGE).wrapping_neg(), 3)] {
        let starting_at = |&start: &u32| {
            let ends = edges.iter().filter(move |&&end| end > start);
            ends.map(move |end| Segment {
                address: base + u64::from(start),
                len: end - start,
            })
        };
        let choices: Vec<_> = edges.iter().flat_map(starting_at).collect();
        extend(&mut Vec::new(), &choices, most);
    }
}

#[test]
fn prp_lists_of_every_length() {
    for pages in 1..=bound(600, MAX_TRANSFER / PAGE) {
        for offset in [0, 4, PAGE - 4] {
            for len in [pages * PAGE - 4, pages * PAGE] {
                let address = 0x1_0000_0000 + u64::from(offset);
                check_prps(&[Segment { address, len }], len);
                let buffer = scattered(offset, len);
                for claimed in [len.saturating_sub(PAGE), len, len + PAGE] {
                    check_prps(&buffer, claimed);
                }
            }
        }
    }
}

#[test]
fn sgls_of_every_length() {
    for count in 1..=257 {
        let buffer = scattered(0, count * PAGE);
        for max_segments in 0..=257 {
            let mut memory = Memory::default();
            let len = total(&buffer);
            let found = sgl::build(len, max_segments, buffer.iter().copied(), &mut memory)
                .map(|data| memory.read(data, len));
            let room = if max_segments <= 16 { 16 } else { 256 };
            let expected = (count <= room).then_some(&buffer).ok_or(&ListFull);
            assert_eq!(found.as_ref(), expected, "at most {max_segments}");
        }
    }
}

#[test]
fn metadata_sgls_of_every_length() {
    for count in 1..=16 {
        let buffer = scattered(0, count * PAGE);
        for wants_length in [false, true] {
            let mut memory = Memory::default();
            let found = MetadataPointer::build(&buffer, wants_length, &mut memory).map(|pointer| {
                let mut command = Command::default().with_data(sgl::single(buffer[0]).unwrap());
                assert!(command.set_metadata(pointer));
                memory.metadata(&command, total(&buffer))
            });
            let expected = (count <= 15).then_some(&buffer).ok_or(&ListFull);
            assert_eq!(found.as_ref(), expected);
            let needs_sgl = count > 1 || wants_length;
            assert_eq!(memory.sizes() == [256], found.is_ok() && needs_sgl);
        }
    }
}
