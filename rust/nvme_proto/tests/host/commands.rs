// SPDX-License-Identifier: GPL-2.0

//! Checks each command against the dwords that the specification gives for it.

use nvme_proto::{
    arbitration::SqPriority,
    block::*,
    command::*,
    data::*,
    identify::Identify,
    ring::QueueDepth, //
};
use zerocopy::IntoBytes;

use crate::drive::Drive;

/// Checks all 16 dwords against `(index, value)` pairs. Those that are not listed must be zero.
#[track_caller]
pub(crate) fn check(command: Command, dwords: &[(usize, u32)]) {
    let mut expected = [0; 16];
    for &(index, dword) in dwords {
        expected[index] = dword;
    }
    let dword = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
    assert_eq!(
        Vec::from_iter(command.as_bytes().chunks(4).map(dword)),
        expected
    );
}

pub(crate) fn nsid() -> Nsid {
    Nsid::new(7).unwrap()
}

#[test]
fn reads_and_writes() {
    let range = LbaRange::new(0x11_2233_4455, 8).unwrap();
    for (fua, limited_retry, access, cdw12, cdw13) in [
        (false, false, AccessHint::Unknown, 0x0000_0007, 0),
        (
            true,
            false,
            AccessHint::FrequentLowLatency,
            0x4000_0007,
            0x35,
        ),
        (false, true, AccessHint::LowLatency, 0x8000_0007, 0x31),
        (false, false, AccessHint::Prefetch, 0x0000_0007, 7),
    ] {
        let options = RwOptions {
            fua,
            limited_retry,
            access,
        };
        let dwords = |op| {
            [
                (0, op),
                (1, 7),
                (10, 0x2233_4455),
                (11, 0x11),
                (12, cdw12),
                (13, cdw13),
            ]
        };
        let (read, write) = (Command::read(nsid(), range), Command::write(nsid(), range));
        for (mut command, opcode) in [(read, 0x02), (write, 0x01)] {
            command.add_rw_options(options);
            check(command, &dwords(opcode));
        }
    }
}

#[test]
fn commands_without_a_transfer() {
    check(Command::flush(nsid()), &[(1, 7)]);

    let range = LbaRange::new(5, 65536).unwrap();
    for (deallocate, cdw12) in [(false, 0xffff), (true, 0x0200_ffff)] {
        let command = Command::write_zeroes(nsid(), range, deallocate);
        check(command, &[(0, 0x08), (1, 7), (10, 5), (12, cdw12)]);
    }

    let command = Command::deallocate(nsid(), 256).unwrap();
    check(command, &[(0, 0x09), (1, 7), (10, 255), (11, 4)]);
    assert_eq!(
        DsmRange::new(0x0102_0000_0304, 0x0506).as_bytes(),
        [0, 0, 0, 0, 6, 5, 0, 0, 4, 3, 0, 0, 2, 1, 0, 0]
    );
}

#[test]
fn values_that_do_not_fit_are_refused() {
    assert_eq!([0, 65537].map(|blocks| LbaRange::new(0, blocks)), [None; 2]);
    assert_eq!(
        [0, 257].map(|ranges| Command::deallocate(nsid(), ranges)),
        [None; 2]
    );
    assert_eq!([0, u32::MAX].map(Nsid::new), [None; 2]);
}

#[test]
fn sectors_and_bytes_become_blocks() {
    for (shift, lba, blocks) in [(9, 1 << 40, 256), (12, 1 << 37, 32), (16, 1 << 33, 2)] {
        let size = BlockSize::from_shift(shift).unwrap();
        assert_eq!((size.lba(1 << 40), size.blocks(128 << 10)), (lba, blocks));
    }
}

#[test]
fn id_and_data_can_be_replaced() {
    let segment = Segment {
        address: 0x1_0000_0e00,
        len: 0x400,
    };
    let first = Command::identify(Identify::Namespace(nsid()))
        .with_id(0xffff)
        .with_data(sgl::single(segment).unwrap());
    check(
        first,
        &[(0, 0xffff_4006), (1, 7), (6, 0xe00), (7, 1), (8, 0x400)],
    );
    assert_eq!(
        (opcode::admin::name(first.opcode()), first.nsid()),
        ("Identify", 7)
    );

    let second = first
        .with_data(prp::single(segment).unwrap())
        .with_id(0x1234);
    check(
        second,
        &[
            (0, 0x1234_0006),
            (1, 7),
            (6, 0xe00),
            (7, 1),
            (8, 0x1000),
            (9, 1),
        ],
    );
}

#[test]
fn identify() {
    for (what, cns, nsid) in [
        (Identify::Namespace(nsid()), 0, 7),
        (Identify::Controller, 1, 0),
        (Identify::ActiveList { after: None }, 2, 0),
        (
            Identify::ActiveList {
                after: Some(nsid()),
            },
            2,
            7,
        ),
        (Identify::Descriptors(nsid()), 3, 7),
        (Identify::NvmNamespace(nsid()), 5, 7),
        (Identify::NvmController, 6, 0),
        (Identify::IndependentNamespace(nsid()), 8, 7),
    ] {
        check(Command::identify(what), &[(0, 0x06), (1, nsid), (10, cns)]);
    }
}

#[test]
fn queue_management() {
    let (depth, ring) = (QueueDepth::new(1024).unwrap(), 0x2_0000_3000);
    let create = |op, cdw11| [(0, op), (6, 0x3000), (7, 2), (10, 0x03ff_0004), (11, cdw11)];
    check(
        Command::create_cq(4, depth, ring, Some(9)),
        &create(0x05, 0x9_0003),
    );
    check(Command::create_cq(4, depth, ring, None), &create(0x05, 0x1));
    for (priority, cdw11) in [
        (None, 0x2_0001),
        (Some(SqPriority::High), 0x2_0003),
        (Some(SqPriority::Medium), 0x2_0005),
        (Some(SqPriority::Low), 0x2_0007),
    ] {
        check(
            Command::create_sq(4, 2, depth, ring, priority),
            &create(0x01, cdw11),
        );
    }
    check(Command::delete_sq(4), &[(10, 4)]);
    check(Command::delete_cq(4), &[(0, 0x04), (10, 4)]);
    check(Command::abort(4, 0x1234), &[(0, 0x08), (10, 0x1234_0004)]);
    check(
        Command::doorbell_buffer_config(0x1000, 0x2000),
        &[(0, 0x7c), (6, 0x1000), (8, 0x2000)],
    );
}

#[test]
fn security() {
    check(
        Command::security(true, 1, 0x1004, 2048),
        &[(0, 0x81), (10, 0x0110_0400), (11, 2048)],
    );
    check(
        Command::security(false, 0xee, 1, 512),
        &[(0, 0x82), (10, 0xee00_0100), (11, 512)],
    );
}

#[test]
fn host_behavior() {
    check(Command::set_host_behavior(), &[(0, 0x09), (10, 0x16)]);

    let sent = |offset, byte| {
        let controller = Drive::qemu()
            .with_controller(&[(offset, &[byte])])
            .controller();
        HostBehavior::new(&controller).map(|data| data.as_bytes().to_vec())
    };
    let padded = |start: &[u8]| Some([start, &[0; 509]].concat());
    assert_eq!(sent(128, 1), padded(&[1, 0, 0]));
    assert_eq!(sent(97, 0x80), padded(&[0, 0, 1]));
    assert_eq!(sent(130, 1), None);
}
