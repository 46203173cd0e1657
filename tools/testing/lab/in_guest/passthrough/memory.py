# SPDX-License-Identifier: GPL-2.0
"""The memory that commands refer to, mapped at fixed addresses.

Fixed addresses let a test on the host name a buffer. They lie below 4 GiB, so that the 32-bit
system calls can use them too.
"""

import ctypes
import mmap
import os

PAGE = 4096

#: A page for the structure that a system call takes.
ARGUMENT = 0x7000_0000
#: A read-only mapping of the page at ARGUMENT.
READ_ONLY = 0x7001_0000
#: Slots for iovec arrays, one for each command of a batch.
VECTORS = 0x7002_0000
VECTOR_SIZE = 8 * PAGE
VECTOR_SLOTS = 16
#: The area for data buffers. Every io_uring has it as its registered buffer.
ARENA = 0x7020_0000
ARENA_SIZE = 2 << 20
#: The first address after the arena, at which nothing is mapped.
UNMAPPED = ARENA + ARENA_SIZE
#: An address in the kernel's half of the address space.
KERNEL = 0xFFFF_FFFF_8100_0000

_LIBC = ctypes.CDLL(None, use_errno=True)
_MAP_FIXED_NOREPLACE = 0x100000
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


def _map(address: int, size: int, protection: int, fd: int = -1) -> None:
    libc_mmap = _LIBC.mmap
    libc_mmap.restype, libc_mmap.argtypes = ctypes.c_long, [ctypes.c_long] * 6
    kind = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS if fd < 0 else mmap.MAP_SHARED
    if libc_mmap(address, size, protection, kind | _MAP_FIXED_NOREPLACE, fd, 0) != address:
        raise OSError(ctypes.get_errno(), f"cannot map {address:#x}")


def set_up() -> None:
    """Map all the areas. Each process does this once."""
    page = os.memfd_create("argument")
    os.ftruncate(page, PAGE)
    _map(ARGUMENT, PAGE, _READ_WRITE, page)
    _map(READ_ONLY, PAGE, mmap.PROT_READ, page)
    os.close(page)
    _map(VECTORS, VECTOR_SLOTS * VECTOR_SIZE, _READ_WRITE)
    _map(ARENA, ARENA_SIZE, _READ_WRITE)


def discard(page: int) -> None:
    """Drop a page, so that its next use causes a page fault."""
    _LIBC.madvise(ctypes.c_void_p(page), ctypes.c_size_t(PAGE), mmap.MADV_DONTNEED)


def in_arena(address: int, length: int) -> bool:
    """Return whether a range lies wholly in the arena."""
    return ARENA <= address <= address + length <= UNMAPPED


def equals(address: int, data: bytes) -> bool:
    """Return whether the memory at an address equals the data, without copying it."""
    return not _LIBC.memcmp(ctypes.c_void_p(address), data, ctypes.c_size_t(len(data)))


def write(address: int, data: bytes) -> None:
    """Store bytes."""
    ctypes.memmove(address, data, len(data))


def read(address: int, length: int) -> bytes:
    """Load bytes."""
    return ctypes.string_at(address, length)
