// SPDX-License-Identifier: GPL-2.0

//! Tests of asynchronous events and of the Firmware Slot Information log.

use nvme_proto::{
    command::*,
    event::*,
    status::Status, //
};

use crate::{
    commands::check,
    drive::Drive, //
};

fn event(result: u32) -> AsyncEvent {
    AsyncEvent::from_completion(Status::SUCCESS, result).unwrap()
}

#[test]
fn commands() {
    check(
        Command::async_event_request().with_id(nvme_proto::event::REQUEST_ID),
        &[(0, 0x001e_000c)],
    );

    let enable = |oaes: u32| {
        let drive = Drive::qemu().with_controller(&[(92, &oaes.to_le_bytes())]);
        Command::set_async_event_config(&drive.controller())
    };
    check(
        enable(!0).unwrap(),
        &[(0, 9), (10, 0x0b), (11, 0x8000_0b00)],
    );
    check(enable(0x1100).unwrap(), &[(0, 9), (10, 0x0b), (11, 0x100)]);
    assert_eq!(enable(0x7fff_f4ff), None);
}

#[test]
fn events_for_the_driver() {
    for (result, expected) in [
        (0x04_0002, AsyncEvent::Rescan),
        (0x03_0102, AsyncEvent::FirmwareActivation),
        (0x01_0300, AsyncEvent::Reset),
        (0x0c_0302, AsyncEvent::AnaChange),
        (0x0b_0402, AsyncEvent::UnknownNotice(0x0b_0402)),
        (0x00_0003, AsyncEvent::Ignore),
        (0x00_0000, AsyncEvent::Ignore),
    ] {
        assert_eq!(event(result), expected);
    }
    assert_eq!(
        AsyncEvent::from_completion(Status::from_raw(0x105), 0x04_0002),
        None
    );
}

#[test]
fn events_for_user_space() {
    for (result, variable) in [
        (0x0002_0101, "NVME_AEN=0x020101"),
        (0x0001_0000, "NVME_AEN=0x010000"),
        (0x0070_f002, "NVME_AEN=0x70f002"),
        (0x0000_0006, "NVME_AEN=0x000006"),
        (0xffff_ffff, "NVME_AEN=0xffffffff"),
    ] {
        let AsyncEvent::Report(uevent) = event(result) else {
            panic!("{result:#x} is not reported");
        };
        assert_eq!(uevent.to_string(), variable);
    }
}

#[test]
fn the_running_revision_is_that_of_the_active_slot() {
    let revision = |afi| {
        let page = crate::drive::data(&[(0, &[afi]), (8, b"one     two     "), (56, b"seven   ")]);
        nvme_proto::firmware::running_revision(&page[..512]).map(|text| text.to_string())
    };
    let found = [0x01, 0x22, 0x07, 0x21, 0x00].map(revision);
    let expected = [Some("one"), Some("two"), Some("seven"), None, None];
    assert_eq!(found.each_ref().map(Option::as_deref), expected);
}
