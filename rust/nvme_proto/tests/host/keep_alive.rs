// SPDX-License-Identifier: GPL-2.0

//! Tests of the Keep Alive Timer's commands and of the interval between Keep Alive commands.

use nvme_proto::{
    command::Command,
    keep_alive::KeepAliveTimeout, //
};
use proptest::prelude::*;

use crate::drive::Drive;

#[test]
fn kas_reports_whether_there_is_a_timer() {
    let has_timer = |drive: Drive| drive.controller().has_keep_alive;
    assert!(!has_timer(Drive::qemu()));
    assert!(has_timer(Drive::qemu().with_controller(&[(320, &[1])])));
    assert!(has_timer(Drive::qemu().with_controller(&[(321, &[1])])));
}

#[test]
fn the_commands_leave_the_save_bit_clear() {
    let parts = |command: Command| (command.opcode(), command.cdw10_to_15());
    let feature = [0x0f, 0, 0, 0, 0, 0];
    assert_eq!(parts(Command::get_keep_alive_timer()), (0x0a, feature));
    assert_eq!(parts(Command::stop_keep_alive_timer()), (0x09, feature));
    assert_eq!(parts(Command::keep_alive()), (0x18, [0; 6]));
    assert_eq!(KeepAliveTimeout::from_result(0), None);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_interval_is_at_most_half_the_timeout_and_at_least_50_ms(
        ms in prop_oneof![1..300u32, 1u32..],
    ) {
        let timeout = KeepAliveTimeout::from_result(ms).unwrap();
        prop_assert!((50..=ms.max(100) / 2).contains(&timeout.period_ms()));
        let shown = 1000 * u64::from(timeout.seconds());
        prop_assert!((shown - 999..=shown).contains(&u64::from(ms)));
    }
}
