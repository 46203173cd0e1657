# SPDX-License-Identifier: GPL-2.0
"""Making calls, as root or as nobody."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from . import memory
from .abi import POISON, RESULT_FIELD, Command
from .memory import ARGUMENT, VECTOR_SIZE, VECTORS
from .ring import Ring
from .syscall import IOCTL, syscall

_NOBODY = 65534

#: A call's return value, and its result if the kernel wrote one.
Answer = tuple[int, int | None]


@contextmanager
def _credentials(call: Command) -> Iterator[None]:
    # The effective capabilities go and come back with the effective user.
    os.seteuid(0 if call.privileged else _NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def _place_vector(call: Command, slot: int) -> int:
    address = VECTORS + slot * VECTOR_SIZE
    memory.write(address, call.vector())
    return address


def _ioctl(fd: int, call: Command) -> Answer:
    memory.write(ARGUMENT, call.structure(_place_vector(call, 0)))
    with _credentials(call):
        value = syscall(IOCTL, fd, call.request, call.argument, compat=call.compat)
    offset, size = RESULT_FIELD.get(call.request, (0, 0))
    result = memory.read(ARGUMENT + offset, size)
    return value, None if result == POISON * size else int.from_bytes(result, "little")


class Caller:
    """Keeps a ring of each kind that its calls have asked for."""

    def __init__(self) -> None:
        self._rings: dict[tuple[int, bool], Ring] = {}

    def call(self, fd: int, call: Command) -> Answer:
        """Make one call, and wait for its end."""
        return self.batch(fd, [call])[0]

    def batch(self, fd: int, calls: Sequence[Command]) -> Sequence[Answer]:
        """Make calls that agree in their ring, width and privilege. SQEs go in together."""
        first = calls[0]
        if first.ring is None:
            return [_ioctl(fd, call) for call in calls]
        ring = self._ring(first.ring, compat=first.compat)
        sqes = [call.sqe(fd, _place_vector(call, n), n) for n, call in enumerate(calls)]
        with _credentials(first):
            ring.submit(sqes)
            return ring.collect(len(sqes))

    def call_and_let_a_child_poll(self, fd: int, call: Command) -> Answer:
        """Submit an SQE, and leave it to another process to wait for the CQE."""
        ring = self._ring(call.ring or 0, compat=call.compat)
        submitted = os.eventfd(0)
        if not (child := os.fork()):
            os.eventfd_read(submitted)
            ring.wait()
            os._exit(0)
        ring.submit([call.sqe(fd, _place_vector(call, 0), 0)])
        os.eventfd_write(submitted, 1)
        os.waitpid(child, 0)
        return ring.collect(1)[0]

    def _ring(self, flags: int, *, compat: bool) -> Ring:
        if (flags, compat) not in self._rings:
            self._rings[flags, compat] = Ring(flags, compat=compat)
        return self._rings[flags, compat]
