# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest, tries well-formed ioctls on nodes, and prints the outcomes as JSON.

Each argument is NODE:NSID. Every call is made as a 64-bit and as a 32-bit caller.
None changes the drive.
"""

import ctypes
import errno
import json
import mmap
import os
import struct
import sys
import zlib
from collections.abc import Callable, Iterator

MAP_32BIT = 0x40
PAGE = 4096
ARGUMENT, VECTOR, DATA, END = PAGE, PAGE + 512, 2 * PAGE, 4 * PAGE
UNTOUCHED = 0xA5A5A5A5

# push rbx; mov eax, 54 (ioctl); mov ebx, edi; mov ecx, esi; int 0x80; pop rbx; ret
IOCTL_32 = bytes.fromhex("53 b836000000 89fb 89f1 cd80 5b c3")

ID, RESCAN, SUBSYS_RESET, UNKNOWN = 0x4E40, 0x4E46, 0x4E45, 0x4E7F
ADMIN, ADMIN64 = 0xC0484E41, 0xC0504E47
IO, IO64, IO64_VEC = 0xC0484E43, 0xC0504E48, 0xC0504E49
SUBMIT_IO, SUBMIT_IO_PACKED = 0x40304E42, 0x402C4E42
HDIO_GETGEO, IOC_PR_REGISTER, IOC_OPAL_GET_STATUS = 0x0301, 0x401870C8, 0x800870EC

GET_LOG, IDENTIFY, GET_FEATURES, READ, COMPARE, RESERVED = 0x02, 0x06, 0x0A, 0x02, 0x05, 0x7E
#: Those that a driver may set on its own.
FEATURES = {"write cache": 0x06, "queues": 0x07, "events": 0x0B, "host behaviour": 0x16}

memory = mmap.mmap(-1, END, mmap.MAP_PRIVATE | MAP_32BIT, mmap.PROT_WRITE | mmap.PROT_EXEC)
base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
libc = ctypes.CDLL(None, use_errno=True)


def ioctl_64(fd: int, request: int) -> int:
    """Return the result or a negative errno."""
    result: int = libc.ioctl(fd, ctypes.c_ulong(request), ctypes.c_void_p(base + ARGUMENT))
    return -ctypes.get_errno() if result < 0 else result


def ioctl_32(fd: int, request: int) -> int:
    """Do the same through the system call entry of 32-bit programs."""
    function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_uint, ctypes.c_uint)(base)
    return int(function(fd, request, base + ARGUMENT))


def command(opcode: int, nsid: int, cdw10: int, at: int = DATA, length: int = PAGE) -> bytes:
    """Return a passthrough command that suits either width of result."""
    head = struct.pack("<B3xI16xQ4xII20xI", opcode, nsid, base + at, length, cdw10, 0)
    return head + struct.pack("<3I", *[UNTOUCHED] * 3)


def user_io(opcode: int) -> bytes:
    """Return the argument of SUBMIT_IO for the first block."""
    return struct.pack("<B15xQ24x", opcode, base + DATA)


def calls(nsid: int) -> Iterator[tuple[str, int, bytes]]:
    """Yield the name, the request and the argument of each call."""
    yield "ID", ID, b""
    for width, admin, io in (("", ADMIN, IO), ("64", ADMIN64, IO64)):
        yield f"ADMIN{width} identify controller", admin, command(IDENTIFY, 0, 1)
        yield f"ADMIN{width} identify namespace", admin, command(IDENTIFY, nsid, 0)
        yield f"ADMIN{width} firmware log", admin, command(GET_LOG, 0, 127 << 16 | 3, length=512)
        yield f"ADMIN{width} reserved opcode", admin, command(RESERVED, 0, 0)
        for name, feature in FEATURES.items():
            yield f"ADMIN{width} get {name}", admin, command(GET_FEATURES, 0, feature)
        yield f"IO{width} read", io, command(READ, nsid, 0)
        yield f"IO{width} read past the end", io, command(READ, nsid, 1 << 31)
        yield f"IO{width} reserved opcode", io, command(RESERVED, nsid, 0)
    yield "IO64_VEC read", IO64_VEC, command(READ, nsid, 0, VECTOR, 2)
    yield "SUBMIT_IO read", SUBMIT_IO, user_io(READ)
    yield "SUBMIT_IO compare", SUBMIT_IO, user_io(COMPARE)
    yield "SUBMIT_IO packed read", SUBMIT_IO_PACKED, user_io(READ)
    yield "SUBSYS_RESET", SUBSYS_RESET, b""
    yield "RESCAN", RESCAN, b""
    yield "HDIO_GETGEO", HDIO_GETGEO, b""
    yield "IOC_PR_REGISTER", IOC_PR_REGISTER, b""
    yield "IOC_OPAL_GET_STATUS", IOC_OPAL_GET_STATUS, b""
    yield "unknown", UNKNOWN, b""


def attempt(ioctl: Callable[[int, int], int], fd: int, request: int, argument: bytes) -> str:
    """Describe a call's result, and all that it wrote."""
    word = "I" if ioctl is ioctl_32 else "Q"
    pieces = (base + DATA + PAGE - 256, 256, base + DATA + PAGE, PAGE - 256)
    memory[ARGUMENT:END] = bytes(DATA - ARGUMENT) + b"\xa5" * (END - DATA)
    struct.pack_into(f"<4{word}", memory, VECTOR, *pieces)
    before = argument.ljust(80, b"\0")
    memory[ARGUMENT : ARGUMENT + len(before)] = before
    result = ioctl(fd, request)
    after = memory[ARGUMENT : ARGUMENT + len(before)]
    written = [f"{n}={new:02x}" for n, new in enumerate(after) if new != before[n]]
    outcome = errno.errorcode[-result] if result < 0 else hex(result)
    return " ".join([outcome, f"data={zlib.crc32(memory[DATA:END]):08x}", *written])


def survey(node: str, nsid: int) -> dict[str, str]:
    """Make every call on one node."""
    fd = os.open(node, os.O_RDWR)
    try:
        return {
            f"{name} ({bits})": attempt(ioctl, fd, request, argument)
            for bits, ioctl in ((64, ioctl_64), (32, ioctl_32))
            for name, request, argument in calls(nsid)
        }
    finally:
        os.close(fd)


if __name__ == "__main__":
    memory[: len(IOCTL_32)] = IOCTL_32
    targets = (word.split(":") for word in sys.argv[1:])
    print(json.dumps({node: survey(node, int(nsid)) for node, nsid in targets}))
