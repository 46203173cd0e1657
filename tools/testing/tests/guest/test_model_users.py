# SPDX-License-Identifier: GPL-2.0
"""An unprivileged user's passthrough commands can harm neither the kernel nor other users.

The drive has no SGLs and there is no IOMMU, so only the driver keeps it within a buffer.
"""

import os
import struct
from errno import EACCES, EINTR, EINVAL

import pytest

from lab import passthrough
from lab.dut import PAGE, QUIET, QUIET_LBA
from lab.in_guest.passthrough import stall
from lab.in_guest.passthrough.abi import BIG_RING, IOPOLL, POISON, URING, Command, Request
from lab.in_guest.passthrough.memory import ARENA
from lab.in_guest.passthrough.script import Step
from lab.machine import KIB
from lab.model import Admin, Io, admin, io

pytestmark = pytest.mark.rnvme_only("C does not make these promises")

BLOCK = 512
ABORTED = 0x7
HOUR_MS = 3_600_000
RESERVATIONS = {"oncs": 0x2C}

each_way = pytest.mark.parametrize(
    "request_", [Request.IO64_CMD, Request.URING_IO], ids=["ioctl", "io_uring"]
)


def command(request, opcode, size, offset=0, **fields):
    """Return an ordinary user's command with a buffer of a size."""
    node = "ctrl" if request == Request.URING_ADMIN else "ng"
    iovecs = [(ARENA + offset, size)] if size else []
    usual = {"ring": BIG_RING if request in URING else None, "privileged": False, "nsid": 1}
    return Command(request, node, opcode, **{**usual, "iovecs": iovecs, **fields})


def read(request, size=PAGE, **fields):
    return command(request, Io.READ, size, **{"cdw10": QUIET_LBA, "cdw12": 7, **fields})


def start(dut, *steps):
    return passthrough.start(dut.driver, {"ng": "/dev/ng0n1", "ctrl": dut.node}, steps)


def run(dut, *steps):
    outcomes = start(dut, *steps)()
    passthrough.wait_for_last_close(dut.driver)
    return outcomes


def values(dut, commands):
    return [outcome.value for outcome in run(dut, *map(Step, commands))]


def format_to(dut, lbaf):
    dut.guest.run("nvme", "format", dut.node, "--namespace-id=1", f"--lbaf={lbaf}", "--force")


def short_buffers():
    """Yield commands whose buffers do not fit the transfers that they describe."""
    for request in (Request.IO_CMD, Request.IO64_CMD_VEC, Request.URING_IO, Request.URING_IO_VEC):
        for opcode, fields, length in (
            (Io.READ, {"cdw12": 31}, 4 * PAGE),
            (Io.WRITE, {"cdw12": 31}, 4 * PAGE),
            (Io.DATASET_MANAGEMENT, {"cdw10": 255}, PAGE),
            (Io.RESERVATION_REGISTER, {}, 16),
            (Io.RESERVATION_ACQUIRE, {}, 16),
            (Io.RESERVATION_RELEASE, {}, 8),
            (Io.RESERVATION_REPORT, {"cdw10": 2047}, 2 * PAGE),
        ):
            yield from (command(request, opcode, size, **fields) for size in (0, length - 4))
        yield command(request, Io.RESERVATION_REPORT, PAGE, cdw10=2**32 - 1)
    yield read(Request.URING_IO, BLOCK, fixed=0)
    yield read(Request.SUBMIT_IO, 0)
    for request in (Request.ADMIN_CMD, Request.URING_ADMIN):
        for size, offset in ((0, 0), (BLOCK, 0), (PAGE - 4, 4), (3 * PAGE, 4)):
            yield command(request, Admin.IDENTIFY, size, offset, cdw10=1, nsid=0)


def test_a_buffer_that_does_not_fit_its_command_never_reaches_the_drive(plug):
    dut = plug(identify=RESERVATIONS)
    commands = [it._replace(privileged=root) for it in short_buffers() for root in (False, True)]
    for opcode, fields in (
        (Admin.GET_LOG_PAGE, {"cdw10": 2047 << 16 | 2}),
        (Admin.GET_LOG_PAGE, {"cdw10": 2, "cdw11": 1}),
        (Admin.FIRMWARE_DOWNLOAD, {"cdw10": 2047}),
        (Admin.SECURITY_RECEIVE, {"cdw11": 2 * PAGE}),
        (Admin.NAMESPACE_ATTACHMENT, {}),
    ):
        commands += [command(Request.ADMIN_CMD, opcode, BLOCK, privileged=True, **fields)]
    with dut.loaded(), dut.model.record() as record:
        found = values(dut, commands)
    assert [it for it, value in zip(commands, found, strict=True) if value != -EINVAL] == []
    assert record.of("command") == []


@each_way
def test_the_drive_is_told_only_of_what_it_transfers(plug, request_):
    """With a list for all of the buffer, it would take PRP2 for the second page of data."""
    dut, data = plug(), os.urandom(PAGE)
    with dut.loaded():
        dut.guest.write_direct(dut.disk.path, QUIET, data)
        (outcome,) = run(dut, Step(read(request_, 3 * PAGE, offset=4)))
    assert (outcome.value, outcome.data) == (0, data.ljust(3 * PAGE, POISON))


def test_only_root_may_send_a_command_of_unknown_length(plug):
    """The drive says that this opcode is harmless, but not how much data it has."""
    dut = plug(call_opcodes=(0x41, 0x42))
    with dut.loaded():
        assert values(dut, [command(Request.IO_CMD, 0x42, PAGE)]) == [-EACCES]


@each_way
def test_a_short_timeout_ends_the_wait_and_nothing_else(plug, request_):
    dut, data = plug(), os.urandom(PAGE)
    with dut.loaded() as record:
        dut.model.inject(io(Io.WRITE).hold())
        write = command(request_, Io.WRITE, PAGE, cdw10=QUIET_LBA, cdw12=7, timeout_ms=1000)
        (outcome,) = start(dut, Step(write, write_data=data))()
        assert outcome.value == -EINTR
        # The caller has overwritten its buffer and is gone.
        dut.model.release()
        dut.wait_until(lambda: dut.guest.read_image(QUIET, PAGE) == data, "the write")
        (outcome,) = run(dut, Step(read(request_, timeout_ms=20_000)))
        assert (outcome.value, outcome.data) == (0, data)
    assert (len(record.states("ready")), record.admin(Admin.ABORT)) == (1, [])


def test_only_root_can_give_the_drive_more_time_than_the_driver_does(plug):
    dut = plug(obeys_abort=True)
    dut.guest.allow_warnings("aborting")
    with dut.loaded():
        dut.model.inject(io(Io.READ, lba=QUIET_LBA).hold(2))
        long_read = read(Request.IO_CMD, timeout_ms=HOUR_MS)
        dut.set_timeout(500)
        of_root = start(dut, Step(long_read._replace(privileged=True)))
        dut.wait_for_held()
        assert start(dut, Step(long_read))()[0].value == ABORTED
        dut.model.release()
        assert of_root()[0].value == 0


@each_way
@pytest.mark.parametrize("privileged", [False, True], ids=["user", "root"])
def test_a_long_timeout_holds_up_no_unbind_and_costs_no_dirty_data(plug, request_, privileged):
    dut, data = plug(), os.urandom(PAGE)
    with dut.loaded() as record:
        # Only the unbind can end the command within the guest's deadline.
        dut.set_timeout(HOUR_MS)
        dut.guest.write("/tmp/data", data)
        script = 'exec 3<>"$0"; dd if=/tmp/data of="$0" bs=4k seek=9 && : >/tmp/dirty; cat'
        holder = dut.guest.start("sh", "-c", script, dut.disk.path)
        dut.wait_until(lambda: dut.guest.glob("/tmp/dirty"), "the write")
        dut.model.inject(io(Io.READ, lba=QUIET_LBA).hold())
        finish = start(dut, Step(read(request_, timeout_ms=HOUR_MS, privileged=privileged)))
        dut.wait_for_held()
        dut.driver.unbind(dut.driver.pci_address())
        assert finish()[0].value == -EINTR
        holder.wait()
        dut.guest.run("rm", "/tmp/dirty")
        passthrough.wait_for_last_close(dut.driver)
    assert dut.guest.read_image(9 * PAGE, PAGE) == data
    assert len(record.states("shut down")) == 1


def test_a_long_timeout_holds_up_no_shutdown(plug):
    dut = plug()
    with dut.loaded(io_timeout=3600) as record:
        dut.model.inject(io(Io.READ, lba=QUIET_LBA).hold())
        finish = start(dut, Step(read(Request.URING_IO, timeout_ms=HOUR_MS)))
        dut.wait_for_held()
        dut.start_sleep()()
        assert finish()[0].value == -EINTR
        passthrough.wait_for_last_close(dut.driver)
    assert len(record.states("shut down")) == 2


@pytest.mark.parametrize(
    "stalled",
    [
        read(Request.IO64_CMD),
        # A copy of a buffer is written back when the command has ended.
        read(Request.IO64_CMD, offset=1),
        command(Request.ADMIN_CMD, Admin.IDENTIFY, PAGE, 1, cdw10=1, nsid=0),
        read(Request.URING_IO),
    ],
    ids=["pinned", "copied", "admin", "io_uring"],
)
def test_a_stalled_fault_delays_no_freeze_scan_or_reset(plug, stalled):
    dut = plug()
    # Registering the arena with a ring would touch the page.
    first = Step(stalled)
    with dut.loaded():
        finish = start(dut, first, Step(stalled, during="stall"))
        dut.wait_until(lambda: dut.guest.glob(stall.STALLED), "the fault")
        format_to(dut, 0)
        dut.reset()
        dut.round_trip()
        dut.guest.write(stall.RESUME, "")
        assert [outcome.value for outcome in finish()] == [0, 0]
        passthrough.wait_for_last_close(dut.driver)


def test_a_command_that_a_format_overtakes_is_refused(plug):
    """Eight blocks fit in its buffer when it is checked, and not when it could be sent."""
    dut = plug()
    with dut.loaded() as record:
        finish = start(dut, Step(read(Request.IO64_CMD), during="stall"))
        dut.wait_until(lambda: dut.guest.glob(stall.STALLED), "the fault")
        format_to(dut, 1)
        dut.guest.write(stall.RESUME, "")
        assert finish()[0].value == -EINVAL
    assert record.io(lba=QUIET_LBA) == []


def test_a_copied_read_goes_to_its_caller_whoever_polls(plug):
    dut, data = plug(), os.urandom(PAGE)
    with dut.loaded(poll_queues=1):
        dut.guest.write_direct(dut.disk.path, QUIET, data)
        polled = read(Request.URING_IO, offset=1, ring=BIG_RING | IOPOLL)
        (outcome,) = run(dut, Step(polled, during="share"))
    assert (outcome.value, outcome.data) == (0, data)


@pytest.mark.parametrize("length", [32 * KIB, 512 * KIB], ids=["small", "large"])
def test_a_list_that_the_drive_can_still_reach_holds_no_pointer_of_the_kernel(plug, length):
    dut = plug()
    dump = dut.guest.folder / "list"
    with dut.loaded():
        with dut.model.record() as record:
            dut.round_trip(length)
        pages = {address & -PAGE for command in record.io() for address, _ in command.lists}
        assert pages
        for page in pages:
            dut.guest.vm.qmp("pmemsave", val=page, size=PAGE, filename=str(dump))
            words = [word for (word,) in struct.iter_unpack("<Q", dump.read_bytes())]
            assert max(words) < 2**48


def test_a_command_that_its_caller_has_left_before_it_had_a_tag_is_never_sent(plug):
    dut = plug()
    write = command(Request.IO64_CMD, Io.WRITE, PAGE, cdw10=QUIET_LBA, cdw12=7, timeout_ms=500)
    with dut.loaded() as record:
        dut.model.inject(admin(Admin.FORMAT).hold())
        formatter = dut.guest.start("nvme", "format", dut.node, "--namespace-id=1", "--force")
        dut.wait_for_held()
        assert start(dut, Step(write))()[0].value == -EINTR
        dut.model.release()
        formatter.wait()
    assert record.io(Io.WRITE) == []
