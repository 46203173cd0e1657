# SPDX-License-Identifier: GPL-2.0
"""Runs one round of fuzzing, and prints the count of each outcome as JSON.

Usage: python3 -m passthrough.fuzz DRIVER PCI_ADDRESS SEED

Worker processes take a fixed number of steps each. Meanwhile this process resets and rebinds the
controller, and starts further workers only to kill them in mid-command.
"""

import fcntl
import json
import mmap
import os
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from random import Random

from . import device
from .abi import Request
from .device import Device, wait_until
from .workers import CommandWorker, SysfsWorker

_STEPS = 300
_Kind = type[CommandWorker | SysfsWorker]
_WORKERS: tuple[_Kind, ...] = (CommandWorker, CommandWorker, SysfsWorker)
#: The longest wait for the workers to make progress, or for the controller to come up.
_TIMEOUT_SECONDS = 90


class _Process:
    """A worker in a process of its own."""

    def __init__(self, kind: _Kind, target: Device, seed: str) -> None:
        # The child counts its steps in shared memory, and writes its final counts to a memfd.
        self._steps = memoryview(mmap.mmap(-1, 4)).cast("I")
        self._report = os.memfd_create("counts")
        self._pid = os.fork()
        if self._pid:
            return
        try:
            counts: Counter[str] = Counter()
            worker = kind(target, Random(seed), counts)
            for _ in range(_STEPS):
                worker.step()
                self._steps[0] += 1
            os.write(self._report, json.dumps(counts).encode())
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    @property
    def steps(self) -> int:
        return self._steps[0]

    @property
    def running(self) -> bool:
        return not os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def finish(self) -> Counter[str]:
        """Wait for the process and return its counts. A killed worker counts only as a kill."""
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if status == -signal.SIGKILL:
            return Counter({"kill/ok": 1})
        if status:
            raise AssertionError(f"a worker ended with status {status}")
        return Counter(json.loads(os.pread(self._report, 1 << 16, 0)))


def _reset_by_ioctl(target: Device) -> None:
    with open(target.node("controller") or "", "rb", 0) as node:
        fcntl.ioctl(node, Request.RESET)


def _reset_by_sysfs(target: Device) -> None:
    device.write(next(iter(target.glob("reset_controller")), ""), b"1")


def _rebind(target: Device) -> None:
    # A probe that failed has unbound the function already.
    with suppress(OSError):
        target.unbind()
    target.bind()
    if not wait_until(lambda: target.state() == "live", _TIMEOUT_SECONDS):
        raise TimeoutError


_DISTURBANCES: tuple[tuple[str, Callable[[Device], None]], ...] = (
    ("reset", _reset_by_ioctl),
    ("reset", _reset_by_sysfs),
    ("unbind", _rebind),
)


def _round(target: Device, seed: str) -> Counter[str]:
    rng, counts = Random(seed), Counter[str]()
    workers = [_Process(kind, target, f"{seed}/{n}") for n, kind in enumerate(_WORKERS)]

    def running() -> bool:
        return any(worker.running for worker in workers)

    def let_them_work(steps: int) -> None:
        # Wait for a number of steps and not for a time, so that a slow host still gets commands
        # between the resets.
        goal = workers[0].steps + steps
        wait_until(lambda: workers[0].steps >= goal or not running(), _TIMEOUT_SECONDS)

    while running():
        for name, disturb in rng.sample(_DISTURBANCES, len(_DISTURBANCES)):
            victim = _Process(CommandWorker, target, f"{seed}/{rng.random()}")
            let_them_work(rng.randrange(_STEPS // 20, _STEPS // 4))
            victim.kill()
            if running():
                try:
                    disturb(target)
                    counts[f"{name}/ok"] += 1
                except OSError:
                    counts[f"{name}/errno"] += 1
            counts += victim.finish()
    return sum((worker.finish() for worker in workers), counts)


if __name__ == "__main__":
    print(json.dumps(_round(Device(sys.argv[1], sys.argv[2]), sys.argv[3])))
