// SPDX-License-Identifier: GPL-2.0

//! The arithmetic of queues and doorbells, against the specification's formulas.

use std::hint::black_box;

use nvme_proto::{
    completion::CompletionDw3,
    doorbell::*,
    regs::Cap,
    ring::*, //
};

use crate::{
    bound,
    head::CqHead, //
};

/// Two passes reach every state that a head or a tail can have, and the third begins as the first.
#[test]
fn heads_and_tails_pass_through_every_slot_in_order() {
    const MASK: u32 = CompletionDw3::PHASE;

    for slots in (2..=bound(4096, 65534)).chain([65535, 65536]) {
        let depth = QueueDepth::new(slots as u32).unwrap();
        let (mut tail, mut head) = (SqTail::new(depth), CqHead::new(slots).unwrap());
        assert_eq!(depth.slots(), slots);
        assert_eq!([depth.capacity(), head.capacity()], [slots as u32 - 1; 2]);

        for (phase, steps) in [(true, slots), (false, slots), (true, 1)] {
            // All other bits are the opposite of the phase tag, so that a wrong mask shows.
            let new = if phase { 1 << 16 } else { !(1 << 16) };
            for slot in 0..steps {
                black_box((&mut head, &mut tail));
                assert!(usize::from(tail.slot()) == slot && usize::from(head.slot()) == slot);
                assert!(head.phase() == phase && CqHead::unpack(head.pack()) == (slot, phase));
                assert!(head.is_new(new, MASK) && !head.is_new(!new, MASK));
                tail.advance();
                head.advance();
            }
        }
        (0..slots).for_each(|_| head.advance());
        head.rewind();
        assert_eq!((head.slot(), head.phase()), (0, true));
    }
    assert!([0, 1, 65537].map(CqHead::new).iter().all(Option::is_none));
}

#[test]
fn a_doorbell_is_needed_exactly_if_the_event_index_was_passed() {
    fn check(slots: u32, indexes: &[u16]) {
        for &old in indexes {
            let distance = |to: &u16| (u32::from(*to) + slots - u32::from(old)) % slots;
            let distances: Vec<_> = indexes.iter().map(distance).collect();
            for (&new, moved) in indexes.iter().zip(&distances) {
                for (&event, ahead) in indexes.iter().zip(&distances) {
                    let is_right = need_event(event, new, old) == (ahead < moved);
                    assert!(is_right, "{old} to {new} of {slots}, event {event}");
                }
            }
        }
    }
    for slots in (2..=bound(64, 256)).chain(bound(None, Some(1024))) {
        check(slots.into(), &Vec::from_iter(0..slots));
    }
    let edges = (0..64).chain(32736..32800).chain(65472..=65535);
    check(65536, &Vec::from_iter(edges));
}

#[test]
fn a_queue_has_doorbells_exactly_if_they_are_within_the_bar() {
    for dstrd in 0..16 {
        let offset = |doorbell: usize| 0x1000 + doorbell * (4 << dstrd);
        for bar_len in (0..=40).map(|shift| 1 << shift) {
            let doorbells = Doorbells::new(Cap::from_halves(0, dstrd), bar_len);
            for id in 0..=u16::MAX {
                let sq = 2 * usize::from(id);
                let pair = doorbells.ok().and_then(|all| all.pair(id));
                assert_eq!(pair.is_some(), offset(sq + 2) <= bar_len);
                let Some(pair) = pair else { continue };
                for (doorbell, number) in [(pair.submission, sq), (pair.completion, sq + 1)] {
                    assert_eq!(doorbell.offset(), offset(number));
                    assert_eq!(doorbell.shadow_index(), number << dstrd);
                    assert!(doorbell.shadow_index() < doorbells.unwrap().shadow_dwords(id));
                }
            }
        }
    }
}
