# SPDX-License-Identifier: GPL-2.0
"""Carries out a list of steps from a file, and prints what each did.

Every node is opened before the first step and stays open to the last.
"""

import glob
import os
import pickle
import signal
import sys
import threading
import time
from base64 import b64decode, b64encode
from typing import Any, NamedTuple

from . import device, memory, stall
from .abi import POISON, Command
from .caller import Answer, Caller
from .device import Device, wait_until
from .memory import ARENA, ARENA_SIZE


class Step(NamedTuple):
    """A call and its circumstances."""

    command: Command
    #: The start of the buffer. The rest of the arena is poison.
    write_data: bytes = b""
    #: "unbind" or "bind".
    before: str = ""
    #: "kill" or "unbind", once the command has reached the drive. With "share", another process
    #: polls the ring. With "stall", a fault on the buffer's first page waits for the host.
    during: str = ""


class Outcome(NamedTuple):
    """What a step did. A killed caller's value is that of `os.waitstatus_to_exitcode`."""

    value: int
    result: int | None
    #: The buffer afterwards, without any pieces outside the arena.
    data: bytes
    #: Whether the arena changed outside the buffer.
    wrote_outside: bool
    seconds: float


def encode(value: object) -> str:
    """Pack built-in types as text. This package has another name on the host."""
    return b64encode(pickle.dumps(value)).decode()


def decode(text: str) -> Any:
    """Undo `encode`."""
    return pickle.loads(b64decode(text))


def _in_flight() -> bool:
    return any(map(device.read, glob.glob("/sys/kernel/debug/block/nvme*/hctx*/busy")))


class _Runner:
    def __init__(self, target: Device, nodes: dict[str, str]) -> None:
        self._target = target
        self._caller = Caller()
        self._blank = POISON * ARENA_SIZE
        memory.write(ARENA, self._blank)
        self._fds = {
            (name, writable): os.open(path, os.O_RDWR if writable else os.O_RDONLY)
            for name, path in nodes.items()
            for writable in (False, True)
        }

    def _killed(self, fd: int, call: Command) -> Answer:
        if not (child := os.fork()):
            try:
                Caller().call(fd, call)
            finally:
                os._exit(0)
        wait_until(_in_flight)
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        # An SQE outlives its process.
        wait_until(lambda: not _in_flight())
        return status, None

    def _unbound(self, fd: int, call: Command) -> Answer:
        remover = threading.Thread(target=lambda: wait_until(_in_flight) and self._target.unbind())
        remover.start()
        answer = self._caller.call(fd, call)
        remover.join()
        return answer

    def _shared(self, fd: int, call: Command) -> Answer:
        return self._caller.call_and_let_a_child_poll(fd, call)

    def _stalled(self, fd: int, call: Command) -> Answer:
        with stall.faulting(call.iovecs[0][0]):
            return self._caller.call(fd, call)

    def _prepare(self, action: str) -> None:
        if action == "unbind":
            self._target.unbind()
        elif action == "bind":
            self._target.bind()
            wait_until(self._target.state)
        # A timeout leaves a reset behind.
        wait_until(lambda: self._target.state() in ("live", ""))

    def run(self, step: Step) -> Outcome:
        self._prepare(step.before)
        call, rest = step.command, step.write_data
        iovecs = [piece for piece in call.iovecs if memory.in_arena(*piece)]
        for address, length in iovecs:
            memory.write(address, rest[:length])
            rest = rest[length:]

        make = {
            "": self._caller.call,
            "kill": self._killed,
            "unbind": self._unbound,
            "share": self._shared,
            "stall": self._stalled,
        }[step.during]
        start = time.monotonic()
        value, result = make(self._fds[call.node, call.writable], call)
        seconds = time.monotonic() - start

        data = b"".join(memory.read(*piece) for piece in iovecs)
        for address, length in iovecs:
            memory.write(address, POISON * length)
        if wrote_outside := not memory.holds(ARENA, self._blank):
            memory.write(ARENA, self._blank)
        return Outcome(value, result, data, wrote_outside, seconds)


def _main() -> None:
    target, nodes, steps = decode(device.read(sys.argv[1]).decode())
    # So that a test can tell this task from the agent.
    device.write("/proc/self/comm", b"passthrough")
    memory.set_up()
    runner = _Runner(Device(*target), nodes)
    print(encode([tuple(runner.run(Step(Command(*call), *rest))) for call, *rest in steps]))


if __name__ == "__main__":
    _main()
