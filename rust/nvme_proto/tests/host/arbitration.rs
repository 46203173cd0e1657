// SPDX-License-Identifier: GPL-2.0

//! Tests of the number, the identifiers and the arbitration weights of submission queues.

use std::num::NonZeroU16;

use nvme_proto::{
    arbitration::*,
    command::Command,
    regs::*, //
};
use proptest::prelude::*;

use crate::{
    commands::check,
    drive::Drive, //
};

#[test]
fn number_of_queues() {
    let eight = NonZeroU16::new(8).unwrap();
    let request = |cdw11| [(0, 0x09), (10, 0x07), (11, cdw11)];
    check(
        SqsPerCq::One.set_number_of_queues(eight),
        &request(0x7_0007),
    );
    check(
        SqsPerCq::OnePerPriority.set_number_of_queues(eight),
        &request(0x7_0017),
    );
    check(
        SqsPerCq::OnePerPriority.set_number_of_queues(NonZeroU16::MAX),
        &request(0xfffe_fffe),
    );

    let results = [0, 0x2_0005, 0x5_0002, 0x3f_003f, u32::MAX];
    assert_eq!(
        results.map(|result| SqsPerCq::One.granted(eight, result)),
        [1, 3, 3, 8, 8]
    );
    assert_eq!(
        results.map(|result| SqsPerCq::OnePerPriority.granted(eight, result)),
        [0, 2, 1, 8, 8]
    );
}

#[test]
fn weights_are_zeros_based_and_the_burst_has_a_limit() {
    let weights = ArbitrationWeights {
        high: 256,
        medium: 4,
        low: 1,
    };
    for (rab, burst) in [(0, 0), (3, 3), (7, 6), (255, 6)] {
        let controller = Drive::qemu().with_controller(&[(72, &[rab])]).controller();
        let dwords = [(0, 0x09), (10, 0x01), (11, 0xff03_0000 | burst)];
        check(Command::set_arbitration(&controller, weights), &dwords);
    }
}

#[test]
fn round_robin_is_weighted_only_where_it_is_offered() {
    let ams = |cap_low| {
        let cap = Cap::from_halves(cap_low, 0x20);
        (Cc::new(cap).unwrap().with_weighted_round_robin(cap).raw() >> 11) & 7
    };
    assert_eq!([0, 1 << 17, 1 << 18].map(ams), [0, 1, 0]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_queues_that_were_granted_are_each_used_once(
        sqs_per_cq in prop_oneof![Just(SqsPerCq::One), Just(SqsPerCq::OnePerPriority)],
        granted in prop_oneof![0..100u16, Just(u16::MAX)],
    ) {
        let cq_count = sqs_per_cq.completion_queues(granted);
        let numbering = SqNumbering { sqs_per_cq, cq_count };
        prop_assert!(numbering.sqs(cq_count).eq(1..=sqs_per_cq.submission_queues(cq_count)));
        prop_assert!(sqs_per_cq.submission_queues(cq_count) <= granted);
        prop_assert_eq!(numbering.sq(cq_count, SqPriority::Medium), cq_count);
    }
}
