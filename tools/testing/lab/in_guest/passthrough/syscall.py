# SPDX-License-Identifier: GPL-2.0
"""Raw system calls on x86-64, through the 64-bit or the 32-bit entry."""

import ctypes
import functools
import mmap
from collections.abc import Callable

# The number of each system call on x86-64 and on i386.
IOCTL = (16, 54)
PREAD = (17, 180)
USERFAULTFD = (323, 374)
IO_URING_SETUP = (425, 425)
IO_URING_ENTER = (426, 426)
IO_URING_REGISTER = (427, 427)

# The machine code of two C functions that take five arguments and the system call's number. The
# sixth argument of the system call is always 0.
_NATIVE = bytes.fromhex(
    "4c89c8"  # mov %r9, %rax
    "4989ca"  # mov %rcx, %r10
    "4531c9"  # xor %r9d, %r9d
    "0f05"  # syscall
    "c3"  # ret
)
# The kernel treats int $0x80 as a 32-bit system call, even from a 64-bit process.
_COMPAT = bytes.fromhex(
    "5355"  # push %rbx; push %rbp
    "4489c8"  # mov %r9d, %eax
    "89fb"  # mov %edi, %ebx
    "87ce"  # xchg %ecx, %esi
    "4489c7"  # mov %r8d, %edi
    "31ed"  # xor %ebp, %ebp
    "cd80"  # int $0x80
    "4898"  # cltq
    "5d5b"  # pop %rbp; pop %rbx
    "c3"  # ret
)


@functools.cache
def _load(code: bytes) -> tuple[Callable[..., int], mmap.mmap]:
    """Return machine code as a function, and its page, which the cache keeps mapped."""
    page = mmap.mmap(-1, len(code), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code)
    prototype = ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_ulong] * 6)
    return prototype(ctypes.addressof(ctypes.c_char.from_buffer(page))), page


def syscall(numbers: tuple[int, int], *arguments: int, compat: bool = False) -> int:
    """Make a system call, and return its result or a negative errno."""
    function, _ = _load(_COMPAT if compat else _NATIVE)
    return function(*arguments, *[0] * (5 - len(arguments)), numbers[compat])
