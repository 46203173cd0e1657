// SPDX-License-Identifier: GPL-2.0

//! Checks the queue head and tail against counters that never wrap.

use nvme_proto::{
    completion::*,
    doorbell::need_event,
    ring::*, //
};
use proptest::{
    collection::vec,
    prelude::*, //
};
use zerocopy::FromBytes;

/// Sends bursts of commands through a queue pair to a controller that completes them at once.
fn exchange(slots: usize, bursts: &[usize]) {
    let depth = QueueDepth::new(slots as u32).unwrap();
    let (mut tail, mut head) = (SqTail::new(depth), CqHead::new(depth));
    let mut ring = vec![0u32; slots];
    let (mut sent, mut seen) = (0, 0);

    for &burst in bursts {
        for _ in 0..burst.min(depth.capacity() as usize) {
            assert_eq!(usize::from(tail.slot()), sent % slots);
            tail.advance();
            let phase = u32::from(sent / slots % 2 == 0);
            ring[sent % slots] = ((phase << 16) | u32::from(sent as u16)).to_le();
            sent += 1;
        }
        loop {
            let dw3 = CompletionDw3::from_le(ring[usize::from(head.slot())]);
            assert_eq!(head.is_new(dw3), seen < sent);
            assert_eq!(CqHead::packed_slot(head.pack()), seen % slots);
            assert_eq!(CqHead::is_new_at(head.pack(), dw3), seen < sent);
            if seen == sent {
                break;
            }
            assert_eq!(dw3.id(), seen as u16);
            head.advance();
            seen += 1;
        }
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn every_completion_is_seen_once(slots in 2..70usize, bursts in vec(0..70usize, 1..20)) {
        exchange(slots, &bursts);
    }

    #[test]
    fn an_event_is_needed_when_its_index_is_passed(
        old in prop_oneof![0..20u16, 65520..=65535u16],
        steps in 0..20u16,
        distance in -3..23i16,
    ) {
        let event = old.wrapping_add_signed(distance);
        let passed = (0..steps).any(|step| old.wrapping_add(step) == event);
        prop_assert_eq!(need_event(event, old.wrapping_add(steps), old), passed);
    }
}

#[test]
fn the_deepest_rings_wrap() {
    exchange(65535, &[65535; 3]);
    exchange(65536, &[65535; 3]);
    assert_eq!([0, 1, 65537, 65538].map(QueueDepth::new), [None; 4]);
    assert_eq!((QueueDepth::ADMIN.slots(), ADMIN_TAGS), (32, 30));
}

#[test]
fn completion_layout() {
    let bytes = [1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 4, 0, 0x34, 0x12, 0x05, 0x80];
    let entry = Completion::read_from_bytes(&bytes).unwrap();
    assert_eq!(u64::from_le(entry.result), 0x2_0000_0001);
    assert_eq!([entry.sq_head, entry.sq_id].map(u16::from_le), [3, 4]);

    let dw3 = CompletionDw3::from_le(entry.dw3);
    assert_eq!((dw3.id(), dw3.status().raw()), (0x1234, 0x4002));
}
