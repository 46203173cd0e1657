# SPDX-License-Identifier: GPL-2.0
"""Raw system calls, through the 64-bit entry or the 32-bit one."""

import ctypes
import functools
import mmap
from collections.abc import Callable

#: Each call's number on x86-64 and on i386.
IOCTL = (16, 54)
PREAD = (17, 180)
USERFAULTFD = (323, 374)
IO_URING_SETUP = (425, 425)
IO_URING_ENTER = (426, 426)
IO_URING_REGISTER = (427, 427)

# Two functions of (a, b, c, d, e, number). The sixth argument of the system call is 0.
_NATIVE = bytes.fromhex(
    "4c89c8"  # mov %r9, %rax
    "4989ca"  # mov %rcx, %r10
    "4531c9"  # xor %r9d, %r9d
    "0f05"  # syscall
    "c3"  # ret
)
# To the kernel, int $0x80 makes any process a 32-bit caller for that one call.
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
    page = mmap.mmap(-1, len(code), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code)
    prototype = ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_ulong] * 6)
    return prototype(ctypes.addressof(ctypes.c_char.from_buffer(page))), page


def syscall(numbers: tuple[int, int], *arguments: int, compat: bool = False) -> int:
    """Return what the kernel returns: an error is a negative errno."""
    function, _ = _load(_COMPAT if compat else _NATIVE)
    return function(*arguments, *[0] * (5 - len(arguments)), numbers[compat])
