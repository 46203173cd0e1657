// SPDX-License-Identifier: GPL-2.0

//! Checks that every status leads to the same retries and the same error as in the C driver.

use nvme_proto::status::{
    Disposition::*,
    ErrorKind::*,
    *, //
};

#[test]
fn every_status_has_its_error() {
    let priorities = [
        (NoSpace, &[0x81][..]),
        (Target, &[0x21, 0x80, 0x82]),
        (NotSupported, &[0x01, 0x02, 0x0b, 0x180]),
        (Medium, &[0x182, 0x280, 0x281, 0x285, 0x286, 0x287]),
        (Protection, &[0x181, 0x282, 0x283, 0x284]),
        (ReservationConflict, &[0x83]),
        (Transport, &[0x370]),
        (ZoneActiveResource, &[0x1bd]),
        (ZoneOpenResource, &[0x1be]),
    ];
    for raw in 0..0x8000 {
        let code = raw % 0x800;
        let class = priorities.iter().find(|(_, codes)| codes.contains(&code));
        let expected = (code != 0).then_some(class.map_or(Io, |(kind, _)| *kind));
        assert_eq!(Status::from_raw(raw).error(), expected, "{raw:#x}");
    }
    assert_eq!(Status::HOST_ABORTED.error(), Some(Io));
    assert_eq!(Status::HOST_PATH_ERROR.error(), Some(Transport));
}

#[test]
fn retries() {
    let delays = RetryDelays([1, 20, u16::MAX]);
    for (raw, retries, may_retry, expected) in [
        (0x0000, 0, true, Complete),
        (0x2000, 0, true, Complete),
        (0x4281, 0, true, Complete),
        (0x0281, 0, false, Complete),
        (0x0281, 5, true, Complete),
        (0x0281, 4, true, Retry { delay_ms: 0 }),
        (Status::HOST_ABORTED.raw(), 0, true, Retry { delay_ms: 0 }),
        (0x0821, 0, true, Retry { delay_ms: 100 }),
        (0x3021, 0, true, Retry { delay_ms: 2000 }),
        (
            0x1821,
            0,
            true,
            Retry {
                delay_ms: 6_553_500,
            },
        ),
    ] {
        let found = Status::from_raw(raw).disposition(&delays, retries, 5, may_retry);
        assert_eq!(found, expected, "{raw:#x}");
    }
}

#[test]
fn log_text() {
    let text = |raw| Status::from_raw(raw).to_string();
    assert_eq!(text(0), "Success");
    assert_eq!(
        text(0x4281),
        "Unrecovered Read Error (sct 0x2 / sc 0x81) DNR"
    );
    assert_eq!(text(0x27c0), "Error (sct 0x7 / sc 0xc0) MORE");
}

#[test]
fn only_invalid_namespace_with_dnr_means_no_namespace() {
    for raw in 0..0x8000 {
        // The CRD and M bits make no difference.
        let expected = raw & 0x47ff == 0x400b;
        let found = Status::from_raw(raw).means_no_namespace();
        assert_eq!(found, expected, "{raw:#x}");
    }
}
