// SPDX-License-Identifier: GPL-2.0

//! Tests of the numbers of I/O queues and their interrupt vectors.

use nvme_proto::plan::*;
use proptest::prelude::*;

fn demand([cpus, write_queues, poll_queues]: [u32; 3]) -> Demand {
    Demand {
        cpus,
        write_queues,
        poll_queues,
        quirks: Default::default(),
    }
}

#[test]
fn counts_are_those_of_the_c_driver() {
    // The columns are: CPUs, write queues and poll queues wanted; queues available; vectors
    // allocated; and the default, read and poll queues expected.
    for (wanted, available, vectors, expected) in [
        ([4, 0, 0], 64, 65, [4, 0, 0]),
        ([4, 2, 1], 64, 65, [2, 4, 1]),
        ([4, 0, 0], 2, 65, [2, 0, 0]),
        ([4, 0, 0], 64, 3, [2, 0, 0]),
        ([4, 4, 0], 64, 4, [2, 1, 0]),
        ([4, 2, 2], 64, 2, [1, 0, 2]),
        ([4, 2, 2], 64, 1, [1, 0, 2]),
        ([4, 2, 4], 3, 65, [1, 0, 2]),
        ([4, 2, 4], 1, 65, [1, 0, 0]),
        ([u32::MAX; 3], 65535, u32::MAX, [1, 0, 65534]),
        ([u32::MAX, 0, 0], 65535, u32::MAX, [65535, 0, 0]),
    ] {
        let plan = demand(wanted).fit(available).unwrap().plan(vectors);
        assert_eq!([plan.default, plan.read, plan.poll], expected, "{wanted:?}");
    }
    assert_eq!(demand([4, 0, 0]).fit(0), None);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn every_vector_serves_one_queue(
        wanted in [1..12u32, 0..6u32, 0..6u32],
        available in 1..24u16,
        offered in 1..16u32,
    ) {
        let budget = demand(wanted).fit(available).unwrap();
        let vectors = offered.min(budget.max_vectors());
        let plan = budget.plan(vectors);

        let room = wanted.iter().sum::<u32>().min(available.into());
        prop_assert!(plan.default >= 1 && u32::from(plan.queues()) <= room);
        if vectors == budget.max_vectors() {
            prop_assert_eq!(u32::from(plan.queues()), room);
        }

        // The affinity sets that `calc_sets` reports must match the queue counts.
        let sets = Sets { default: plan.default.into(), read: plan.read.into() };
        prop_assert_eq!(Sets::split(vectors - 1, wanted[1]), sets);

        let mut expected = match vectors {
            1 => vec![Some(0); 2],
            _ => (0..vectors as u16).map(Some).collect(),
        };
        expected.extend(vec![None; plan.poll.into()]);
        prop_assert_eq!(Vec::from_iter((0..=plan.queues()).map(|id| plan.vector(id))), expected);
    }
}
