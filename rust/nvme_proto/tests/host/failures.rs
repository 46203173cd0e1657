// SPDX-License-Identifier: GPL-2.0

//! Checks the exact text of the log lines for failed commands, including trailing spaces.

use nvme_proto::{
    failure::*,
    passthrough::QueueType,
    status::Status, //
};

#[test]
fn block_requests() {
    for (opcode, status, verbose, line) in [
        (
            2,
            0x4281,
            true,
            "Read(0x2) @ LBA 16, 1 blocks, Unrecovered Read Error (sct 0x2 / sc 0x81) DNR ",
        ),
        (
            2,
            0x4281,
            false,
            "I/O Cmd(0x2) @ LBA 16, 1 blocks, I/O Error (sct 0x2 / sc 0x81) DNR ",
        ),
        (
            1,
            0x6280,
            true,
            "Write(0x1) @ LBA 16, 1 blocks, Write Fault (sct 0x2 / sc 0x80) MORE DNR ",
        ),
        (
            0,
            0x1b75,
            true,
            "Flush(0x0) @ LBA 16, 1 blocks, Unknown (sct 0x3 / sc 0x75) ",
        ),
    ] {
        let status = Status::from_raw(status);
        let failure = FailedIo {
            opcode,
            lba: 16,
            blocks: 1,
            status,
            verbose,
        };
        assert_eq!(failure.to_string(), line);
    }
}

#[test]
fn passthrough_commands() {
    use QueueType::*;

    let end =
        "(sct 0x2 / sc 0x86) DNR cdw10=0x1 cdw11=0x0 cdw12=0xc cdw13=0xd cdw14=0xe cdw15=0xff";
    for (queue, opcode, verbose, start) in [
        (Admin, 0x06, true, "Identify(0x6), Access Denied"),
        (Admin, 0x96, true, "Unknown(0x96), Access Denied"),
        (Admin, 0x06, false, "Admin Cmd(0x6), I/O Error"),
        (Io, 0x02, true, "Read(0x2), Access Denied"),
        (Io, 0x02, false, "I/O Cmd(0x2), I/O Error"),
    ] {
        let (dwords, status) = ([1, 0, 12, 13, 14, 255], Status::from_raw(0x4286));
        let failure = FailedPassthrough {
            queue,
            opcode,
            cdw10_to_15: dwords,
            status,
            verbose,
        };
        assert_eq!(failure.to_string(), format!("{start} {end}"));
    }
}
