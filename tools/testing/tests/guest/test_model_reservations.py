# SPDX-License-Identifier: GPL-2.0
"""Persistent reservations through the block layer. The model plays the other hosts."""

import errno
import json
import struct

import pytest

from lab.dut import PAGE, QUIET, QUIET_LBA
from lab.klog import IO_ERRORS
from lab.model import Io, Namespace, Reservation, Reservations, io
from lab.model.spec import DNR, HOST_ID_INCONSISTENT, INTERNAL_ERROR

NSID = 3
# Every type, and persistence. Any command may ask for its key to be ignored.
RESERVABLE = {
    "identify": {"oncs": 0x20},
    "namespaces": [Namespace(NSID, identify={"rescap": 0x7F})],
}
FIRST, OURS, THEIRS, THIRD = (0x0102_0304_0506_0700 + (n << 62) + n for n in range(4))

#: The block layer's flag and statuses.
IGNORE_KEY = 1
IO_ERROR, CONFLICT, PATH_FAILED = 0x2, 0x18, 0x10000

#: In dword 10.
IEKEY, PERSIST = 1 << 3, 3 << 30

REGISTER, ACQUIRE, RELEASE = Io.RESERVATION_REGISTER, Io.RESERVATION_ACQUIRE, Io.RESERVATION_RELEASE
READ_BOTH = [("read_keys", 4), ("read_reservation",)]


def ioctls(dut, *steps):
    script = ("python3", "-IS", "/opt/lab/reservations.py", dut.driver.disk(nsid=NSID).path)
    return json.loads(dut.guest.run(*script, stdin=json.dumps(steps)).stdout)


def keys_of(command):
    return [key for (key,) in struct.iter_unpack("<Q", command.data)]


def test_each_change_reaches_the_drive_as_one_command(plug):
    # An ioctl with its fields, and then the opcode, dword 10 and the keys that the drive must see.
    changes = [
        (("register", 0, FIRST, 0), REGISTER, PERSIST, [0, FIRST]),
        (("register", FIRST, 0, 0), REGISTER, PERSIST | 1, [FIRST, 0]),
        (("register", 0, FIRST, IGNORE_KEY), REGISTER, PERSIST | IEKEY, [0, FIRST]),
        (("register", FIRST, OURS, 0), REGISTER, PERSIST | 2, [FIRST, OURS]),
    ]
    for kind in Reservation:
        changes += [
            (("reserve", OURS, kind, 0), ACQUIRE, kind << 8, [OURS, 0]),
            (("release", OURS, kind), RELEASE, kind << 8, [OURS]),
        ]
    changes += [
        (("reserve", FIRST, 1, IGNORE_KEY), ACQUIRE, 0x100 | IEKEY, [FIRST, 0]),
        (("release", 0, 1), RELEASE, 0x100 | IEKEY, [0]),
        (("preempt", OURS, THEIRS, 2), ACQUIRE, 0x201, [OURS, THEIRS]),
        (("preempt_abort", OURS, THIRD, 3), ACQUIRE, 0x302, [OURS, THIRD]),
        (("clear", OURS), RELEASE, 1, [OURS]),
        (("register", 0, OURS, 0), REGISTER, PERSIST, [0, OURS]),
        (("clear", 0), RELEASE, IEKEY | 1, [0]),
    ]
    dut = plug(**RESERVABLE)
    dut.model.register_as(1, THEIRS, NSID)
    dut.model.register_as(2, THIRD, NSID)
    with dut.loaded() as record:
        assert ioctls(dut, *(step for step, *_ in changes)) == [0] * len(changes)
    seen = [[it.opcode, it.dwords[10], keys_of(it)] for it in record.io() if it.opcode != Io.READ]
    assert seen == [command for _, *command in changes]
    assert dut.model.reservations(NSID) == Reservations(11, keys={}, held=None, persists=True)


@pytest.mark.parametrize("extended", [True, False], ids=["extended", "short"])
def test_keys_and_holder_are_read_from_either_form_of_report(plug, extended):
    dut = plug(**RESERVABLE, extended_host_ids=extended)
    # The report on so many is longer than a page, and the holder comes last.
    keys = [THEIRS + n for n in range(200)]
    with dut.loaded():
        assert ioctls(dut, *READ_BOTH) == [
            {"generation": 0, "count": 0, "keys": []},
            {"generation": 0, "key": 0, "type": 0},
        ]
        for host, key in enumerate(keys, 1):
            dut.model.register_as(host, key, NSID)
        dut.model.acquire_as(200, keys[-1], Reservation.EXCLUSIVE_ACCESS_REG_ONLY, NSID)
        rooms = (0, 2, 200, 256)
        assert ioctls(dut, *(("read_keys", room) for room in rooms), ("read_reservation",)) == [
            *({"generation": 200, "count": 200, "keys": keys[:room]} for room in rooms),
            {"generation": 200, "key": keys[-1], "type": Reservation.EXCLUSIVE_ACCESS_REG_ONLY},
        ]


@pytest.mark.rnvme_only("the C driver gives up if the refusal says Do Not Retry")
def test_the_other_form_is_tried_whatever_the_flags_of_the_refusal(plug):
    refusal = io(Io.RESERVATION_REPORT).fail(HOST_ID_INCONSISTENT | DNR)
    dut = plug(**RESERVABLE, extended_host_ids=False, faults=[refusal])
    dut.model.register_as(1, THEIRS, NSID)
    with dut.loaded():
        assert ioctls(dut, ("read_keys", 1)) == [{"generation": 1, "count": 1, "keys": [THEIRS]}]


def test_another_host_keeps_this_one_out_until_it_is_preempted(plug):
    dut, kind = plug(**RESERVABLE), Reservation.WRITE_EXCLUSIVE
    guest, model = dut.guest, dut.model
    guest.allow_warnings(*IO_ERRORS)
    model.register_as(1, THEIRS, NSID)
    model.acquire_as(1, THEIRS, kind, NSID)
    with dut.loaded() as record:
        path = dut.driver.disk(nsid=NSID).path
        assert guest.read_direct(path, QUIET, PAGE) == guest.read_image(QUIET, PAGE, nsid=NSID)
        with pytest.raises(OSError, match=rf"Errno {errno.EBADE}\b"):
            guest.write_direct(path, QUIET, bytes(PAGE))
        steps = [
            (("clear", OURS), CONFLICT),
            (("register", 0, OURS, 0), 0),
            (("register", FIRST, THIRD, 0), CONFLICT),
            (("reserve", OURS, kind, 0), CONFLICT),
            (("release", FIRST, kind), CONFLICT),
            (("preempt", FIRST, THEIRS, kind), CONFLICT),
            (("preempt", OURS, THEIRS, kind), 0),
        ]
        assert ioctls(dut, *(step for step, _ in steps)) == [outcome for _, outcome in steps]
        dut.reset()
        dut.round_trip(PAGE, nsid=NSID)
    assert model.reservations(NSID) == Reservations(3, {0: OURS}, held=(kind, 0), persists=True)
    # A conflict is not retried.
    assert len(record.io(Io.WRITE, lba=QUIET_LBA)) == 2


@pytest.mark.parametrize(
    ("faults", "outcome"),
    [
        pytest.param([], -errno.EINVAL, id="unsupported"),
        pytest.param([io().fail(INTERNAL_ERROR | DNR, None)], IO_ERROR, id="error"),
        pytest.param([io().fail(0x300 | DNR, None)], PATH_FAILED, id="path"),
    ],
)
def test_a_failure_is_told_in_the_block_layers_terms(plug, faults, outcome):
    dut = plug(namespaces=[Namespace(NSID)])
    dut.guest.allow_warnings(*IO_ERRORS, "Reservation")
    steps = [("register", 0, OURS, 0), ("reserve", OURS, 1, 0), ("clear", OURS), *READ_BOTH]
    with dut.loaded():
        dut.model.inject(*faults)
        assert ioctls(dut, *steps) == [outcome] * len(steps)
