# SPDX-License-Identifier: GPL-2.0
"""Tries well-formed ioctls on device nodes, and prints what each one did as JSON.

Usage: python3 -m passthrough.survey NODE:NSID...

The parity test compares this output between the two drivers. Every ioctl is issued as a 64-bit
and as a 32-bit process would, and none changes the drive.
"""

import errno
import json
import os
import sys
import zlib
from collections.abc import Iterator

from . import memory
from .abi import POISON, Command, Request
from .memory import ARENA, ARGUMENT, PAGE, VECTORS
from .syscall import IOCTL, syscall

#: The ioctls of other subsystems that reach the driver, and a number that nobody has defined.
_OTHER_REQUESTS = {
    "HDIO_GETGEO": 0x0301,
    "IOC_PR_REGISTER": 0x401870C8,
    "IOC_OPAL_GET_STATUS": 0x800870EC,
    "unknown": 0x4E7F,
}
#: The features that a driver may set by itself.
_FEATURES = {"write cache": 0x06, "queues": 0x07, "events": 0x0B, "host behaviour": 0x16}

_GET_LOG_PAGE, _IDENTIFY, _GET_FEATURES = 0x02, 0x06, 0x0A
_READ, _COMPARE = 0x02, 0x05
_RESERVED_OPCODE = 0x7E

#: The size of the largest ioctl structure.
_ARGUMENT_SIZE = 80
#: All buffers lie in this much of the arena.
_DATA_SIZE = 2 * PAGE


def _command(
    request: Request, opcode: int, nsid: int = 0, cdw10: int = 0, length: int = PAGE
) -> Command:
    return Command(request, "", opcode, nsid, cdw10=cdw10, iovecs=[(ARENA, length)])


def _commands(nsid: int) -> Iterator[tuple[str, Command]]:
    """Yield the ioctls that carry an NVMe command, each with its name."""
    for width, admin, io in (
        ("", Request.ADMIN_CMD, Request.IO_CMD),
        ("64", Request.ADMIN64_CMD, Request.IO64_CMD),
    ):
        yield f"ADMIN{width} identify controller", _command(admin, _IDENTIFY, cdw10=1)
        yield f"ADMIN{width} identify namespace", _command(admin, _IDENTIFY, nsid)
        yield f"ADMIN{width} firmware log", _command(admin, _GET_LOG_PAGE, 0, 127 << 16 | 3, 512)
        yield f"ADMIN{width} reserved opcode", _command(admin, _RESERVED_OPCODE)
        for name, feature in _FEATURES.items():
            yield f"ADMIN{width} get {name}", _command(admin, _GET_FEATURES, cdw10=feature)
        yield f"IO{width} read", _command(io, _READ, nsid)
        yield f"IO{width} read past the end", _command(io, _READ, nsid, cdw10=1 << 31)
        yield f"IO{width} reserved opcode", _command(io, _RESERVED_OPCODE, nsid)
    iovecs = [(ARENA + PAGE - 256, 256), (ARENA + PAGE, PAGE - 256)]
    yield "IO64_VEC read", Command(Request.IO64_CMD_VEC, "", _READ, nsid, iovecs=iovecs)
    yield "SUBMIT_IO read", _command(Request.SUBMIT_IO, _READ)
    yield "SUBMIT_IO compare", _command(Request.SUBMIT_IO, _COMPARE)
    yield "SUBMIT_IO packed read", _command(Request.SUBMIT_IO32, _READ)


def _ioctls(nsid: int, *, compat: bool) -> Iterator[tuple[str, int, bytes]]:
    """Yield each ioctl's name, request and argument, once its iovec array is in memory."""
    yield "ID", Request.ID, b""
    for name, native in _commands(nsid):
        command = native._replace(compat=compat)
        memory.write(VECTORS, command.iovec_array())
        yield name, command.request, command.structure(VECTORS)
    yield "SUBSYS_RESET", Request.SUBSYS_RESET, b""
    yield "RESCAN", Request.RESCAN, b""
    for name, request in _OTHER_REQUESTS.items():
        yield name, request, b""


def _try(fd: int, request: int, argument: bytes, *, compat: bool) -> str:
    """Issue an ioctl, and describe its result, its buffer and the changes to its argument."""
    before = argument.ljust(_ARGUMENT_SIZE, b"\0")
    memory.write(ARGUMENT, before.ljust(PAGE, b"\0"))
    memory.write(ARENA, POISON * _DATA_SIZE)
    result = syscall(IOCTL, fd, request, ARGUMENT, compat=compat)
    after = memory.read(ARGUMENT, len(before))
    written = [f"{n}={new:02x}" for n, new in enumerate(after) if new != before[n]]
    outcome = errno.errorcode[-result] if result < 0 else hex(result)
    return " ".join([outcome, f"data={zlib.crc32(memory.read(ARENA, _DATA_SIZE)):08x}", *written])


def _survey(node: str, nsid: int) -> dict[str, str]:
    outcomes = {}
    fd = os.open(node, os.O_RDWR)
    for bits, compat in ((64, False), (32, True)):
        for name, request, argument in _ioctls(nsid, compat=compat):
            outcomes[f"{name} ({bits})"] = _try(fd, request, argument, compat=compat)
    os.close(fd)
    return outcomes


if __name__ == "__main__":
    memory.set_up()
    targets = (word.split(":") for word in sys.argv[1:])
    print(json.dumps({node: _survey(node, int(nsid)) for node, nsid in targets}))
