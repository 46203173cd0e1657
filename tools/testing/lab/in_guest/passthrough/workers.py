# SPDX-License-Identifier: GPL-2.0
"""The fuzzer's two kinds of worker: one submits commands, and the other writes to sysfs."""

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
from .device import Device
from .memory import ARENA, ARENA_SIZE, PAGE
from .submit import Submitter
from .syscall import PREAD, syscall

_NAMES = {request.value: request.name for request in Request}
_OPEN_TRIES = 10


def outcome(value: int) -> str:
    """Classify a return value as "ok", an NVMe "status" or the driver's "errno"."""
    return "errno" if value < 0 else "status" if value else "ok"


def _kinds(command: Command) -> Iterator[str]:
    """Yield the categories under which a command's outcome is counted."""
    yield _NAMES.get(command.request, "unknown")
    if command.ring is not None and command.fixed is not None:
        yield "fixed, vectored" if command.request in VECTORED else "fixed"
    if command.ring is not None and command.ring & IOPOLL and command.node == "generic":
        yield "polled"
    if command.compat:
        yield "32-bit"
    if not command.privileged:
        yield "unprivileged"


class CommandWorker:
    """Submits random commands. It keeps using a node for a while after its device is removed."""

    def __init__(self, target: Device, rng: Random, counts: Counter[str]) -> None:
        self._target, self._rng, self._counts = target, rng, counts
        self._fds: dict[tuple[str, int, bool], int] = {}
        self._submitter = Submitter()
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
        """Submit one batch of commands."""
        # Draw all random numbers first. If the draws depended on outcomes, a seed would not
        # reproduce the commands.
        nsid, commands = generate.batch(self._rng)
        reopen, chance = self._rng.random() < 0.03, self._rng.random()
        node = commands[0].node
        key = (node, 0 if node == "controller" else nsid, commands[0].writable)
        if (fd := self._fds.pop(key, None)) is None and (fd := self._open(*key)) is None:
            return

        # The list has one entry, controller 0. An earlier command may have overwritten it.
        memory.write(generate.CONTROLLER_LIST[0], b"\1\0\0\0")
        answers = self._submitter.batch(fd, commands)
        for command, (value, _) in zip(commands, answers, strict=True):
            restricted = command.request in ADMIN and command.opcode != generate.IDENTIFY
            if restricted and not command.privileged and value >= 0:
                raise AssertionError(f"not refused: {command}")
            name = outcome(min(value, 0) if command.request == Request.ID else value)
            self._counts.update(f"{kind}/{name}" for kind in _kinds(command))
        if node == "disk":
            self._counts[f"pread/{outcome(min(syscall(PREAD, fd, ARENA + PAGE, PAGE), 0))}"] += 1

        gone = any(value == -errno.ENODEV for value, _ in answers)
        self._counts["removed node/errno"] += gone
        if reopen or (gone and chance < 0.7):
            os.close(fd)
        else:
            self._fds[key] = fd


class SysfsWorker:
    """Writes to the driver's attributes and parameters, and reads them."""

    def __init__(self, target: Device, rng: Random, counts: Counter[str]) -> None:
        self._target, self._rng, self._counts = target, rng, counts
        self._modes: dict[str, int] = {}

    def _list(self) -> None:
        """Find the attributes and their modes. Their paths change when the drive is rebound."""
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
        """Return an attribute with a permission. `where`, from 0 to 1, selects which."""
        paths = [path for path, mode in self._modes.items() if mode & permission]
        return paths[int(where * len(paths))]

    def step(self) -> None:
        """Read one file, and write another."""
        text = generate.text(self._rng)
        first, second, chance = (self._rng.random() for _ in range(3))
        if not self._modes or chance < 0.05:
            self._list()
        with suppress(OSError):
            device.read(self._pick(stat.S_IRUSR, first))
        path = self._pick(stat.S_IWUSR, second)
        if path.endswith("/reset_controller") and chance < 0.8:
            return
        try:
            # Restore timeouts and parameters. A timeout of a millisecond would kill the controller,
            # and leave nothing to fuzz.
            restore = "timeout" in path or "/parameters/" in path
            before = device.read(path) if restore else None
            device.write(path, text)
            self._counts["sysfs/ok"] += 1
            if before:
                device.write(path, before)
        except FileNotFoundError:
            self._modes = {}
        except OSError:
            self._counts["sysfs/errno"] += 1
