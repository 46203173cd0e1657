// SPDX-License-Identifier: GPL-2.0

//! Checks that a controller which follows the PRPs or the SGL finds exactly the original buffer.

use nvme_proto::data::{
    BuildError::*,
    *, //
};
use proptest::{
    collection::vec,
    prelude::*, //
};

use crate::prp_sgl_reader::{
    merged,
    Memory,
    SliceSegments, //
};

type BuildResult = Result<DataPointer, BuildError>;

fn seg(address: u64, len: u32) -> Segment {
    Segment { address, len }
}

fn total(buffer: &[Segment]) -> u32 {
    buffer.iter().map(|segment| segment.len).sum()
}

/// Builds PRPs for a transfer of `claimed` bytes, which need not match the segments. It checks that
/// the result is the same with and without the fast path.
fn by_prp_with_len(claimed: u32, left: &[Segment], memory: &mut Memory) -> BuildResult {
    let mut other = Memory {
        limit: memory.limit,
        ..Memory::default()
    };
    let slow = prp::build(
        claimed,
        SliceSegments {
            left,
            no_fast_path: true,
        },
        &mut other,
    );
    let fast = prp::build(
        claimed,
        SliceSegments {
            left,
            no_fast_path: false,
        },
        memory,
    );
    assert_eq!(slow.ok(), fast.ok());
    assert!(fast.is_err() || other.lists == memory.lists);
    fast
}

fn by_prp(buffer: &[Segment], memory: &mut Memory) -> BuildResult {
    by_prp_with_len(total(buffer), buffer, memory)
}

fn by_sgl(buffer: &[Segment], memory: &mut Memory) -> BuildResult {
    let hint = merged(buffer).len() as u16;
    sgl::build(total(buffer), hint, buffer.iter().copied(), memory)
}

/// Builds a pointer for `buffer`, reads it back, and returns the sizes of the lists that it needed.
fn round_trip(build: fn(&[Segment], &mut Memory) -> BuildResult, buffer: &[Segment]) -> Vec<usize> {
    let mut memory = Memory::default();
    let pointer = build(buffer, &mut memory).unwrap();
    assert_eq!(memory.read(pointer, total(buffer)), merged(buffer));
    memory.sizes()
}

/// Returns `len` bytes that start `offset` into a page, with no two pages next to each other.
fn scattered(mut offset: u32, mut len: u32) -> Vec<Segment> {
    let mut buffer = Vec::new();
    while len > 0 {
        let page = 0x7_0000_0000 - 0x3000 * buffer.len() as u64;
        let part = len.min(4096 - offset);
        buffer.push(seg(page + u64::from(offset), part));
        (offset, len) = (0, len - part);
    }
    buffer
}

/// Generates buffers that PRPs can describe: runs of pages, some split into contiguous segments.
fn gapless() -> impl Strategy<Value = Vec<Segment>> {
    let pages = prop_oneof![6 => 1..3u32, 1 => 1..300u32];
    let runs = vec((0..1u64 << 40, pages, any::<Option<u32>>()), 1..8);
    (runs, 0..512u32, 0..512u32).prop_map(|(runs, head, tail)| {
        let mut buffer = Vec::new();
        for (i, &(page, pages, cut)) in runs.iter().enumerate() {
            let start = if i == 0 { head * 8 } else { 0 };
            let end = pages * 4096 - if i == runs.len() - 1 { tail * 8 } else { 0 };
            let len = end.saturating_sub(start).max(4);
            let address = page * 4096 + u64::from(start);
            match cut.map_or(0, |cut| cut % len) {
                0 => buffer.push(seg(address, len)),
                cut => buffer.extend([seg(address, cut), seg(address + u64::from(cut), len - cut)]),
            }
        }
        buffer
    })
}

/// Generates dword-aligned buffers, with many contiguous segments and many page boundaries.
fn dword_aligned(most: usize) -> impl Strategy<Value = Vec<Segment>> {
    let dwords = || prop_oneof![1..3000u32, (1..4u32).prop_map(|pages| pages * 1024)];
    vec((any::<Option<u16>>(), dwords(), dwords()), 1..=most).prop_map(|parts| {
        let mut end = 0x1000;
        let place = |(page, offset, len): (Option<u16>, u32, u32)| {
            let address = page.map_or(end, |page| u64::from(page) * 4096 + u64::from(offset) * 4);
            end = address + u64::from(len) * 4;
            seg(address, len * 4)
        };
        parts.into_iter().map(place).collect()
    })
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn prps_cover_exactly_the_buffer(buffer in gapless()) {
        let pages = (buffer[0].address % 4096 + u64::from(total(&buffer))).div_ceil(4096);
        prop_assert_eq!(round_trip(by_prp, &buffer).is_empty(), pages <= 2);
    }

    #[test]
    fn prps_refuse_exactly_the_buffers_with_gaps(buffer in dword_aligned(4)) {
        let has_gap = merged(&buffer).windows(2).any(|pair| {
            (pair[0].address + u64::from(pair[0].len)) % 4096 != 0 || pair[1].address % 4096 != 0
        });
        if has_gap {
            prop_assert_eq!(by_prp(&buffer, &mut Memory::default()), Err(Gap));
        } else {
            round_trip(by_prp, &buffer);
        }
    }

    #[test]
    fn sgls_cover_exactly_the_buffer(
        buffer in prop_oneof![dword_aligned(3), dword_aligned(40), dword_aligned(256)],
    ) {
        let lists = match merged(&buffer).len() {
            1 => vec![],
            2..=16 => vec![256],
            _ => vec![4096],
        };
        prop_assert_eq!(round_trip(by_sgl, &buffer), lists);
    }

    #[test]
    fn a_wrong_total_is_refused(buffer in gapless(), error in -9000..9000i32) {
        let claimed = total(&buffer).saturating_add_signed(error);
        prop_assume!(claimed != total(&buffer));
        let expected = Err(if error > 0 { TooShort } else { TooLong });
        prop_assert_eq!(by_prp_with_len(claimed, &buffer, &mut Memory::default()), expected);
        let built = sgl::build(claimed, 16, buffer.iter().copied(), &mut Memory::default());
        prop_assert_eq!(built, expected);
    }

    #[test]
    fn the_threshold_is_on_the_average_rounded_up(
        segments in 1..300u16,
        threshold in 1..70_000u32,
        error in -2..3i32,
    ) {
        let len = ((threshold - 1) * u32::from(segments)).saturating_add_signed(error);
        prop_assert_eq!(
            SglPolicy::new(true, threshold).wants_sgl(len, segments, false),
            len.div_ceil(segments.into()) >= threshold
        );
    }
}

#[test]
fn prp_lists_are_chained_only_when_they_overflow() {
    let around = |pages: u32| pages - 2..=pages + 2;
    for pages in [3, 33, 513, 1024, 1535, 2046].into_iter().flat_map(around) {
        for offset in [0, 4, 512, 4092] {
            let len = pages * 4096;
            let lists = match pages + u32::from(offset != 0) {
                ..=2 => vec![],
                3..=33 => vec![256],
                34..=513 => vec![4096],
                514..=1024 => vec![4096; 2],
                1025..=1535 => vec![4096; 3],
                1536..=2046 => vec![4096; 4],
                _ => vec![4096; 5],
            };
            let whole = [seg(0x1_0000_0000 + u64::from(offset), len)];
            assert_eq!(round_trip(by_prp, &whole), lists, "{pages} + {offset}");
            assert_eq!(round_trip(by_prp, &scattered(offset, len)), lists);
        }
    }
}

#[test]
fn each_allocation_of_the_longest_transfer_can_fail() {
    assert_eq!(
        (MAX_TRANSFER, prp::lists_for(MAX_TRANSFER / 512)),
        (8 << 20, 5)
    );
    let limited = |limit| Memory {
        limit: Some(limit),
        ..Memory::default()
    };
    let buffer = scattered(512, MAX_TRANSFER);
    for limit in 0..5 {
        assert_eq!(by_prp(&buffer, &mut limited(limit)), Err(NoMemory));
    }
    assert!(by_prp(&buffer, &mut limited(5)).is_ok());
    assert_eq!(by_sgl(&buffer[..2], &mut limited(0)), Err(NoMemory));
}

#[test]
fn an_sgl_stays_within_its_list() {
    let pages = |count: u32| scattered(0, count * 4096);
    assert_eq!(round_trip(by_sgl, &pages(16)), [256]);
    assert_eq!(round_trip(by_sgl, &pages(17)), [4096]);
    assert_eq!(round_trip(by_sgl, &pages(256)), [4096]);
    assert_eq!(by_sgl(&pages(257), &mut Memory::default()), Err(ListFull));

    let understated = sgl::build(17 * 4096, 16, pages(17).into_iter(), &mut Memory::default());
    assert_eq!(understated, Err(ListFull));
}

#[test]
fn a_buffer_may_end_at_the_top_of_the_address_space() {
    let buffer = [seg(u64::MAX - 0x2fff, 0x3000), seg(0, 0x1000)];
    assert_eq!(round_trip(by_prp, &buffer), [256]);
    assert_eq!(round_trip(by_sgl, &buffer), [256]);
}

#[test]
fn an_empty_or_misaligned_segment_is_refused() {
    for build in [by_prp, by_sgl] {
        let error = |buffer: &[Segment]| build(buffer, &mut Memory::default()).err();
        assert_eq!(error(&[]), Some(TooShort));
        assert_eq!(error(&[seg(0x1000, 0), seg(0x5000, 512)]), Some(TooShort));
        assert_eq!(error(&[seg(0x1002, 512)]), Some(Misaligned));
    }
    let buffer = [seg(0x1000, 512), seg(0x5001, 512)];
    assert_eq!(by_sgl(&buffer, &mut Memory::default()), Err(Misaligned));
}

#[test]
fn one_segment_needs_no_list() {
    let with_sgls = SglPolicy::new(true, 32768);
    for offset in [0, 4, 2048, 4092] {
        for end in [4096, 4100, 8192, 8196, 1 << 20] {
            let segment = seg(0x9_0000_0000 + u64::from(offset), end - offset);
            let (prp, sgl) = (prp::single(segment), sgl::single(segment));
            assert_eq!((prp.is_some(), sgl.is_some()), (end <= 8192, true));
            for pointer in prp.into_iter().chain(sgl) {
                assert_eq!(Memory::default().read(pointer, segment.len), [segment]);
            }

            assert_eq!(with_sgls.single(segment, false), prp.or(sgl));
            assert_eq!(with_sgls.single(segment, true), sgl);
            assert_eq!(SglPolicy::new(false, 0).single(segment, true), prp);
        }
    }
    assert_eq!(with_sgls.single(seg(0x1002, 512), false), None);
}

#[test]
fn sgls_are_forced_only_where_they_exist() {
    assert!(SglPolicy::new(true, 0).wants_sgl(512, 2, true));
    assert!(!SglPolicy::new(true, 0).wants_sgl(u32::MAX, 1, false));
    assert!(!SglPolicy::new(false, 1).wants_sgl(1 << 20, 1, true));
}

#[test]
fn lists_for_matches_the_worst_case_buffer() {
    assert_eq!(prp::lists_for(0), 1);
    // Test both sides of each length at which another list is needed.
    for pages in [0, 1, 512, 1023, 1534, 2045] {
        for sectors in [pages * 8, pages * 8 + 1, pages * 8 + 8] {
            let mut memory = Memory::default();
            by_prp(&scattered(4092, sectors.max(1) * 512), &mut memory).unwrap();
            let taken = memory.lists.len().max(1);
            assert_eq!(prp::lists_for(sectors), taken, "{sectors} sectors");
        }
    }
}
