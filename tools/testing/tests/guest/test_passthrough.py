# SPDX-License-Identifier: GPL-2.0
"""Every ioctl and io_uring command, with good and bad input. C passes the parts not in MARKS.

Besides its row's expectations, each command must leave memory outside its buffer
alone, and a Write must reach the drive if, and only if, it succeeds.
"""

import random
import signal
import struct
from errno import EACCES, EBUSY, EFAULT, EINTR, EINVAL, ENODEV, ENOTTY, EOPNOTSUPP
from typing import NamedTuple
from unittest.mock import ANY

import pytest

from lab import passthrough
from lab.drivers import Driver
from lab.in_guest.passthrough.abi import (
    ADMIN,
    ASYNC,
    BIG_RING,
    CQE32,
    IOPOLL,
    POISON,
    SQE128,
    SUBMIT,
    URING,
    VECTORED,
    Command,
    Request,
)
from lab.in_guest.passthrough.memory import ARENA, ARGUMENT, KERNEL, PAGE, READ_ONLY, UNMAPPED
from lab.in_guest.passthrough.script import Step
from lab.machine import GIB, KIB, MIB, Controller, Machine, Namespace

# The drives. No NSID is the number in its disk's name.

NSID, SLOW_NSID, LONE_NSID = 3, 7, 5
BLOCK = 512
BLOCKS = GIB // BLOCK
LIMIT = 512 * KIB
#: Behind an IOMMU, both drivers keep transfers to `dma_opt_mapping_size()`.
IOMMU_LIMIT = 128 * KIB
#: A write of IOMMU_LIMIT bytes to the slow namespace holds up the next one for this long.
STALL_SECONDS = 5
#: Well below the default timeouts.
LONGEST_SECONDS = 25

CONTROLLERS = [
    Controller(
        "lab0",
        [Namespace(NSID, GIB), Namespace(SLOW_NSID, null=True, options={"drive": "slow"})],
    ),
    Controller("lone", [Namespace(LONE_NSID, 16 * MIB)]),
    Controller("empty", []),
]
THROTTLE = [
    *("-object", f"throttle-group,id=stall,x-bps-write={IOMMU_LIMIT // STALL_SECONDS}"),
    *("-blockdev", "throttle,node-name=slow,throttle-group=stall,file.driver=null-co"),
]

FIRST_LBA = 8
CONTENTS = random.Random(0).randbytes(MIB)
PARTITION_TABLE = struct.pack("<446x4xB3xII48xH", 0x83, 4096, 4096, 0xAA55)
#: Each Write gets a MiB of its own, from here on.
SCRATCH = 16 * MIB

# The commands.

FLUSH, WRITE, READ, COMPARE, WRITE_ZEROES = 0x00, 0x01, 0x02, 0x05, 0x08
INVALID_OPCODE, INVALID_FIELD, INVALID_NAMESPACE = 0x4001, 0x4002, 0x400B
LBA_OUT_OF_RANGE, COMPARE_FAILURE = 0x4080, 0x4285

IDENTIFY = {"opcode": 0x06, "cdw10": 1}
IDENTITY = b"\x36\x1b\xf4\x1alab0"
SMART_LOG = {"opcode": 0x02, "nsid": 0xFFFFFFFF, "cdw10": 127 << 16 | 2}
GET_THRESHOLD = {"opcode": 0x0A, "cdw10": 4, "iovecs": []}
SET_THRESHOLD = {"opcode": 0x09, "cdw10": 4, "iovecs": []}
#: QEMU completes this only when there is an event.
AWAIT_EVENT = {"opcode": 0x0C, "iovecs": []}

ONE_PAGE = [(ARENA, PAGE)]
POLLED = BIG_RING | IOPOLL
NOBODY = {"privileged": False}
READER = {"privileged": False, "writable": False}

ADMIN_IOCTLS = (Request.ADMIN_CMD, Request.ADMIN64_CMD)
IO_COMMANDS = (Request.IO_CMD, Request.IO64_CMD, Request.IO64_CMD_VEC)
IO_IOCTLS = (*IO_COMMANDS, Request.SUBMIT_IO)
ADMIN_SQES = (Request.URING_ADMIN, Request.URING_ADMIN_VEC)
IO_SQES = (Request.URING_IO, Request.URING_IO_VEC)
IO = (*IO_IOCTLS, *IO_SQES)
CONTROLS = (Request.RESET, Request.SUBSYS_RESET, Request.RESCAN)
NAMESPACE_NODES = ("disk", "partition", "ng")
NODES = ("ctrl", *NAMESPACE_NODES)


def command_for(request, node, **fields):
    ring = BIG_RING if request in URING else None
    return Command(request, node, **{"iovecs": ONE_PAGE, "ring": ring, **fields})


def admin(request, command=IDENTIFY, node="ctrl", **fields):
    return command_for(request, node, **{**command, **fields})


def io(request, opcode=READ, node="ng", size=PAGE, **fields):
    command = {"nsid": NSID, "cdw10": FIRST_LBA, "cdw12": size // BLOCK - 1}
    return command_for(
        request, node, opcode=opcode, **{**command, "iovecs": [(ARENA, size)], **fields}
    )


def either(request, **fields):
    """Return an Identify or a Read, as suits the request. Both fill a page."""
    return admin(request, **fields) if request in ADMIN else io(request, **fields)


def scattered(count, size, offset=0):
    return [(ARENA + 2 * PAGE * n + offset, size) for n in reversed(range(count))]


class Row(NamedTuple):
    """A step, and the return value, result dword and data that it must give."""

    step: Step
    value: object
    result: object
    data: bytes
    data_offset: int


def row(command, value, result=ANY, data=None, data_offset=0, **circumstances):
    """By default a Read must bring the drive's contents, and Identify the serial number."""
    if data is None:
        data = b""
        if value == 0 and command.request not in ADMIN and command.opcode == READ:
            data = CONTENTS[: (command.cdw12 + 1) * BLOCK]
        elif (
            value == 0 and command.request in ADMIN and (command.opcode, command.cdw10) == (0x06, 1)
        ):
            data = IDENTITY
    if result is ANY and command.ring is None and isinstance(value, int) and value < 0:
        result = None
    return Row(Step(command, **circumstances), value, result, data, data_offset)


# The table.


def requests_and_nodes():
    yield row(command_for(Request.ID, "ctrl"), -ENOTTY)
    for node in NAMESPACE_NODES:
        yield row(command_for(Request.ID, node), NSID)
        yield from (row(command_for(r, node), -ENOTTY) for r in CONTROLS)
        # A partition does not move the LBA.
        yield from (row(io(r, op, node), 0) for r in IO_IOCTLS for op in (READ, WRITE))
    for node in NODES:
        yield from (row(admin(r, node=node), 0) for r in ADMIN_IOCTLS)
        for unknown in (0x4E3F, 0xC0504E4A, Request.ADMIN_CMD + (1 << 16), Request.URING_IO):
            yield row(command_for(unknown, node, ring=None), -ENOTTY)
    yield from (row(io(r, node="ctrl"), -ENOTTY) for r in IO if r != Request.IO_CMD)
    yield row(io(Request.IO_CMD, node="ctrl"), -EINVAL)
    yield row(io(Request.IO_CMD, node="empty"), -ENOTTY)
    yield row(io(Request.IO_CMD, node="lone", nsid=LONE_NSID), 0, data=bytes(PAGE))
    yield row(io(Request.IO_CMD, node="lone"), -EINVAL)

    yield from (row(admin(r), 0) for r in ADMIN_SQES)
    yield from (row(admin(r, node="ng"), -ENOTTY) for r in ADMIN_SQES)
    yield from (row(io(r, op), 0) for r in IO_SQES for op in (READ, WRITE))
    yield from (row(either(r, node=n), -EINVAL) for r in URING for n in ("disk", "partition"))
    yield from (row(io(Request.IO_CMD, node=n, ring=BIG_RING), -ENOTTY) for n in ("ctrl", "ng"))
    for flags in (0, SQE128, CQE32):
        yield from (row(either(r, ring=flags), -EOPNOTSUPP) for r in URING)

    yield row(command_for(Request.SUBSYS_RESET, "ctrl"), -ENOTTY)
    yield row(command_for(Request.RESCAN, "ctrl"), 0)
    yield row(command_for(Request.RESET, "ctrl"), 0)
    yield from (row(either(r), 0) for r in (*ADMIN, *IO))


def statuses_and_results():
    for kelvin, request in enumerate(ADMIN, 350):
        yield row(admin(request, SET_THRESHOLD, cdw11=kelvin), 0, 0)
        yield from (row(admin(r, GET_THRESHOLD), 0, kelvin) for r in ADMIN)
        yield row(admin(request, cdw10=0xFF), INVALID_FIELD, 0)
        yield row(admin(request, cdw10=0, nsid=0), INVALID_NAMESPACE, 0)
        yield row(admin(request, cdw10=0, nsid=NSID), 0, 0, struct.pack("<Q", BLOCKS))
        yield row(admin(request, opcode=0xC2), INVALID_OPCODE, 0)
    for request in IO:
        result = None if request in SUBMIT else 0
        yield row(io(request), 0, result)
        yield row(io(request, cdw10=BLOCKS), LBA_OUT_OF_RANGE, result, POISON * PAGE)
        yield row(io(request, cdw11=1), LBA_OUT_OF_RANGE, result)
        yield row(io(request, COMPARE), 0, result, write_data=CONTENTS)
        yield row(io(request, COMPARE), COMPARE_FAILURE, result)
        yield row(io(request, FLUSH, iovecs=[]), -EINVAL if request in SUBMIT else 0, result)
        yield row(io(request, 0x7E), -EINVAL if request in SUBMIT else INVALID_OPCODE, result)
    yield row(io(Request.URING_IO, ring=POLLED, cdw10=BLOCKS), LBA_OUT_OF_RANGE, 0)


def long_transfers(size=LIMIT):
    for request in (Request.IO_CMD, Request.SUBMIT_IO, Request.URING_IO):
        for iovecs in ([(ARENA + offset, size)] for offset in (0, 4, 1)):
            yield from (row(io(request, op, size=size, iovecs=iovecs), 0) for op in (READ, WRITE))


def buffers():
    rings = [
        {"ring": ring, "fixed": fixed, "sqe_flags": flags}
        for ring in (BIG_RING, POLLED)
        for fixed, flags in ((None, 0), (0, 0), (0, ASYNC))
    ]
    for request in IO:
        # The driver maps a multiple of four in place, and bounces the rest.
        shapes = [[(ARENA + offset, size)] for offset in (4, 1) for size in (BLOCK, 3 * PAGE)]
        if request in VECTORED:
            shapes += [scattered(8, PAGE), scattered(4, 384, 100)]
            shapes += [[*scattered(170, 3, 1), (UNMAPPED - 2, 2)]]
        for way in rings if request in URING else [{}]:
            for iovecs in shapes:
                size = sum(length for _, length in iovecs)
                yield from (
                    row(io(request, op, size=size, iovecs=iovecs, **way), 0) for op in (READ, WRITE)
                )
    yield from long_transfers(IOMMU_LIMIT)
    for request in ADMIN:
        shapes = [[(ARENA + offset, PAGE)] for offset in (4, 1, PAGE - 4)]
        shapes += [scattered(4, KIB, 8)] * (request in VECTORED)
        for way in rings if request in URING else [{}]:
            yield from (row(admin(request, iovecs=iovecs, **way), 0) for iovecs in shapes)


def kernel_memory():
    """What the drive does not write stays as it was.

    Each reply follows a bounced Write, which leaves its data in the next pages to be used.
    """
    odd, untouched = [(ARENA + 1, 4 * PAGE)], POISON * 4 * PAGE
    dirty = row(io(Request.IO_CMD, WRITE, size=4 * PAGE, iovecs=odd), 0)
    for request in ADMIN:
        yield dirty
        yield row(admin(request, SMART_LOG, iovecs=odd), 0, 0, untouched[512:], 512)
        yield dirty
        yield row(
            admin(request, cdw10=0xFF, iovecs=[(ARENA + 1, PAGE)]), INVALID_FIELD, 0, POISON * PAGE
        )
        yield row(admin(request, SMART_LOG), 0, 0, POISON * (PAGE - 512), 512)
    for request in IO:
        yield dirty
        beyond = io(request, size=4 * PAGE, iovecs=odd, cdw10=BLOCKS)
        yield row(beyond, LBA_OUT_OF_RANGE, data=untouched)
    for request in (*IO_COMMANDS, *IO_SQES):
        yield dirty
        yield row(io(request, FLUSH, iovecs=odd), 0, 0, untouched)


def bad_input():
    for request in (*ADMIN, *IO):
        yield from (row(either(request, flags=flags), -EINVAL) for flags in (1, 0x40, 0x80))
        for address in (UNMAPPED, UNMAPPED - BLOCK, READ_ONLY, KERNEL, 2**64 - BLOCK):
            yield row(either(request, iovecs=[(address, PAGE)]), -EFAULT)
        if request not in URING:
            for address in (0, UNMAPPED, UNMAPPED - 8, KERNEL):
                yield row(either(request, argument=address), -EFAULT)
            # The command runs, and then its result cannot be written.
            yield row(either(request, argument=READ_ONLY), 0 if request in SUBMIT else -EFAULT)
        if request not in SUBMIT:
            yield row(either(request, metadata=(ARENA + PAGE, 64)), -EINVAL)
            for offset in (0, 1):
                yield row(either(request, iovecs=[(ARENA + offset, LIMIT + PAGE)]), -EINVAL)
            yield from (row(either(request, length=n), -EINVAL) for n in (2**31, 2**32 - 1))
        if request in VECTORED:
            yield from (row(either(request, address=a), -EFAULT) for a in (UNMAPPED, KERNEL))
            yield row(either(request, iovecs=[(ARENA, 4)] * 1025), -EINVAL)
            yield row(either(request, iovecs=[(ARENA, 2**63), (ARENA, 2**63)]), -EINVAL)
            yield row(either(request, iovecs=[(ARENA, 2 * KIB), (UNMAPPED, 2 * KIB)]), -EFAULT)
            yield row(either(request, iovecs=[(ARENA, 0)]), -EINVAL)
        if request in URING:
            yield row(either(request, fixed=1), -EFAULT)
            for piece in ((ARGUMENT, PAGE), (UNMAPPED - BLOCK, PAGE), (2**64 - BLOCK, PAGE)):
                yield row(either(request, fixed=0, iovecs=[piece]), -EFAULT)
            yield row(either(request, fixed=0, iovecs=[(ARENA, LIMIT + PAGE)]), -EINVAL)
    for request in IO:
        yield from (
            row(io(request, WRITE, iovecs=[(a, PAGE)]), -EFAULT) for a in (UNMAPPED, UNMAPPED + 1)
        )
    for request in (*IO_COMMANDS, *IO_SQES):
        for nsid in (0, 1, SLOW_NSID, 0xFFFFFFFF):
            yield row(io(request, WRITE, nsid=nsid), -EINVAL)
    request = Request.SUBMIT_IO
    yield from (row(io(request, size=n), -EINVAL) for n in (LIMIT + BLOCK, 65536 * BLOCK))
    yield row(io(request, WRITE_ZEROES), -EINVAL)
    # Without metadata in the format the pointer is ignored, unless PRACT is set.
    yield row(io(request, metadata=(UNMAPPED, 0)), 0)
    yield row(io(request, metadata=(UNMAPPED, 0), cdw12=1 << 29 | 7), -EINVAL)
    yield from (row(either(r), 0) for r in (*ADMIN, *IO))


def lengths():
    for request in (*ADMIN, *IO):
        yield row(either(request, iovecs=[(UNMAPPED + 1, PAGE)]), -EFAULT)
    for request in (*IO_COMMANDS, *IO_SQES):
        for size in (BLOCK, PAGE, 3 * PAGE):
            yield row(io(request, size=4 * PAGE, iovecs=[(ARENA, size)]), -EINVAL)
        longer = io(request, iovecs=[(ARENA, 3 * PAGE)])
        yield row(longer, 0, data=CONTENTS[:PAGE].ljust(3 * PAGE, POISON))
    for request in (Request.IO64_CMD_VEC, Request.URING_IO_VEC):
        # These are more segments than a command can have.
        yield row(io(request, size=250 * BLOCK, iovecs=scattered(250, BLOCK)), 0)


def permissions():
    for request in CONTROLS:
        yield row(command_for(request, "ctrl", **NOBODY), -EACCES)
    yield row(command_for(Request.ID, "partition", **READER), NSID)
    for request in ADMIN:
        for node in ("ctrl",) if request in URING else NODES:
            yield row(admin(request, node=node, **READER), 0)
            yield row(admin(request, SMART_LOG, node, **NOBODY), -EACCES)
            yield row(admin(request, SMART_LOG, node, writable=False), 0)
        for cns in (0, 5, 6, 8):
            yield row(admin(request, cdw10=cns, nsid=NSID, **READER), 0)
        for cns in (2, 3, 4, 7, 0x10, 0x13):
            yield row(admin(request, cdw10=cns, nsid=NSID, **NOBODY), -EACCES)
        # The CNS is only the low byte of its word.
        yield row(admin(request, cdw10=0x10001, **READER), 0, data=IDENTITY)
        for opcode in (0x09, 0x0A, 0x7F, 0x80, 0xC2):
            yield row(admin(request, opcode=opcode, **NOBODY), -EACCES)
        for feature in (0x07, 0x0C, 0x0D, 0x0F, 0x16, 1 << 31 | 0x07):
            yield row(admin(request, SET_THRESHOLD, cdw10=feature), -EACCES)
        yield row(admin(request, GET_THRESHOLD, cdw10=0x07), 0)
    for request in IO:
        for node in ("ng",) if request in URING else ("disk", "ng"):
            yield row(io(request, READ, node, **READER), 0)
            yield row(io(request, WRITE, node, **NOBODY), 0)
            yield row(io(request, WRITE, node, **READER), -EACCES, data=b"")
            yield row(io(request, WRITE, node, writable=False), 0)
        yield row(io(request, COMPARE, **READER), -EACCES)
        if request not in URING:
            yield from (
                row(io(request, op, "partition", **NOBODY), -EACCES) for op in (READ, WRITE)
            )
        if request not in SUBMIT:
            # These send no data, but the effects log says that they change blocks.
            for opcode in (FLUSH, WRITE_ZEROES):
                command = io(request, opcode, iovecs=[], cdw10=8192)
                yield row(command._replace(**READER), -EACCES)
                yield row(command._replace(**NOBODY), 0)
            yield from (row(io(request, op, **NOBODY), -EACCES) for op in (0x7E, 0x7F, 0x82))
            # Bad input is noticed first.
            yield row(io(request, 0x82, flags=1, **NOBODY), -EINVAL)
            yield row(io(request, 0x82, nsid=SLOW_NSID, **NOBODY), -EINVAL)
    # A kernel worker issues these, with the caller's credentials.
    yield row(io(Request.URING_IO, WRITE, sqe_flags=ASYNC, **READER), -EACCES)
    yield row(admin(Request.URING_ADMIN, SMART_LOG, sqe_flags=ASYNC, **NOBODY), -EACCES)
    yield row(io(Request.IO_CMD, WRITE, "lone", nsid=LONE_NSID, **READER), -EACCES)


def compat_32_bit():
    for node in NAMESPACE_NODES:
        yield row(command_for(Request.ID, node, compat=True), NSID)
        for request in IO if node == "ng" else IO_IOCTLS:
            iovecs = scattered(4, KIB) if request in VECTORED else ONE_PAGE
            for opcode in (READ, WRITE):
                yield row(io(request, opcode, node, iovecs=iovecs, compat=True), 0)
    for request in ADMIN:
        for node in ("ctrl",) if request in URING else NODES:
            yield row(admin(request, node=node, compat=True), 0)
        yield row(admin(request, SET_THRESHOLD, cdw11=360), 0)
        yield row(admin(request, GET_THRESHOLD, compat=True), 0, 360)
    yield row(io(Request.URING_IO_VEC, iovecs=scattered(4, KIB), fixed=0, compat=True), 0)
    for request in (r for r in (*ADMIN, *IO) if r not in VECTORED):
        # A 32-bit kernel would not see the upper half of a pointer.
        yield row(either(request, address=1 << 32 | ARENA, compat=True), 0)
        yield row(either(request, address=1 << 32 | ARENA), -EFAULT)
    yield row(command_for(Request.RESCAN, "ctrl", compat=True), 0)
    yield row(command_for(Request.RESET, "ctrl", compat=True, **NOBODY), -EACCES)


def the_packed_layout():
    packed = {"request": Request.SUBMIT_IO32, "compat": True}
    for node in NAMESPACE_NODES:
        yield from (row(io(opcode=op, node=node, **packed), 0) for op in (READ, WRITE))
    yield row(io(node="ctrl", **packed), -ENOTTY)
    yield row(io(cdw11=1, **packed), LBA_OUT_OF_RANGE)
    yield row(io(opcode=WRITE, **packed, **READER), -EACCES)


def effects():
    """SUBMIT_IO takes its length from the block size that the driver believes in."""
    block = io(Request.SUBMIT_IO, node="lone-ng", cdw12=0)
    for request, lbaf, size in ((Request.ADMIN_CMD, 4, PAGE), (Request.ADMIN64_CMD, 0, BLOCK)):
        yield row(
            command_for(request, "lone-ng", opcode=0x80, nsid=LONE_NSID, cdw10=lbaf, iovecs=[]), 0
        )
        yield row(block, 0, data=bytes(size).ljust(PAGE, POISON))


def stalled(request, value, during="", **fields):
    slow = {"node": "slow", "nsid": SLOW_NSID}
    yield row(io(Request.IO_CMD, WRITE, size=IOMMU_LIMIT, **slow), 0)
    yield row(io(request, WRITE, **slow, **fields), value, during=during)


def timeouts():
    for request in (*ADMIN_IOCTLS, Request.URING_ADMIN):
        yield row(admin(request, AWAIT_EVENT, timeout_ms=100), -EINTR)
        yield row(admin(request, timeout_ms=2**32 - 1), 0)
    for request in (*ADMIN, *IO_COMMANDS, *IO_SQES):
        yield row(either(request, timeout_ms=20_000), 0)
    for way in ({"fixed": 0}, {"ring": POLLED}):
        yield from (
            row(io(r, op, timeout_ms=20_000, **way), 0) for r in IO_SQES for op in (READ, WRITE)
        )
    yield from stalled(Request.IO64_CMD, -EINTR, timeout_ms=100)
    yield from stalled(Request.URING_IO, -EINTR, timeout_ms=100, ring=POLLED)
    # The tag's next command has the default again.
    yield from stalled(Request.URING_IO, 0, ring=POLLED)
    yield from (row(io(r), 0) for r in IO)


def killed_callers():
    odd = [(ARENA + 1, PAGE)]
    yield from stalled(Request.IO_CMD, -signal.SIGKILL, "kill")
    yield from stalled(Request.URING_IO, -signal.SIGKILL, "kill", iovecs=odd)
    yield from (row(io(r), 0) for r in IO)


def removal():
    yield from stalled(Request.URING_IO, ANY, "unbind")
    # The descriptors stay dead when the device comes back.
    for before in ("", "bind"):
        yield row(command_for(Request.ID, "ng"), NSID, before=before)
        for node in NAMESPACE_NODES:
            yield row(command_for(Request.ID, node), NSID)
            yield from (row(either(r, node=node), -ENODEV) for r in (*ADMIN_IOCTLS, *IO_IOCTLS))
        yield from (row(either(r), -ENODEV) for r in (*ADMIN, *IO_SQES))
        yield row(io(Request.URING_IO, ring=POLLED, fixed=0), -ENODEV)
        yield row(io(Request.IO_CMD, node="ctrl"), -ENOTTY)
        yield row(command_for(Request.RESET, "ctrl"), -EBUSY)
        yield row(command_for(Request.SUBSYS_RESET, "ctrl"), -ENOTTY)
        yield row(command_for(Request.RESCAN, "ctrl"), 0)


NSID_MISMATCH = r"nsid \(\d+\) in cmd does not match nsid \(\d+\) of namespace"
#: Each part of the table, and the warnings that it may cause.
TABLE = {
    requests_and_nodes: ["NVME_IOCTL_IO_CMD", "resetting controller", NSID_MISMATCH],
    statuses_and_results: [],
    buffers: [],
    long_transfers: [],
    kernel_memory: [],
    bad_input: [NSID_MISMATCH],
    lengths: [],
    permissions: ["NVME_IOCTL_IO_CMD", NSID_MISMATCH],
    compat_32_bit: [],
    the_packed_layout: [],
    effects: [],
    timeouts: ["timeout", "Abort status"],
    killed_callers: [],
    removal: ["resetting controller"],
}
MARKS = {
    the_packed_layout: pytest.mark.rnvme_only(
        "C gives ENOTTY: its #ifdef of COMPAT_FOR_U64_ALIGNMENT lacks the CONFIG_"
    ),
    kernel_memory: pytest.mark.rnvme_only("C overwrites the rest of a bounced buffer with zeroes"),
    lengths: pytest.mark.rnvme_only("C leaves lengths to the drive, and reports no failed copy"),
}


# Running it.


def nodes_of(driver):
    def generic(disk):
        return disk.path.replace("nvme", "ng")

    disk = driver.wait_for_disk(nsid=NSID)
    serials = {"ctrl": "lab0", "lone": "lone", "empty": "empty"}
    return {
        **{node: f"/dev/{driver.controller(s).split('/')[-1]}" for node, s in serials.items()},
        "disk": disk.path,
        "partition": f"{disk.path}p1",
        "ng": generic(disk),
        "slow": generic(driver.disk(nsid=SLOW_NSID)),
        "lone-ng": generic(driver.disk("lone", LONE_NSID)),
    }


def is_write(command):
    return (
        command.request not in ADMIN and command.opcode == WRITE and command.node in NAMESPACE_NODES
    )


def with_own_blocks(step, number):
    """Give a Write data and blocks of its own."""
    if not is_write(step.command):
        return step
    data = random.Random(number).randbytes((step.command.cdw12 + 1) * BLOCK)
    lba = (SCRATCH + number * MIB) // BLOCK
    return step._replace(command=step.command._replace(cdw10=lba), write_data=data)


def mismatches(guest, expected, step, outcome):
    if (outcome.value, outcome.result) != (expected.value, expected.result):
        yield f"gave {outcome.value, outcome.result}, not {expected.value, expected.result}"
    if not outcome.data[expected.data_offset :].startswith(expected.data):
        yield f"left the wrong data: {outcome.data[expected.data_offset :][:16].hex()}..."
    if outcome.wrote_outside:
        yield "wrote outside its buffer"
    if outcome.seconds > LONGEST_SECONDS:
        yield f"took {outcome.seconds:.0f} s"
    if is_write(step.command):
        stored = guest.read_image(step.command.cdw10 * BLOCK, len(step.write_data), nsid=NSID)
        if stored != (bytes(len(stored)) if outcome.value else step.write_data):
            yield "left the wrong data on the drive"


def describe(command):
    name = next((r.name for r in Request if r == command.request), hex(command.request))
    fields = {k: v for k, v in command._asdict().items() if v != Command._field_defaults.get(k, v)}
    return f"{name} on {command.node} {str(fields)[:300]}"


@pytest.mark.parametrize(
    "part", [pytest.param(p, id=p.__name__, marks=MARKS.get(p, ())) for p in TABLE]
)
@pytest.mark.parametrize("kernel", ["fast", pytest.param("debug", marks=pytest.mark.full)])
def test_the_table(boot, kernel, part):
    iommu = kernel == "debug" and part is not long_transfers
    guest = boot(Machine(CONTROLLERS, kernel, iommu=iommu, qemu_args=THROTTLE), 600)
    guest.allow_warnings(*TABLE[part])
    with guest.image(nsid=NSID).open("wb") as image:
        image.write(PARTITION_TABLE.ljust(FIRST_LBA * BLOCK, b"\0") + CONTENTS)
        image.truncate(GIB)
    rows = list(part())
    steps = [with_own_blocks(expected.step, number) for number, expected in enumerate(rows)]

    driver = Driver(guest)
    passthrough.expect_resets(driver)
    driver.load(poll_queues=1)
    outcomes = passthrough.run(driver, nodes_of(driver), steps)
    found = [
        f"{describe(expected.step.command)} {fault}"
        for expected, step, outcome in zip(rows, steps, outcomes, strict=True)
        for fault in mismatches(guest, expected, step, outcome)
    ]
    if found:
        pytest.fail("\n".join([f"{len(found)} faults in {len(rows)} rows:", *found]), pytrace=False)
    driver.wait_for_disk(nsid=NSID)
    passthrough.unload(driver)
