# SPDX-License-Identifier: GPL-2.0
"""Memory at fixed addresses below 4 GiB, so that a call can name it, from 32 bits too."""

import ctypes
import mmap
import os

PAGE = 4096

ARGUMENT = 0x7000_0000
#: A view of the page at ARGUMENT that cannot be written.
READ_ONLY = 0x7001_0000
VECTORS = 0x7002_0000
VECTOR_SIZE = 8 * PAGE
VECTOR_SLOTS = 16
#: For data. Every ring has it as its registered buffer.
ARENA = 0x7020_0000
ARENA_SIZE = 2 << 20
#: Nothing is mapped here.
UNMAPPED = ARENA + ARENA_SIZE
KERNEL = 0xFFFF_FFFF_8100_0000

_LIBC = ctypes.CDLL(None, use_errno=True)
_MAP_FIXED_NOREPLACE = 0x100000
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


def _map(address: int, size: int, protection: int, fd: int = -1) -> None:
    call = _LIBC.mmap
    call.restype, call.argtypes = ctypes.c_long, [ctypes.c_long] * 6
    kind = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS if fd < 0 else mmap.MAP_SHARED
    if call(address, size, protection, kind | _MAP_FIXED_NOREPLACE, fd, 0) != address:
        raise OSError(ctypes.get_errno(), f"cannot map {address:#x}")


def set_up() -> None:
    """Map all of it. A process does this once."""
    page = os.memfd_create("argument")
    os.ftruncate(page, PAGE)
    _map(ARGUMENT, PAGE, _READ_WRITE, page)
    _map(READ_ONLY, PAGE, mmap.PROT_READ, page)
    os.close(page)
    _map(VECTORS, VECTOR_SLOTS * VECTOR_SIZE, _READ_WRITE)
    _map(ARENA, ARENA_SIZE, _READ_WRITE)


def discard(page: int) -> None:
    """Make the next use of a page a fault."""
    _LIBC.madvise(ctypes.c_void_p(page), ctypes.c_size_t(PAGE), mmap.MADV_DONTNEED)


def in_arena(address: int, length: int) -> bool:
    """Whether all of a piece is in the arena."""
    return ARENA <= address <= address + length <= UNMAPPED


def holds(address: int, data: bytes) -> bool:
    """Compare without a copy."""
    return not _LIBC.memcmp(ctypes.c_void_p(address), data, ctypes.c_size_t(len(data)))


def write(address: int, data: bytes) -> None:
    """Store bytes."""
    ctypes.memmove(address, data, len(data))


def read(address: int, length: int) -> bytes:
    """Load bytes."""
    return ctypes.string_at(address, length)
