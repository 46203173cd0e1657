// SPDX-License-Identifier: GPL-2.0

//! Checks the tail of a submission queue, event indices and completion entries.

use nvme_proto::{
    completion::*,
    doorbell::need_event,
    ring::*, //
};
use proptest::prelude::*;

/// Fills `commands` slots of a submission queue.
fn submit(slots: usize, commands: usize) {
    let mut tail = SqTail::new(QueueDepth::new(slots as u32).unwrap());
    for sent in 0..commands {
        assert_eq!(usize::from(tail.slot()), sent % slots);
        tail.advance();
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_tail_visits_each_slot_in_turn(slots in 2..70usize) {
        submit(slots, 3 * slots);
    }

    #[test]
    fn the_error_mask_agrees_with_the_status(dword in any::<u32>(), is_cleared in any::<bool>()) {
        let dword = if is_cleared { dword & !CompletionDw3::ERROR } else { dword };
        let status = CompletionDw3::from_raw(dword).status();
        prop_assert_eq!(status.is_success(), dword & CompletionDw3::ERROR == 0);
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
    submit(65535, 200_000);
    submit(65536, 200_000);
    assert_eq!([0, 1, 65537, 65538].map(QueueDepth::new), [None; 4]);
    assert_eq!((QueueDepth::ADMIN.slots(), ADMIN_TAGS), (32, 30));
}

#[test]
fn completion_layout() {
    let dw3 = CompletionDw3::from_raw(0x8005_1234);
    assert_eq!((dw3.id(), dw3.status().raw()), (0x1234, 0x4002));
}
