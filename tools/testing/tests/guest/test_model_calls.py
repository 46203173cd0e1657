# SPDX-License-Identifier: GPL-2.0
"""Vendor-specific passthrough commands, sent with the client in samples/call."""

import zlib

import pytest

from lab import fio, samples, workloads
from lab.dut import PAGE, QUIET, QUIET_LBA
from lab.machine import MIB
from lab.model import Admin, Io, Procedure, io
from lab.model.spec import CALL, FETCH_REPLY, INTERNAL_ERROR, MORE

CLIENT, REQUEST, REPLY = "/tmp/nvme-call", "/tmp/request", "/tmp/reply"
#: The client's options for the ioctl, and for io_uring.
WAYS = [(), ("-u",)]
#: Its exit statuses.
ERRNO, USAGE, STATUS = 1, 2, 3

each_way = pytest.mark.parametrize("way", WAYS, ids=["ioctl", "io_uring"])


@pytest.fixture
def plug_vendor(plug):
    """Like `plug`, but the drive has the vendor commands and the guest has the client."""

    def prepare(**fields):
        dut = plug(**{"call_opcodes": (CALL, FETCH_REPLY), **fields})
        dut.guest.write(CLIENT, samples.nvme_call().read_bytes(), 0o755)
        return dut

    return prepare


def start_call(dut, *options, request=b""):
    dut.guest.write(REQUEST, request)
    shell = f'exec {CLIENT} "$@" /dev/ng0n1 <{REQUEST} >{REPLY}'
    return dut.guest.start("sh", "-c", shell, "sh", *options)


def reply_to(dut, job):
    job.wait()
    return dut.guest.read_bytes(REPLY)


def call(dut, *options, request=b""):
    return reply_to(dut, start_call(dut, *options, request=request))


def failure(dut, *options, request=b""):
    result = start_call(dut, *options, request=request).wait(check=False)
    return result.status, result.stderr.strip().removeprefix("nvme-call: ")


@pytest.mark.parametrize(
    ("way", "opcodes"), [(WAYS[0], None), (WAYS[1], (0xC5, 0xFE))], ids=["ioctl", "io_uring"]
)
def test_a_request_goes_in_and_its_reply_comes_out(plug_vendor, way, opcodes):
    dut = plug_vendor(call_opcodes=opcodes or (CALL, FETCH_REPLY))
    options = (*way, "-o", opcodes[0], "-r", opcodes[1]) if opcodes else way
    # Neither whole pages nor whole dwords.
    request = bytes(n % 251 for n in range(3 * PAGE + 1))
    with dut.loaded() as record:
        assert call(dut, *options) == b""
        assert call(dut, *options, request=request) == request
        checksum = call(dut, *options, "-p", Procedure.CHECKSUM, request=request)
    assert checksum == zlib.adler32(request).to_bytes(4, "little")
    send_opcode, fetch_opcode = dut.model.drive.call_opcodes
    sent = [command.opcode for command in record.io() if command.opcode != Io.READ]
    assert sent == [send_opcode, send_opcode, fetch_opcode, send_opcode, fetch_opcode]


def test_an_opcode_that_reads_brings_its_own_reply(plug_vendor):
    # The model has no such command, so a fault makes one succeed.
    dut = plug_vendor(faults=[io(0x82).fail(0)])
    with dut.loaded() as record:
        assert len(call(dut, "-o", "0x82", "-n", 9, "-p", 7)) == 9
    (command,) = (it for it in record.io() if it.opcode != Io.READ)
    assert (command.opcode, *command.dwords[10:14]) == (0x82, 3, 0, 7, 9)


@each_way
def test_errors_are_decoded(plug_vendor, way):
    dut = plug_vendor(identify={"mdts": 5}, faults=[io(CALL).fail(INTERNAL_ERROR | MORE)])
    with dut.loaded() as record:
        assert failure(dut, *way) == (
            STATUS,
            "opcode 0x99: generic status 0x06 (internal error), may be retried, "
            "more in the error log",
        )
        assert failure(dut, *way, "-p", Procedure.FAIL) == (
            STATUS,
            "opcode 0x99: vendor specific status 0xc0, do not retry",
        )
        assert failure(dut, *way, "-o", "0x82", "-n", 8) == (
            STATUS,
            "opcode 0x82: generic status 0x01 (invalid opcode), do not retry",
        )
        assert failure(dut, *way, request=bytes(MIB // 4)) == (
            ERRNO,
            "opcode 0x99: Invalid argument",
        )
        assert failure(dut, *way, "-o", Io.WRITE) == (USAGE, "1 is not a number from 128 to 255")
    assert [it.opcode for it in record.io() if it.opcode != Io.READ] == [CALL, CALL, 0x82]


@each_way
def test_a_call_can_have_more_time_than_the_disk_gives(plug_vendor, way):
    dut = plug_vendor(obeys_abort=True, faults=[io(CALL).hold(2)])
    dut.expect(ours="aborting", c="aborting|Abort status")
    with dut.loaded() as record:
        dut.set_timeout(1000)
        long_timeout = start_call(dut, *way, "-t", 600_000, request=b"slow")
        dut.wait_for_held()
        dut.round_trip()
        short_timeout = dut.guest.run(CLIENT, *way, "-t", 1500, "/dev/ng0n1", check=False)
        dut.model.release()
        assert reply_to(dut, long_timeout) == b"slow"
    assert short_timeout.status == STATUS
    assert "status 0x07 (aborted on request" in short_timeout.stderr
    assert len(record.admin(Admin.ABORT)) == len(record.states("ready")) == 1


@each_way
def test_a_call_that_never_returns_costs_no_data(plug_vendor, way):
    dut = plug_vendor()
    dut.expect(ours="aborting|reset: timeout", c="aborting|Abort status|reset controller")
    job = {"rw": "write", "size": 64 * PAGE, "offset": QUIET, **workloads.ENGINES["libaio"]}
    in_flight = [io(Io.WRITE, lba=QUIET_LBA + n * PAGE // 512) for n in range(job["iodepth"])]
    # Each write that the reset cancels needs its only retry for an error, before or after that.
    for n, write in enumerate(in_flight):
        faults = [write.hold(), write.fail(INTERNAL_ERROR)]
        dut.model.inject(*(faults if n % 2 else reversed(faults)))
    # In C, the reset uses up a second.
    with dut.loaded(max_retries=2 if dut.is_c else 1) as record:
        dut.stop_merging()
        writer = fio.start(dut.guest, {"job": job}, filename=dut.disk.path, **fio.VERIFY)
        dut.wait_for_held(len(in_flight))
        # The writes that are in flight keep the timeout that they started with.
        dut.set_timeout(200)
        assert failure(dut, *way, "-p", Procedure.HANG, "-t", 200) == (
            ERRNO,
            "opcode 0x99: cancelled by a timeout or a reset, and may have run",
        )
        dut.set_timeout(30_000)
        (report,) = fio.finish(writer)
        dut.wait_for_state("live")
        assert call(dut, *way, request=b"again") == b"again"
    assert report.write.ios == report.read.ios == 64
    assert len(record.io(Io.WRITE)) == 64 + 2 * len(in_flight)
    assert len(record.io(CALL)) == len(record.states("ready")) == 2


@pytest.mark.full
@pytest.mark.rnvme_only("the C driver counts no command as stuck")
def test_a_read_that_times_out_behind_calls_is_not_stuck(plug_vendor):
    dut = plug_vendor(faults=[io(Io.READ, lba=QUIET_LBA).hold(2)])
    dut.guest.allow_warnings("aborting|reset: timeout")

    def wait_for_abort():
        before = dut.model.recorded().admin(Admin.ABORT)
        dut.wait_until(lambda: dut.model.recorded().admin(Admin.ABORT) != before, "an Abort")

    with dut.loaded() as record:
        dut.set_timeout(8000)
        reader = dut.start_read()
        for _ in range(2):
            wait_for_abort()
            # The read keeps the timeout that it started with, and so the call causes the reset.
            dut.set_timeout(200)
            assert failure(dut, "-p", Procedure.HANG, "-t", 200)[0] == ERRNO
        reader.wait()
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == 3
