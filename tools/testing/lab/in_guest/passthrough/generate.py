# SPDX-License-Identifier: GPL-2.0
"""Generates random passthrough commands. Each starts valid, and about half are then mutated.

The driver trusts root not to manage its queues, and to give a buffer that fits the command. Either
mistake lets the drive overwrite the driver's own memory, so `_make_safe` rules both out.
"""

from collections.abc import Callable
from itertools import pairwise
from random import Random

from .abi import (
    ADMIN,
    ASYNC,
    BIG_RING,
    CQE32,
    HARDLINK,
    IOPOLL,
    LINK,
    SQE128,
    URING,
    VECTORED,
    Command,
    Request,
)
from .memory import ARENA, ARENA_SIZE, KERNEL, PAGE, READ_ONLY, UNMAPPED, VECTOR_SLOTS

NSIDS = (1, 2)
#: The start of the arena holds a controller list, for Namespace Attachment.
CONTROLLER_LIST = (ARENA, PAGE)

IDENTIFY, ASYNC_EVENT, ATTACHMENT, FORMAT = 0x06, 0x0C, 0x15, 0x80
#: Delete and Create for both kinds of queue, Virtualization Management, Doorbell Buffer Config.
_MANAGES_QUEUES = (0x00, 0x01, 0x04, 0x05, 0x1C, 0x7C)
# Copy is replaced with Write. After a bad source range, QEMU accounts for I/O that it never
# started, and may abort.
_COPY, _WRITE = 0x19, 0x01

_WEIGHTS = dict.fromkeys(Request, 10) | {
    Request.URING_IO: 25,
    Request.ID: 3,
    Request.RESCAN: 2,
    Request.SUBSYS_RESET: 1,
    Request.RESET: 1,
}
_CONTROLS = (Request.RESET, Request.SUBSYS_RESET, Request.RESCAN)
_BAD_ADDRESSES = (
    0,
    1,
    UNMAPPED,
    UNMAPPED - 4,
    UNMAPPED - 511,
    READ_ONLY,
    KERNEL,
    1 << 47,
    (1 << 64) - 4,
)
_BAD_LENGTHS = (0, 1025, (512 << 10) + 4, ARENA_SIZE, 1 << 31, (1 << 32) - 1)
#: The bit of Format NVM that puts metadata inside the data buffer.
_EXTENDED_LBAS = 1 << 4


def _dword(rng: Random) -> int:
    return rng.choice((0, 1, 0xFFFF, 0xFFFFFFFF, 1 << rng.randrange(32), rng.getrandbits(32)))


def _with_buffer(rng: Random, command: Command, size: int) -> Command:
    """Give a command a buffer of this size, in random segments at random places in the arena."""
    step = rng.choice((1, 4, 512, PAGE))
    count = rng.choice((0, 1, 3, 8, 140)) if command.request in VECTORED else 0
    cuts = sorted({0, size, *(rng.randrange(0, size, step) for _ in range(count))})
    lengths = (end - start for start, end in pairwise(cuts))
    return command._replace(
        iovecs=[(rng.randrange(ARENA + PAGE, UNMAPPED - n + 1, step), n) for n in lengths]
    )


def _admin(rng: Random, command: Command) -> Command:
    """Turn a command into a valid admin command."""
    # These commands are rare, because they stop or remove the disks for a while.
    if rng.random() < 0.03:
        return rng.choice(
            (
                command._replace(opcode=FORMAT, cdw10=rng.choice((0, 0, 0, 4, rng.getrandbits(9)))),
                command._replace(opcode=ATTACHMENT, iovecs=[CONTROLLER_LIST]),
                command._replace(
                    opcode=ATTACHMENT, nsid=NSIDS[-1], iovecs=[CONTROLLER_LIST], cdw10=1
                ),
                command._replace(opcode=ASYNC_EVENT),
            )
        )
    selector = rng.randrange(0x20)
    opcode, cdw10 = rng.choice(
        (
            (IDENTIFY, rng.randrange(4)),
            (IDENTIFY, selector),
            (0x02, 127 << 16 | rng.randrange(1, 6)),  # Get Log Page
            (0x08, rng.randrange(8) << 16 | rng.randrange(3)),  # Abort
            (0x09, selector),  # Set Features
            (0x0A, selector),  # Get Features
        )
    )
    command = command._replace(
        opcode=opcode, cdw10=cdw10, cdw11=_dword(rng) if opcode == 0x09 else 0
    )
    return _with_buffer(rng, command, PAGE * rng.choice((1, 1, 1, 2, 5)))


def _io(rng: Random, command: Command) -> Command:
    """Turn a command into a valid I/O command."""
    # Flush, Write, Read, Compare, Write Zeroes, Dataset Management and Verify.
    opcode = rng.choice((0x00, 0x01, 0x01, 0x02, 0x02, 0x02, 0x02, 0x05, 0x08, 0x09, 0x0C))
    blocks = 1024 if rng.random() < 0.01 else rng.choice((1, 1, 2, 8, 9, 17, 64))
    command = command._replace(opcode=opcode, cdw10=rng.randrange(2048), cdw12=blocks - 1)
    return _with_buffer(
        rng, command, blocks * rng.choice((512, 512, 512, PAGE if blocks < 256 else 512))
    )


def _direct(rng: Random, command: Command) -> Command:
    """Turn a command into a Write or a Read that needs no request, even behind an IOMMU."""
    blocks, page = rng.randint(1, 8), rng.randrange(ARENA + PAGE, UNMAPPED, PAGE)
    address = page + rng.randrange(0, PAGE - blocks * 512 + 1, 4)
    command = command._replace(opcode=rng.choice((0x01, 0x02)), cdw10=rng.randrange(2048))
    return command._replace(cdw12=blocks - 1, iovecs=[(address, blocks * 512)], fixed=0)


def _bad_iovec(rng: Random, command: Command) -> Command:
    iovecs = list(command.iovecs) or [(ARENA + PAGE, PAGE)]
    index = rng.randrange(len(iovecs))
    address, length = iovecs[index]
    iovecs[index] = rng.choice(
        (
            (rng.choice(_BAD_ADDRESSES), length),
            (address, rng.choice((*_BAD_LENGTHS, 1 << 63))),
            (address, rng.randrange(2 * PAGE)),
        )
    )
    return command._replace(iovecs=iovecs)


_MUTATIONS: tuple[Callable[[Random, Command], Command], ...] = (
    _bad_iovec,
    _bad_iovec,
    lambda rng, command: command._replace(opcode=rng.getrandbits(8)),
    lambda rng, command: command._replace(flags=1 << rng.randrange(8)),
    lambda rng, command: command._replace(nsid=rng.choice((*NSIDS, _dword(rng)))),
    lambda rng, command: command._replace(cdw2=_dword(rng), cdw3=_dword(rng), cdw13=_dword(rng)),
    lambda rng, command: command._replace(cdw10=_dword(rng)),
    lambda rng, command: command._replace(cdw11=_dword(rng), cdw14=_dword(rng), cdw15=_dword(rng)),
    lambda rng, command: command._replace(cdw12=_dword(rng)),
    lambda rng, command: command._replace(timeout_ms=_dword(rng)),
    lambda rng, command: command._replace(address=rng.choice(_BAD_ADDRESSES)),
    lambda rng, command: command._replace(length=rng.choice(_BAD_LENGTHS)),
    lambda rng, command: command._replace(argument=rng.choice((0, UNMAPPED, READ_ONLY, KERNEL))),
    lambda rng, command: command._replace(metadata=(rng.choice((ARENA, UNMAPPED)), _dword(rng))),
    lambda rng, command: command._replace(fixed=rng.choice((0, 1, 0xFFFF))),
    lambda rng, command: command._replace(request=command.request ^ 1 << rng.randrange(16, 32)),
)


def _make_safe(command: Command) -> Command:
    """Change a command so that it can harm neither the driver's memory nor QEMU.

    PRPs have no length, so a drive that transfers more than the buffer holds can mistake a PRP list
    for data, or data for a list. I/O commands are safe, because they use SGLs. QEMU's admin
    commands transfer one page at most, so a longer buffer, which may have a list, is aligned to a
    page. An overrun of a shorter buffer goes to address 0, where the IOMMU stops it.
    """
    if command.request not in ADMIN:
        return command._replace(opcode=_WRITE) if command.opcode == _COPY else command
    if command.opcode in _MANAGES_QUEUES:
        command = command._replace(opcode=IDENTIFY)
    if command.opcode == FORMAT:
        # A separate metadata buffer would be a pointer without a length.
        command = command._replace(cdw10=command.cdw10 | _EXTENDED_LBAS)
    if command.opcode == ASYNC_EVENT:
        # Only a timeout or a reset ends this command, so make the timeout short.
        command = command._replace(timeout_ms=200)
    if max(sum(length for _, length in command.iovecs), command.length or 0) > PAGE:
        command = command._replace(iovecs=[(a - a % PAGE, length) for a, length in command.iovecs])
    return command


def _fill_in(rng: Random, command: Command) -> Command:
    if command.ring is not None:
        flags = rng.choice((0, 0, 0, 0, 0, 0, ASYNC, LINK, HARDLINK))
        command = command._replace(sqe_flags=flags, fixed=rng.choice((None, 0)))
    if command.request in ADMIN:
        command = _admin(rng, command)
    elif command.request == Request.URING_IO and rng.random() < 0.6:
        command = _direct(rng, command)
    else:
        command = _io(rng, command)
    for _ in range(rng.choice((0, 0, 0, 1, 1, 2))):
        command = rng.choice(_MUTATIONS)(rng, command)
    return _make_safe(command)


def batch(rng: Random) -> tuple[int, list[Command]]:
    """Return an NSID, and commands for one node that `Submitter.batch` can take together."""
    (request,) = rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
    if request in _CONTROLS or (request in ADMIN and request in URING):
        node = "controller"
    else:
        node = "generic" if request in URING else rng.choice(("disk", "generic"))
    if rng.random() < 0.1:
        node = rng.choice(("controller", "disk", "generic"))
    ring = None
    if request in URING:
        (ring,) = rng.choices((BIG_RING, BIG_RING | IOPOLL, SQE128, CQE32), (20, 10, 1, 1))
    nsid = rng.choice(NSIDS)
    common = Command(
        request,
        node,
        nsid=nsid,
        ring=ring,
        privileged=rng.random() < (0.3 if request == Request.RESET else 0.85),
        writable=rng.random() < 0.85,
        compat=rng.random() < 0.15,
    )
    count = 1 if ring is None else rng.choice((1, 1, 2, 4, VECTOR_SLOTS))
    return nsid, [_fill_in(rng, common) for _ in range(count)]


def text(rng: Random) -> bytes:
    """Return random bytes to write to a sysfs attribute."""
    number = rng.choice((0, 1, -1, 30, 5000, 1 << 31, 1 << 32, 1 << 64, rng.getrandbits(16)))
    word = rng.choice(("on", "off", "Y", "n", "numa", "round-robin", "queue-depth", "", " 1", "%s"))
    value = rng.choice((str(number), str(number), hex(number), word, word, "9" * 5000)).encode()
    return rng.choice((value, value + b"\n", value + b"\n", value + b"\0x", rng.randbytes(9)))
