# SPDX-License-Identifier: GPL-2.0
"""The fuzzer's two kinds of worker. Each step is one batch of calls, or one attribute."""

import errno
import glob
import os
import stat
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from random import Random

from . import device, generate, memory
from .abi import ADMIN, IOPOLL, VECTORED, Command, Request
from .caller import Caller
from .device import Device
from .memory import ARENA, ARENA_SIZE, PAGE
from .syscall import PREAD, syscall

_NAMES = {request.value: request.name for request in Request}
_OPEN_TRIES = 10


def outcome(value: int) -> str:
    """Name a return value: "ok", the drive's "status", or the driver's "errno"."""
    return "errno" if value < 0 else "status" if value else "ok"


def _kinds(call: Command) -> Iterator[str]:
    yield _NAMES.get(call.request, "unknown")
    if call.ring is not None and call.fixed is not None:
        yield "fixed, vectored" if call.request in VECTORED else "fixed"
    if call.ring is not None and call.ring & IOPOLL and call.node == "generic":
        yield "polled"
    if call.compat:
        yield "32-bit"
    if not call.privileged:
        yield "unprivileged"


class CallWorker:
    """Makes random calls. It keeps using a descriptor for a while after its device has gone."""

    def __init__(self, target: Device, rng: Random, counts: Counter[str]) -> None:
        self._target, self._rng, self._counts = target, rng, counts
        self._fds: dict[tuple[str, int, bool], int] = {}
        self._caller = Caller()
        memory.set_up()
        memory.write(ARENA + PAGE, rng.randbytes(ARENA_SIZE // 2))

    def _open(self, kind: str, nsid: int, writable: bool) -> int | None:
        flags = (os.O_RDWR if writable else os.O_RDONLY) | (os.O_DIRECT if kind == "disk" else 0)
        for _ in range(_OPEN_TRIES):
            if path := self._target.node(kind, nsid):
                with suppress(OSError):
                    return os.open(path, flags)
            elif self._target.state() == "live":
                break
            time.sleep(0.1)
        return None

    def step(self) -> None:
        """Make one batch of calls."""
        # What is drawn must not depend on what happens, or the seed would mean little.
        nsid, calls = generate.batch(self._rng)
        reopen, luck = self._rng.random() < 0.03, self._rng.random()
        key = (calls[0].node, 0 if calls[0].node == "controller" else nsid, calls[0].writable)
        if (fd := self._fds.pop(key, None)) is None and (fd := self._open(*key)) is None:
            return

        memory.write(generate.CONTROLLER_LIST[0], b"\1\0\0\0")
        answers = self._caller.batch(fd, calls)
        for call, (value, _) in zip(calls, answers, strict=True):
            restricted = call.request in ADMIN and call.opcode != generate.IDENTIFY
            if restricted and not call.privileged and value >= 0:
                raise AssertionError(f"not refused: {call}")
            name = outcome(min(value, 0) if call.request == Request.ID else value)
            self._counts.update(f"{kind}/{name}" for kind in _kinds(call))
        if calls[0].node == "disk":
            self._counts[f"pread/{outcome(min(syscall(PREAD, fd, ARENA + PAGE, PAGE), 0))}"] += 1

        gone = any(value == -errno.ENODEV for value, _ in answers)
        self._counts["removed node/errno"] += gone
        if reopen or (gone and luck < 0.7):
            os.close(fd)
        else:
            self._fds[key] = fd


class SysfsWorker:
    """Writes to the driver's attributes and parameters, and reads them."""

    def __init__(self, target: Device, rng: Random, counts: Counter[str]) -> None:
        self._target, self._rng, self._counts = target, rng, counts
        self._modes: dict[str, int] = {}

    def _list(self) -> None:
        own = ("*", "diag/*", "hwmon*/*", "nvme*/nuse", "nvme*/passthru*", "nvme*/diag/*", "ng*/*")
        paths = [path for pattern in own for path in self._target.glob(pattern)]
        paths += glob.glob("/sys/class/nvme-subsystem/*/*")
        paths += glob.glob("/sys/module/*nvme*/parameters/*")
        self._modes = {}
        for path in sorted(paths):
            with suppress(OSError):
                if stat.S_ISREG(mode := os.lstat(path).st_mode) and not path.endswith("/uevent"):
                    self._modes[path] = mode

    def _pick(self, permission: int, where: float) -> str:
        paths = [path for path, mode in self._modes.items() if mode & permission]
        return paths[int(where * len(paths))]

    def step(self) -> None:
        """Read one file, and write another."""
        text, (first, second, luck) = generate.text(self._rng), (self._rng.random() for _ in "123")
        if not self._modes or luck < 0.05:
            self._list()
        with suppress(OSError):
            device.read(self._pick(stat.S_IRUSR, first))
        path = self._pick(stat.S_IWUSR, second)
        if path.endswith("/reset_controller") and luck < 0.8:
            return
        try:
            # A timeout of a millisecond, if it stayed, would leave nothing alive to fuzz.
            lasting = "timeout" in path or "/parameters/" in path
            before = device.read(path) if lasting else None
            device.write(path, text)
            self._counts["sysfs/ok"] += 1
            if before:
                device.write(path, before)
        except FileNotFoundError:
            self._modes = {}
        except OSError:
            self._counts["sysfs/errno"] += 1
