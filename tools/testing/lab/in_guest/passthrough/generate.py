# SPDX-License-Identifier: GPL-2.0
"""Random calls: valid ones, of which about half then get a field or two spoiled.

Two things that the driver trusts root with are left out, since either lets the
drive overwrite the driver's own memory: see `_MANAGES_QUEUES` and `_contained`.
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
# Delete and Create for both kinds of queue, Virtualization Management, Doorbell Buffer Config.
_MANAGES_QUEUES = (0x00, 0x01, 0x04, 0x05, 0x1C, 0x7C)
# Copy. After a bad source range QEMU accounts for I/O that it never started, and may abort.
_ENDS_QEMU, _WRITE = 0x19, 0x01

_WEIGHTS = dict.fromkeys(Request, 10) | {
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
_EXTENDED_LBAS = 1 << 4


def _word(rng: Random) -> int:
    return rng.choice((0, 1, 0xFFFF, 0xFFFFFFFF, 1 << rng.randrange(32), rng.getrandbits(32)))


def _buffer(rng: Random, call: Command, size: int) -> Command:
    step = rng.choice((1, 4, 512, PAGE))
    count = rng.choice((0, 1, 3, 8, 140)) if call.request in VECTORED else 0
    cuts = sorted({0, size, *(rng.randrange(0, size, step) for _ in range(count))})
    lengths = (end - start for start, end in pairwise(cuts))
    return call._replace(
        iovecs=[(rng.randrange(ARENA + PAGE, UNMAPPED - n + 1, step), n) for n in lengths]
    )


def _admin(rng: Random, call: Command) -> Command:
    if rng.random() < 0.03:
        # These stop or remove the disks for a while.
        return rng.choice(
            (
                call._replace(opcode=FORMAT, cdw10=rng.choice((0, 0, 0, 4, rng.getrandbits(9)))),
                call._replace(opcode=ATTACHMENT, iovecs=[CONTROLLER_LIST]),
                call._replace(opcode=ATTACHMENT, nsid=NSIDS[-1], iovecs=[CONTROLLER_LIST], cdw10=1),
                call._replace(opcode=ASYNC_EVENT),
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
    call = call._replace(opcode=opcode, cdw10=cdw10, cdw11=_word(rng) if opcode == 0x09 else 0)
    return _buffer(rng, call, PAGE * rng.choice((1, 1, 1, 2, 5)))


def _io(rng: Random, call: Command) -> Command:
    # Flush, Write, Read, Compare, Write Zeroes, Dataset Management and Verify.
    opcode = rng.choice((0x00, 0x01, 0x01, 0x02, 0x02, 0x02, 0x02, 0x05, 0x08, 0x09, 0x0C))
    blocks = 1024 if rng.random() < 0.01 else rng.choice((1, 1, 2, 8, 9, 17, 64))
    call = call._replace(opcode=opcode, cdw10=rng.randrange(2048), cdw12=blocks - 1)
    return _buffer(rng, call, blocks * rng.choice((512, 512, 512, PAGE if blocks < 256 else 512)))


def _bad_piece(rng: Random, call: Command) -> Command:
    iovecs = list(call.iovecs) or [(ARENA + PAGE, PAGE)]
    index = rng.randrange(len(iovecs))
    address, length = iovecs[index]
    iovecs[index] = rng.choice(
        (
            (rng.choice(_BAD_ADDRESSES), length),
            (address, rng.choice((*_BAD_LENGTHS, 1 << 63))),
            (address, rng.randrange(2 * PAGE)),
        )
    )
    return call._replace(iovecs=iovecs)


_SPOILERS: tuple[Callable[[Random, Command], Command], ...] = (
    _bad_piece,
    _bad_piece,
    lambda rng, call: call._replace(opcode=rng.getrandbits(8)),
    lambda rng, call: call._replace(flags=1 << rng.randrange(8)),
    lambda rng, call: call._replace(nsid=rng.choice((*NSIDS, _word(rng)))),
    lambda rng, call: call._replace(cdw2=_word(rng), cdw3=_word(rng), cdw13=_word(rng)),
    lambda rng, call: call._replace(cdw10=_word(rng)),
    lambda rng, call: call._replace(cdw11=_word(rng), cdw14=_word(rng), cdw15=_word(rng)),
    lambda rng, call: call._replace(cdw12=_word(rng)),
    lambda rng, call: call._replace(timeout_ms=_word(rng)),
    lambda rng, call: call._replace(address=rng.choice(_BAD_ADDRESSES)),
    lambda rng, call: call._replace(length=rng.choice(_BAD_LENGTHS)),
    lambda rng, call: call._replace(argument=rng.choice((0, UNMAPPED, READ_ONLY, KERNEL))),
    lambda rng, call: call._replace(metadata=(rng.choice((ARENA, UNMAPPED)), _word(rng))),
    lambda rng, call: call._replace(fixed=rng.choice((0, 1, 0xFFFF))),
    lambda rng, call: call._replace(request=call.request ^ 1 << rng.randrange(16, 32)),
)


def _contained(call: Command) -> Command:
    """Keep the drive from mistaking a PRP list for data, or data for a list.

    I/O commands use SGLs, which have lengths. QEMU's admin commands move a page
    at most, so a buffer of more than that must start on a page boundary. What
    overruns a shorter one goes to address 0, where the IOMMU stops it.
    """
    if call.request not in ADMIN:
        return call._replace(opcode=_WRITE) if call.opcode == _ENDS_QEMU else call
    if call.opcode in _MANAGES_QUEUES:
        call = call._replace(opcode=IDENTIFY)
    if call.opcode == FORMAT:
        # Separate metadata would have a pointer without a length.
        call = call._replace(cdw10=call.cdw10 | _EXTENDED_LBAS)
    if call.opcode == ASYNC_EVENT:
        # Only the driver's timeout or a reset ends it, and the caller does not wait for those.
        call = call._replace(timeout_ms=200)
    if max(sum(length for _, length in call.iovecs), call.length or 0) > PAGE:
        call = call._replace(iovecs=[(a - a % PAGE, length) for a, length in call.iovecs])
    return call


def _finish(rng: Random, call: Command) -> Command:
    if call.ring is not None:
        flags = rng.choice((0, 0, 0, 0, 0, 0, ASYNC, LINK, HARDLINK))
        call = call._replace(sqe_flags=flags, fixed=rng.choice((None, 0)))
    call = _admin(rng, call) if call.request in ADMIN else _io(rng, call)
    for _ in range(rng.choice((0, 0, 0, 1, 1, 2))):
        call = rng.choice(_SPOILERS)(rng, call)
    return _contained(call)


def batch(rng: Random) -> tuple[int, list[Command]]:
    """Return an NSID, and calls for one of its nodes that `Caller.batch` takes together."""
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
    return nsid, [_finish(rng, common) for _ in range(count)]


def text(rng: Random) -> bytes:
    """Return something to write to an attribute."""
    number = rng.choice((0, 1, -1, 30, 5000, 1 << 31, 1 << 32, 1 << 64, rng.getrandbits(16)))
    word = rng.choice(("on", "off", "Y", "n", "numa", "round-robin", "queue-depth", "", " 1", "%s"))
    value = rng.choice((str(number), str(number), hex(number), word, word, "9" * 5000)).encode()
    return rng.choice((value, value + b"\n", value + b"\n", value + b"\0x", rng.randbytes(9)))
