// SPDX-License-Identifier: GPL-2.0

//! The quirk tables and the `quirks` parameter.

use nvme_proto::quirks::*;
use proptest::prelude::*;

use crate::drive::Drive;

/// Returns the attribute of a QEMU controller under `parameter`.
fn qemu_with(parameter: &str) -> String {
    let quirks = Quirks::of_device(0x1b36, 0x0010);
    Parameter(parameter.as_bytes())
        .apply(quirks, 0x1b36, 0x0010)
        .to_string()
}

fn problems(parameter: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    Parameter(parameter).problems(|problem| found.push(problem.to_string()));
    found
}

#[test]
fn by_pci_id() {
    for (vendor, device, names) in [
        (0x1b36, 0x0010, "bogus_nid"),
        (0x8086, 0xf1a6, "ignore_dev_subnqn"),
        (0x8086, 0x0a54, "ignore_dev_subnqn\nbogus_nid"),
        (0x1d97, 0x2263, "none"),
        (0x1b36, 0x0a54, "none"),
    ] {
        assert_eq!(Quirks::of_device(vendor, device).to_string(), names);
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
        Quirks::IGNORE_DEV_SUBNQN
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
    let parameter = "1b36:10-11b36:10:-0x:1:-1b36:10:no_apst,^bogus\n,^,^bogus_nid";
    assert_eq!(qemu_with(parameter), "none");
    assert_eq!(
        problems(parameter.as_bytes()),
        [
            r#""1b36:10" is not VID:DID:names"#,
            r#""11b36:10:" is not VID:DID:names"#,
            r#""0x:1:" is not VID:DID:names"#,
            r#"quirk "no_apst" is known but not supported"#,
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
        Parameter(&parameter).apply(Quirks::default(), 1, 2);
        for line in problems(&parameter) {
            prop_assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        }
    }
}
