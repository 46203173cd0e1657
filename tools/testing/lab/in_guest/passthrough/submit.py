# SPDX-License-Identifier: GPL-2.0
"""Submits passthrough commands, by ioctl or through io_uring, as root or as nobody."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from . import memory
from .abi import POISON, RESULT_FIELD, Command
from .memory import ARGUMENT, VECTOR_SIZE, VECTORS
from .ring import Ring
from .syscall import IOCTL, syscall

_NOBODY = 65534

#: The ioctl's return value or the CQE's res, and the command's result if the kernel wrote one.
Answer = tuple[int, int | None]


@contextmanager
def _credentials(command: Command) -> Iterator[None]:
    # Changing the effective user also drops the effective capabilities, and restores them.
    os.seteuid(0 if command.privileged else _NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def _write_iovecs(command: Command, slot: int) -> int:
    """Write a command's iovec array to one of the slots for those, and return its address."""
    address = VECTORS + slot * VECTOR_SIZE
    memory.write(address, command.iovec_array())
    return address


def _ioctl(fd: int, command: Command) -> Answer:
    memory.write(ARGUMENT, command.structure(_write_iovecs(command, 0)))
    with _credentials(command):
        value = syscall(IOCTL, fd, command.request, command.argument, compat=command.compat)
    offset, size = RESULT_FIELD.get(command.request, (0, 0))
    result = memory.read(ARGUMENT + offset, size)
    return value, None if result == POISON * size else int.from_bytes(result, "little")


class Submitter:
    """Submits commands. It creates one io_uring for each kind that they ask for, and keeps it."""

    def __init__(self) -> None:
        self._rings: dict[tuple[int, bool], Ring] = {}

    def submit(self, fd: int, command: Command) -> Answer:
        """Submit one command, and wait for its completion."""
        return self.batch(fd, [command])[0]

    def batch(self, fd: int, commands: Sequence[Command]) -> Sequence[Answer]:
        """Submit commands that agree in `ring`, `compat` and `privileged`, and wait for them all.

        Ioctls are issued one after another, and SQEs with one system call.
        """
        first = commands[0]
        if first.ring is None:
            return [_ioctl(fd, command) for command in commands]
        ring = self._ring(first.ring, compat=first.compat)
        sqes = [command.sqe(fd, _write_iovecs(command, n), n) for n, command in enumerate(commands)]
        with _credentials(first):
            ring.submit(sqes)
            return ring.collect(len(sqes))

    def submit_and_let_a_child_poll(self, fd: int, command: Command) -> Answer:
        """Submit an SQE, and leave it to another process to wait for the CQE."""
        ring = self._ring(command.ring or 0, compat=command.compat)
        submitted = os.eventfd(0)
        if not (child := os.fork()):
            os.eventfd_read(submitted)
            ring.wait()
            os._exit(0)
        ring.submit([command.sqe(fd, _write_iovecs(command, 0), 0)])
        os.eventfd_write(submitted, 1)
        os.waitpid(child, 0)
        return ring.collect(1)[0]

    def _ring(self, flags: int, *, compat: bool) -> Ring:
        if (flags, compat) not in self._rings:
            self._rings[flags, compat] = Ring(flags, compat=compat)
        return self._rings[flags, compat]
