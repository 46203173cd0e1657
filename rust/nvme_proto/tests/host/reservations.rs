// SPDX-License-Identifier: GPL-2.0

//! Tests of reservation commands and reports.

use nvme_proto::{
    reservation::*,
    status::Status, //
};
use proptest::prelude::*;

use crate::{
    commands::{
        check,
        nsid, //
    },
    drive::{
        data,
        random_page, //
    },
};

#[test]
fn changes() {
    let nsid = nsid();
    for (command, opcode, cdw10, keys) in [
        (
            ReservationCommand::register(nsid, 0, 5, false),
            0x0d,
            0xc000_0000,
            &[0u64, 5][..],
        ),
        (
            ReservationCommand::register(nsid, 5, 0, false),
            0x0d,
            0xc000_0001,
            &[5, 0],
        ),
        (
            ReservationCommand::register(nsid, 5, 6, true),
            0x0d,
            0xc000_000a,
            &[5, 6],
        ),
        (
            ReservationCommand::acquire(nsid, 5, 3, false),
            0x11,
            0x300,
            &[5, 0],
        ),
        (
            ReservationCommand::acquire(nsid, 5, 3, true),
            0x11,
            0x308,
            &[5, 0],
        ),
        (
            ReservationCommand::preempt(nsid, 5, 6, 2, false),
            0x11,
            0x201,
            &[5, 6],
        ),
        (
            ReservationCommand::preempt(nsid, 5, 6, 2, true),
            0x11,
            0x202,
            &[5, 6],
        ),
        (ReservationCommand::release(nsid, 5, 1), 0x15, 0x100, &[5]),
        (ReservationCommand::clear(nsid, 5), 0x15, 0x1, &[5]),
        (ReservationCommand::clear(nsid, 0), 0x15, 0x9, &[0]),
    ] {
        check(command.command, &[(0, opcode), (1, 7), (10, cdw10)]);
        assert_eq!(
            command.data(),
            Vec::from_iter(keys.iter().flat_map(|key| key.to_le_bytes()))
        );
    }
}

#[test]
fn reports_in_both_formats() {
    for (format, unit, key_at, eds) in [
        (ReportFormat::Short, 24, 16, 0),
        (ReportFormat::Extended, 64, 8, 1),
    ] {
        let bytes = format.bytes(2);
        assert_eq!(bytes, 3 * unit);
        let dwords = [(0, 0x0e), (1, 7), (10, bytes as u32 / 4 - 1), (11, eds)];
        check(format.report_command(nsid(), bytes), &dwords);

        let page = data(&[
            (0, &[9, 0, 0, 0, 4, 3]),
            (unit + key_at, &[0xaa]),
            (2 * unit + 2, &[1]),
            (2 * unit + key_at, &[0xbb]),
        ]);
        let report = Report {
            data: &page[..bytes],
            format,
        };
        assert_eq!(
            (
                report.generation(),
                report.reservation_type(),
                report.registrant_count()
            ),
            (9, 4, 3)
        );
        let found = report
            .registrants()
            .map(|entry| (entry.key, entry.is_holder));
        assert_eq!(Vec::from_iter(found), [(0xaa, false), (0xbb, true)]);
    }
}

#[test]
fn statuses_map_to_reservation_errors() {
    use ReservationError::*;

    let found =
        [0x4083, 0x001, 0x018, 0x302, 0x006].map(|raw| ReservationError::of(Status::from_raw(raw)));
    assert_eq!(found, [Conflict, Invalid, WrongFormat, Path, Other]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_report_has_the_registrants_that_fit(page in random_page(), len in 0..=4096usize) {
        for (format, unit) in [(ReportFormat::Short, 24), (ReportFormat::Extended, 64)] {
            let report = Report { data: &page[..len], format };
            let room = (len / unit).saturating_sub(1);
            let expected = room.min(report.registrant_count().into());
            prop_assert_eq!(report.registrants().count(), expected);
        }
    }
}
