# SPDX-License-Identifier: GPL-2.0
"""A minimal io_uring. Unlike liburing, it can submit any bytes and use the 32-bit system calls."""

import errno
import mmap
import os
import struct
from collections.abc import Sequence

from . import memory
from .abi import CQE32, SQE128
from .memory import ARENA, ARENA_SIZE, ARGUMENT, VECTOR_SLOTS
from .syscall import IO_URING_ENTER, IO_URING_REGISTER, IO_URING_SETUP, syscall

_SETUP_SUBMIT_ALL = 1 << 7
_SETUP_NO_SQARRAY = 1 << 16
_ENTER_GETEVENTS = 1
_REGISTER_BUFFERS = 0
_OFF_SQES = 0x1000_0000

# These fields of struct io_uring_params: cq_entries, sq_off.tail, and cq_off's head, tail and cqes.
_PARAMS = struct.Struct("<4xI36xI32xII12xI16x")


class Ring:
    """A ring with the arena as its registered buffer."""

    def __init__(self, flags: int, *, compat: bool) -> None:
        self._compat = compat
        self._sqe_size = 128 if flags & SQE128 else 64
        self._cqe = struct.Struct("<Qi4xQ8x" if flags & CQE32 else "<Qi4x")
        flags |= _SETUP_SUBMIT_ALL | _SETUP_NO_SQARRAY
        memory.write(ARGUMENT, struct.pack("<8xI108x", flags))
        self._fd = self._syscall(IO_URING_SETUP, VECTOR_SLOTS, ARGUMENT)
        self._cq_entries, *offsets, self._cqes = _PARAMS.unpack(memory.read(ARGUMENT, _PARAMS.size))
        # These three are indexes into `_words`, which views the rings as 32-bit numbers.
        self._sq_tail, self._cq_head, self._cq_tail = (offset // 4 for offset in offsets)
        self._rings = mmap.mmap(self._fd, self._cqes + self._cq_entries * self._cqe.size)
        self._words = memoryview(self._rings).cast("I")
        self._sqes = mmap.mmap(self._fd, VECTOR_SLOTS * self._sqe_size, offset=_OFF_SQES)
        memory.write(ARGUMENT, struct.pack("<II" if compat else "<QQ", ARENA, ARENA_SIZE))
        self._syscall(IO_URING_REGISTER, self._fd, _REGISTER_BUFFERS, ARGUMENT, 1)

    def _syscall(self, numbers: tuple[int, int], *arguments: int) -> int:
        while (value := syscall(numbers, *arguments, compat=self._compat)) == -errno.EINTR:
            pass
        if value < 0:
            raise OSError(-value, os.strerror(-value))
        return value

    def submit(self, sqes: Sequence[bytes]) -> None:
        """Submit SQEs with one system call. Their user_data must be 0, 1, 2 and so on."""
        size = self._sqe_size
        for sqe in sqes:
            start = self._words[self._sq_tail] % VECTOR_SLOTS * size
            self._sqes[start : start + size] = sqe[:size]
            self._words[self._sq_tail] += 1
        self._syscall(IO_URING_ENTER, self._fd, len(sqes))

    def wait(self) -> None:
        """Wait until there is a CQE."""
        while self._words[self._cq_tail] == self._words[self._cq_head]:
            self._syscall(IO_URING_ENTER, self._fd, 0, 1, _ENTER_GETEVENTS)

    def collect(self, count: int) -> list[tuple[int, int]]:
        """Wait for CQEs, and return the res and the NVMe result of each, in user_data order."""
        cqes = sorted(self._next() for _ in range(count))
        if [cqe[0] for cqe in cqes] != list(range(count)):
            raise AssertionError(f"{count} SQEs gave the CQEs {cqes}")
        return [(res, extra[0] if extra else 0) for _, res, *extra in cqes]

    def _next(self) -> tuple[int, ...]:
        self.wait()
        head = self._words[self._cq_head]
        cqe = self._cqe.unpack_from(
            self._rings, self._cqes + head % self._cq_entries * self._cqe.size
        )
        self._words[self._cq_head] = head + 1
        return cqe
