# SPDX-License-Identifier: GPL-2.0
"""A failed command is retried as C retries it, and reaches the caller as the same error."""

import errno
import random

import pytest

from lab import fio
from lab.drivers import Driver, under_both
from lab.machine import KIB, MIB, Controller, Machine, Namespace
from lab.model import Io
from lab.rings import IO_COMMAND

BAD, FLAKY = 8 * MIB, 16 * MIB
PAGE = 4 * KIB


def fault(kind, offset=None, **more):
    """Return a blkdebug rule. The partition scan's first read arms it."""
    place = {} if offset is None else {"sector": offset // 512}
    return {"event": "read_aio", "iotype": kind, "errno": errno.EIO, **place, **more}


BAD_SECTOR = [fault(kind, BAD) for kind in ("read", "write", "write-zeroes")]
NAMESPACES = [Namespace(1, faults=BAD_SECTOR), Namespace(2, faults=[fault("flush")])]


@pytest.fixture(scope="module", params=["fast", pytest.param("debug", marks=pytest.mark.full)])
def kernel(request):
    return request.param


@pytest.fixture
def guest(boot, kernel):
    guest = boot(Machine([Controller(namespaces=NAMESPACES)], kernel=kernel))
    guest.allow_warnings(r"nvme\d+n\d+", "callbacks suppressed")
    return guest


def outcome(guest, opcode, action):
    """Return an action's errno, and how often the controller saw its command."""
    error = 0
    with guest.vm.trace(IO_COMMAND, "pci_nvme_mmio_stopped") as events:
        try:
            action()
        except OSError as failure:
            error = failure.errno
    assert {event.name for event in events} == {IO_COMMAND}, "the controller was reset"
    return error, sum(event["opc"] == opcode for event in events)


@pytest.mark.parametrize(
    ("parameters", "tries"), [({}, 6), ({"max_retries": 0}, 1)], ids=["default", "no-retries"]
)
def test_a_bad_sector(guest, parameters, tries):
    def attempts(driver):
        path = driver.disk().path
        return [
            outcome(guest, Io.READ, lambda: guest.read_direct(path, BAD, PAGE)),
            outcome(guest, Io.READ, lambda: guest.read_direct(path, BAD - PAGE, 8 * PAGE)),
            outcome(guest, Io.WRITE, lambda: guest.write_direct(path, BAD, bytes(PAGE))),
            outcome(guest, Io.READ, lambda: guest.read_direct(path, BAD + PAGE, PAGE)),
        ]

    ours, theirs = under_both(guest, attempts, **parameters)
    assert ours == theirs == [(errno.ENODATA, tries)] * 3 + [(0, 1)]


def test_a_failed_flush_fails_fsync(guest):
    def attempt(driver):
        path = driver.disk(nsid=2).path
        guest.write_direct(path, MIB, bytes(PAGE))
        return outcome(guest, Io.FLUSH, lambda: guest.fsync(path))

    ours, theirs = under_both(guest, attempt)
    assert ours == theirs
    assert ours[0]


def test_a_failed_write_zeroes_is_reported(guest):
    def attempt(driver):
        with guest.vm.trace(IO_COMMAND) as events:
            result = guest.run(
                "fallocate", "-z", "-o", BAD, "-l", PAGE, driver.disk().path, check=False
            )
        return result, [event["opc"] for event in events]

    ours, theirs = under_both(guest, attempt)
    assert ours == theirs
    assert ours[0].status


def test_read_ahead_is_not_retried(guest):
    def attempt(driver):
        with guest.vm.trace("pci_nvme_read") as reads:
            dd = ["dd", f"if={driver.disk().path}", "of=/dev/null", "bs=4k", "count=1"]
            result = guest.run(*dd, f"skip={BAD // PAGE}", "status=none", check=False)
        # The C driver does not give a namespace the same name each time.
        error = result.stderr.rpartition(": ")[2]
        return error, sum(read["lba"] == BAD // 512 for read in reads)

    ours, theirs = under_both(guest, attempt)
    assert ours == theirs == ("Input/output error\n", 1 + 6)


@pytest.mark.parametrize("polled", [0, 1], ids=["interrupts", "polled"])
def test_an_error_in_a_batch_fails_only_its_own_request(guest, polled):
    job = {
        "offset": BAD - 8 * PAGE,
        "size": 16 * PAGE,
        "iodepth": 16,
        "iodepth_batch": 16,
        "hipri": polled,
    }
    with Driver(guest).loaded(poll_queues=1) as driver:
        disk = driver.disk()
        guest.write(f"{disk.sysfs}/queue/nomerges", "2")
        (report,) = fio.run(
            guest,
            {"batch": job},
            filename=disk.path,
            ioengine="io_uring",
            continue_on_error="read",
            ignore_error=errno.ENODATA,
        )
    assert (report.errors, report.read.size) == (1, 15 * PAGE)


def test_a_retry_that_succeeds_hides_the_error_and_is_forgotten(boot):
    """Each request has its own count: the second one here needs all of its retries."""
    faults = [fault("write", FLAKY, once=True)] * 2 + [fault("read", FLAKY, once=True)] * 5
    guest = boot(Machine([Controller(namespaces=[Namespace(faults=faults)])], cpus=1))
    data, received = random.randbytes(32 * PAGE), []
    with Driver(guest).loaded(io_queue_depth=2) as driver:
        path = driver.disk().path
        assert outcome(guest, Io.WRITE, lambda: guest.write_direct(path, FLAKY, data)) == (0, 3)
        assert outcome(
            guest, Io.READ, lambda: received.append(guest.read_direct(path, FLAKY, len(data)))
        ) == (0, 6)
    assert received == [data]
