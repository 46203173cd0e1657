# SPDX-License-Identifier: GPL-2.0
"""Runs the steps that a test has written to a file, and prints the outcome of each.

Usage: python3 -m passthrough.script FILE

Every node is opened before the first step, and stays open until after the last.
"""

import glob
import os
import pickle
import re
import signal
import sys
import threading
import time
from base64 import b64decode, b64encode
from typing import Any, NamedTuple

from . import device, memory, stall
from .abi import POISON, Command
from .device import Device, wait_until
from .memory import ARENA, ARENA_SIZE
from .submit import Answer, Submitter

#: A command that is not seen in flight by then has ended too early, and its step goes on.
_START_SECONDS = 60


class Step(NamedTuple):
    """A command, and what happens before and during it."""

    command: Command
    #: The initial contents of the buffer. The rest of the arena is filled with POISON.
    write_data: bytes = b""
    #: "unbind" or "bind", to do that to the drive first.
    before: str = ""
    #: "kill" kills the submitting process, and "unbind" unbinds the drive, once the command is in
    #: flight. "share" lets another process poll the ring. "stall" blocks the page fault on the
    #: buffer's first page until the host ends it (see the `stall` module).
    during: str = ""


class Outcome(NamedTuple):
    """What a step did."""

    #: The ioctl's return value or the CQE's res. For a killed process, the negated signal.
    value: int
    #: The command's result, if the kernel wrote one.
    result: int | None
    #: The contents of the buffer afterwards, without any segments that lie outside the arena.
    data: bytes
    #: Whether the arena changed outside the buffer.
    wrote_outside: bool
    seconds: float


def encode(value: object) -> str:
    """Pickle built-in types as text. Our own classes have another module path on the host."""
    return b64encode(pickle.dumps(value)).decode()


def decode(text: str) -> Any:
    """Undo `encode`."""
    return pickle.loads(b64decode(text))


def _in_flight() -> bool:
    # A direct command has a tag, but no request.
    tags = map(device.read, glob.glob("/sys/kernel/debug/block/nvme*/hctx*/tags"))
    return any(re.search(rb"\nbusy=[1-9]", text) for text in tags)


class _Runner:
    def __init__(self, target: Device, nodes: dict[str, str]) -> None:
        self._target = target
        self._submitter = Submitter()
        self._poisoned_arena = POISON * ARENA_SIZE
        memory.write(ARENA, self._poisoned_arena)
        self._fds = {
            (name, writable): os.open(path, os.O_RDWR if writable else os.O_RDONLY)
            for name, path in nodes.items()
            for writable in (False, True)
        }

    def _submit_and_kill(self, fd: int, command: Command) -> Answer:
        if not (child := os.fork()):
            try:
                Submitter().submit(fd, command)
            finally:
                os._exit(0)
        wait_until(_in_flight, _START_SECONDS)
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        # An io_uring command stays in flight after its process has died.
        wait_until(lambda: not _in_flight())
        return status, None

    def _submit_and_unbind(self, fd: int, command: Command) -> Answer:
        remover = threading.Thread(
            target=lambda: wait_until(_in_flight, _START_SECONDS) and self._target.unbind()
        )
        remover.start()
        answer = self._submitter.submit(fd, command)
        remover.join()
        return answer

    def _submit_and_share(self, fd: int, command: Command) -> Answer:
        return self._submitter.submit_and_let_a_child_poll(fd, command)

    def _submit_and_stall(self, fd: int, command: Command) -> Answer:
        with stall.faulting(command.iovecs[0][0]):
            return self._submitter.submit(fd, command)

    def _prepare(self, action: str) -> None:
        if action == "unbind":
            self._target.unbind()
        elif action == "bind":
            self._target.bind()
            wait_until(self._target.state)
        # Wait for the reset that an earlier step's timeout may have started.
        wait_until(lambda: self._target.state() in ("live", ""))

    def run(self, step: Step) -> Outcome:
        self._prepare(step.before)
        command, rest = step.command, step.write_data
        iovecs = [iovec for iovec in command.iovecs if memory.in_arena(*iovec)]
        for address, length in iovecs:
            memory.write(address, rest[:length])
            rest = rest[length:]

        submit = {
            "": self._submitter.submit,
            "kill": self._submit_and_kill,
            "unbind": self._submit_and_unbind,
            "share": self._submit_and_share,
            "stall": self._submit_and_stall,
        }[step.during]
        start = time.monotonic()
        value, result = submit(self._fds[command.node, command.writable], command)
        seconds = time.monotonic() - start

        data = b"".join(memory.read(*iovec) for iovec in iovecs)
        for address, length in iovecs:
            memory.write(address, POISON * length)
        if wrote_outside := not memory.equals(ARENA, self._poisoned_arena):
            memory.write(ARENA, self._poisoned_arena)
        return Outcome(value, result, data, wrote_outside, seconds)


def _main() -> None:
    target, nodes, steps = decode(device.read(sys.argv[1]).decode())
    # Take a name by which a test can tell this task from the agent, which is also python3.
    device.write("/proc/self/comm", b"passthrough")
    memory.set_up()
    runner = _Runner(Device(*target), nodes)
    print(encode([tuple(runner.run(Step(Command(*command), *rest))) for command, *rest in steps]))


if __name__ == "__main__":
    _main()
