// SPDX-License-Identifier: GPL-2.0

//! Tests of the numbers of I/O queues and their interrupt vectors.

use nvme_proto::queue_count::*;
use proptest::prelude::*;

fn wanted_queues([cpus, write_queues, poll_queues]: [u32; 3]) -> WantedQueues {
    WantedQueues {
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
        let layout = wanted_queues(wanted)
            .limit_to(available)
            .unwrap()
            .with_vectors(vectors);
        assert_eq!(
            [layout.default, layout.read, layout.poll],
            expected,
            "{wanted:?}"
        );
    }
    assert_eq!(wanted_queues([4, 0, 0]).limit_to(0), None);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn every_vector_serves_one_queue(
        wanted in [1..12u32, 0..6u32, 0..6u32],
        available in 1..24u16,
        offered in 1..16u32,
    ) {
        let queues = wanted_queues(wanted).limit_to(available).unwrap();
        let vectors = offered.min(queues.max_vectors());
        let layout = queues.with_vectors(vectors);

        let room = wanted.iter().sum::<u32>().min(available.into());
        prop_assert!(layout.default >= 1 && u32::from(layout.queues()) <= room);
        if vectors == queues.max_vectors() {
            prop_assert_eq!(u32::from(layout.queues()), room);
        }

        // The affinity sets that `calc_sets` reports must match the queue counts.
        let sets = IrqSets { default: layout.default.into(), read: layout.read.into() };
        prop_assert_eq!(IrqSets::split(vectors - 1, wanted[1]), sets);

        let mut expected = match vectors {
            1 => vec![Some(0); 2],
            _ => (0..vectors as u16).map(Some).collect(),
        };
        expected.extend(vec![None; layout.poll.into()]);
        let vectors = (0..=layout.queues()).map(|id| layout.vector(id));
        prop_assert_eq!(Vec::from_iter(vectors), expected);
    }
}
