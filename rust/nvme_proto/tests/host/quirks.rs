// SPDX-License-Identifier: GPL-2.0

//! Tests of the quirk tables and the `quirks` parameter.

use std::ffi::CStr;

use nvme_proto::{
    quirks::*,
    regs::Cap, //
};
use proptest::prelude::*;

use crate::drive::Drive;

#[derive(Default)]
struct Board {
    strings: &'static [(DmiField, &'static CStr)],
    wants_power_down: bool,
}

impl Platform for Board {
    fn dmi_matches(&self, field: DmiField, text: &CStr) -> bool {
        self.strings.contains(&(field, text))
    }

    fn wants_power_down(&self) -> bool {
        self.wants_power_down
    }
}

fn of(id: PciId) -> Quirks {
    Quirks::of_device(id, &Board::default())
}

/// Returns the `quirks` sysfs attribute of a QEMU controller when the parameter is `parameter`.
fn qemu_with(parameter: &str) -> String {
    let id = (0x1b36, 0x0010);
    Parameter(parameter.as_bytes())
        .apply(of(id), id)
        .to_string()
}

fn problems(parameter: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    Parameter(parameter).for_each_error(|problem| found.push(problem.to_string()));
    found
}

#[test]
fn by_pci_id() {
    for (vendor, device, names) in [
        (0x1b36, 0x0010, "bogus_nid"),
        (0x8086, 0xf1a6, "ignore_dev_subnqn"),
        (0x8086, 0x0a54, "stripe_size\nignore_dev_subnqn\nbogus_nid"),
        (0x1d97, 0x2263, "disable_write_zeroes"),
        (0x1b36, 0x0a54, "none"),
    ] {
        assert_eq!(of((vendor, device)).to_string(), names);
    }
}

#[test]
fn by_machine() {
    const DELL: (DmiField, &CStr) = (DmiField::SystemVendor, c"Dell Inc.");
    const XPS: (DmiField, &CStr) = (DmiField::ProductName, c"XPS 15 9550");
    const TUXEDO: (DmiField, &CStr) = (DmiField::BoardName, c"PH4PG31");

    for (id, strings, wants_power_down, names) in [
        (
            (0x144d, 0xa802),
            &[DELL, XPS][..],
            false,
            "no_deepest_ps\nbogus_nid",
        ),
        ((0x144d, 0xa802), &[XPS], false, "bogus_nid"),
        ((0x144d, 0xa802), &[DELL], false, "bogus_nid"),
        ((1, 2), &[DELL, XPS], false, "none"),
        (
            (1, 2),
            &[(DmiField::BoardName, c"LXKT-ZXEG-N6")],
            false,
            "no_apst",
        ),
        ((1, 2), &[TUXEDO], true, "simple_suspend"),
        ((0x144d, 0xa80d), &[TUXEDO], true, "force_no_simple_suspend"),
    ] {
        let board = Board {
            strings,
            wants_power_down,
        };
        assert_eq!(Quirks::of_device(id, &board).to_string(), names);
    }
}

#[test]
fn by_firmware() {
    let drive = Drive::qemu().with_controller(&[(0, &[0xa4, 0x14]), (64, b"22301111")]);
    let quirks = drive.with_quirks(Quirks::BOGUS_NID).controller().quirks;
    assert_eq!(quirks, Quirks::SIMPLE_SUSPEND | Quirks::BOGUS_NID);
}

#[test]
fn queue_depths() {
    let (pm1725, macbook, t2) = ((0x144d, 0xa821), (0x106b, 0x2001), (0x106b, 0x2005));
    for (id, mqes, wanted, slots) in [
        (pm1725, 0, 1024, Some(64)),
        (pm1725, 99, 1024, Some(100)),
        (macbook, 99, 1024, Some(2)),
        (t2, 99, 2, Some(34)),
        (t2, 32, 1024, None),
    ] {
        let depth = Cap::from_halves(mqes, 0).io_queue_depth(wanted, of(id));
        assert_eq!(depth.ok().map(|depth| depth.slots()), slots);
    }
}

#[test]
fn by_model() {
    let quirks = |vendor: u16, model: String| {
        let fields = [(0, &vendor.to_le_bytes()[..]), (24, model.as_bytes())];
        Quirks::of_controller(&Drive::qemu().with_controller(&fields).controller())
    };
    let (x5, none) = ("Samsung Portable SSD X5", Quirks::default());
    assert_eq!(
        quirks(0x144d, format!("{x5:40}")),
        Quirks::DELAY_BEFORE_CHK_RDY | Quirks::NO_DEEPEST_PS | Quirks::IGNORE_DEV_SUBNQN
    );
    assert_eq!(quirks(0x144e, format!("{x5:40}")), none);
    assert_eq!(quirks(0x144d, format!("{x5:39}0")), none);
    assert_eq!(quirks(0x144d, format!("{x5:\0<40}")), none);
}

#[test]
fn parameter_sets_and_clears() {
    for (parameter, names) in [
        ("", "bogus_nid"),
        ("1b36:0010:", "bogus_nid"),
        ("1b36:0010:^bogus_nid", "none"),
        ("0x1B36:10:^bogus_nid,", "none"),
        ("1b36:0011:^bogus_nid", "bogus_nid"),
        ("1b36:0010:^bogus_nid,bogus_nid", "none"),
        (
            "1:2:bogus_nid-1b36:10:ignore_dev_subnqn,^bogus_nid",
            "ignore_dev_subnqn",
        ),
        ("1b36:10:-1b36:10:^bogus_nid", "bogus_nid"),
    ] {
        assert_eq!(qemu_with(parameter), names, "{parameter}");
        assert_eq!(problems(parameter.as_bytes()), [""; 0]);
    }
}

#[test]
fn parameter_skips_and_reports_what_is_wrong() {
    let parameter = "1b36:10-11b36:10:-0x:1:-1b36:10:no_apts,^bogus\n,^,^bogus_nid";
    assert_eq!(qemu_with(parameter), "none");
    assert_eq!(
        problems(parameter.as_bytes()),
        [
            r#""1b36:10" is not VID:DID:names"#,
            r#""11b36:10:" is not VID:DID:names"#,
            r#""0x:1:" is not VID:DID:names"#,
            r#"no quirk is called "no_apts""#,
            r#"no quirk is called "bogus\x0a""#,
            r#"no quirk is called """#,
        ]
    );
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn any_parameter_is_safe_to_log(
        parts in prop::collection::vec(
            prop_oneof![
                prop::sample::select(&["1:2:", ":", "-", ",", "^", "0x", "bogus_nid"][..])
                    .prop_map(Vec::from),
                prop::collection::vec(any::<u8>(), 0..4),
            ],
            0..12,
        ),
    ) {
        let parameter = parts.concat();
        Parameter(&parameter).apply(Quirks::default(), (1, 2));
        for line in problems(&parameter) {
            prop_assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        }
    }
}
