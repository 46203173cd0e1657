// SPDX-License-Identifier: GPL-2.0

//! Tests of temperatures, thresholds and the hwmon attributes.

use nvme_proto::{
    command::Command,
    temperature::*, //
};
use proptest::prelude::*;

use crate::{
    commands::check,
    drive::{
        data,
        Drive, //
    }, //
};

fn channel(index: usize) -> Channel {
    Channel::new(index).unwrap()
}

fn health(fields: &[(usize, &[u8])]) -> SmartLog {
    SmartLog::parse(data(fields).first_chunk().unwrap())
}

#[test]
fn conversions_round_and_clamp() {
    for (millicelsius, kelvin) in [
        (i64::MIN, 0),
        (-272_651, 0),
        (-272_650, 1),
        (70_349, 343),
        (70_350, 344),
        (65_262_850, 0xffff),
        (1 << 32, 0xffff),
        (i64::MAX, 0xffff),
    ] {
        assert_eq!(
            Kelvin::from_millicelsius(millicelsius),
            Kelvin::from_result(kelvin)
        );
    }
    assert_eq!(Kelvin::from_result(0x0011_0143).millicelsius(), 49_850);
    assert_eq!(Kelvin::from_result(0).millicelsius(), -273_150);
}

#[test]
fn threshold_commands() {
    let get = Command::get_threshold(channel(8), Threshold::Under);
    check(get, &[(0, 0x0a), (10, 4), (11, 0x0018_0000)]);
    let set = Command::set_threshold(channel(1), Threshold::Over, Kelvin::from_result(0x157));
    check(set, &[(0, 0x09), (10, 4), (11, 0x0001_0157)]);
}

#[test]
fn readings_and_labels() {
    let found = health(&[(0, &[2, 0x43, 1]), (200, &[1, 1]), (214, &[8, 1])]);
    assert!(found.alarm && !health(&[(0, &[0xfd])]).alarm);
    for (index, label, kelvin) in [
        (0, c"Composite", 0x143),
        (1, c"Sensor 1", 0x101),
        (8, c"Sensor 8", 0x108),
    ] {
        assert_eq!(channel(index).label(), label);
        assert_eq!(
            found.temperature(channel(index)),
            Kelvin::from_result(kelvin)
        );
    }
    assert_eq!(Channel::new(9), None);
}

#[test]
fn modes() {
    let found = health(&[(202, &[1])]);
    let modes = |limits: [u8; 4], index| {
        let controller = Drive::qemu()
            .with_controller(&[(266, &limits)])
            .controller();
        [
            Attribute::Input,
            Attribute::Label,
            Attribute::Alarm,
            Attribute::Critical,
            Attribute::Threshold(Threshold::Under),
        ]
        .map(|attribute| found.mode(&controller, channel(index), attribute))
    };
    assert_eq!(modes([0, 1, 0, 0], 0), [0o444, 0o444, 0o444, 0, 0o644]);
    assert_eq!(modes([0, 0, 0, 1], 0), [0o444, 0o444, 0o444, 0o444, 0]);
    assert_eq!(modes([1; 4], 1), [0; 5]);
    assert_eq!(modes([0, 0, 0, 1], 2), [0o444, 0o444, 0, 0, 0o644]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_temperature_survives_conversion_to_celsius_and_back(result: u32) {
        let kelvin = Kelvin::from_result(result);
        prop_assert_eq!(Kelvin::from_millicelsius(kelvin.millicelsius().into()), kelvin);
    }
}
