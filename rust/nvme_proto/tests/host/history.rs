// SPDX-License-Identifier: GPL-2.0

//! Tests of the history of errors.

use nvme_proto::{
    history::*,
    status::Status, //
};
use proptest::prelude::*;

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_newest_are_kept_with_the_oldest_first(
        items in prop::collection::vec(any::<u32>(), 0..20),
    ) {
        let mut buffer = RingBuffer::<u32, 5>::default();
        items.iter().for_each(|&item| buffer.push(item));
        prop_assert_eq!(Vec::from_iter(buffer.iter()), &items[items.len().saturating_sub(5)..]);
    }
}

#[test]
fn a_failure_names_its_opcode_by_its_queue() {
    let line = |queue| {
        let status = Status::from_raw(0x281).with_do_not_retry();
        ErrorRecord::Failed {
            queue,
            opcode: 2,
            nsid: 1,
            status,
        }
        .to_string()
    };
    let error = "Unrecovered Read Error (sct 0x2 / sc 0x81) DNR";
    assert_eq!(
        line(3),
        format!("Read (opcode 0x2, nsid 0x1) on queue 3: {error}")
    );
    assert_eq!(
        line(0),
        format!("Get Log Page (opcode 0x2, nsid 0x1) on queue 0: {error}")
    );
}
