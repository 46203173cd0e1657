# SPDX-License-Identifier: GPL-2.0
"""A running guest: its commands, its files and its kernel log."""

import itertools
import os
import shlex
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self, cast

from lab import kernel, klog, overlay, qemu, uml
from lab.errors import LabError
from lab.machine import Machine
from lab.model import Drive, Model
from lab.vm import GuestError, VirtualMachine

#: The offset and the length of each piece of a buffer in huge pages.
#: It needs hugepages= on the kernel's command line.
Layout = Sequence[tuple[int, int]]

DEFAULT_SECONDS = 300
_BOOT_SECONDS = 120
# A guest is many times slower under emulated KASAN or with -icount, so its deadlines are scaled.
_SLOWDOWN = 6
# The start of the lines that the lab writes to the log, to learn when the console has caught up.
_MARK = "lab: mark "
_LOG_LINES_SHOWN = 200
_PCI_IDS = ("vendor", "device", "subsystem_vendor", "subsystem_device", "class_code")


@dataclass(frozen=True)
class Result:
    """How a command ended."""

    status: int
    stdout: str
    stderr: str


def _result(command: str, reply: tuple[int, bytes, bytes], *, check: bool) -> Result:
    """Decode the agent's reply. With `check`, raise if the command failed."""
    status, stdout, stderr = reply
    result = Result(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
    if check and status:
        output = f"{result.stdout[-2000:]}{result.stderr[-2000:]}"
        raise GuestError(f"{command} ended with status {status}:\n{output}")
    return result


@dataclass(frozen=True)
class Job:
    """A command that runs while the test goes on."""

    vm: VirtualMachine
    command: str
    pid: int

    def signal(self, number: int = signal.SIGTERM) -> None:
        """Send the command a signal."""
        self.vm.call("kill", self.pid, number)

    def wait(self, *, stdin: str = "", check: bool = True) -> Result:
        """Wait for the command to end. With `check`, raise if it fails."""
        reply = self.vm.call("wait", self.pid, stdin.encode(), what=self.command)
        return _result(self.command, reply, check=check)


def _to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(data)


def _functions(devices: list[Any]) -> Iterator[Any]:
    """Walk the tree of PCI functions that QMP's query-pci returns."""
    for device in devices:
        yield device
        yield from _functions(device.get("pci_bridge", {}).get("devices", []))


class Guest:
    """Boots a machine, with no NVMe driver loaded.

    As a context manager it checks the kernel log at the end, and adds the log to any error.
    """

    def __init__(self, machine: Machine, seconds: float = DEFAULT_SECONDS) -> None:
        self.machine = machine
        slow = kernel.ensure(machine.kernel).has("KASAN") and not qemu.uses_kvm(machine)
        self._slowdown = _SLOWDOWN if slow or machine.icount else 1
        self._temporary = tempfile.TemporaryDirectory(prefix="guest-")
        self.folder = Path(self._temporary.name)
        self._marks = itertools.count()
        #: The patterns of the warnings that the next check of the log allows.
        self._allowed: list[str] = []
        #: How many characters of the console, and how many undefined accesses, have been checked.
        self._console_checked = 0
        self._undefined_checked = 0
        #: The running controller models, by serial number.
        self.models: dict[str, Model] = {}
        overlay.build(kernel.ensure(machine.kernel), self.folder)
        try:
            self._boot()
        except GuestError as error:
            # No driver has run yet, so this cannot hide one of its faults.
            warnings.warn(f"booting again: {error}", stacklevel=2)
            self._boot()
        self.set_timeout(seconds)

    def _boot(self) -> None:
        self._console_checked = self._undefined_checked = 0
        try:
            for drive in self.machine.models:
                self.models[drive.serial] = Model(drive, self.folder, self.models)
            self.vm = VirtualMachine(self.machine, self.folder, _BOOT_SECONDS * self._slowdown)
        except BaseException:
            self._close_models()
            raise
        try:
            self.vm.wait_for_agent()
            if self.machine.architecture == "um":
                self.run(*uml.add_controllers_command(self.machine))
            # What the kernel says about QEMU's firmware is not under test.
            self.allow_warnings("")
            self.check_log()
        except BaseException as error:
            self.vm.close()
            self._close_models()
            if isinstance(error, GuestError):
                raise GuestError(f"{error}\n{self.log_excerpt()}") from None
            raise

    def _close_models(self) -> None:
        while self.models:
            self.models.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            if error:
                error.add_note(self.log_excerpt())
            else:
                self.check_log()
        except GuestError as late:
            late.add_note(self.log_excerpt())
            raise
        finally:
            self.close()

    def close(self) -> None:
        """End the guest and delete its disks."""
        self.vm.close()
        self._close_models()
        self._temporary.cleanup()

    def set_timeout(self, seconds: float) -> None:
        """Set the deadline to this long from now, or longer for a slow kind of guest."""
        self.vm.deadline = time.monotonic() + seconds * self._slowdown

    def image(self, serial: str = "lab0", nsid: int = 1) -> Path:
        """Return the host's file behind a namespace."""
        return qemu.image_path(self.folder, serial, nsid)

    def read_image(self, offset: int, length: int, serial: str = "lab0", nsid: int = 1) -> bytes:
        """Read a namespace's backing file on the host, bypassing the guest."""
        with self.image(serial, nsid).open("rb") as file:
            return os.pread(file.fileno(), length, offset)

    def address_of(self, serial: str = "lab0") -> str:
        """Return a controller's PCI address, which needs no driver."""
        (root,) = cast("list[Any]", self.vm.qmp("query-pci"))
        (found,) = (it for it in _functions(root["devices"]) if it["qdev_id"] == serial)
        return f"0000:{found['bus']:02x}:{found['slot']:02x}.{found['function']}"

    def reconfigure_model(self, drive: Drive) -> Model:
        """Reconfigure the model that has this drive's serial number. No driver may be bound."""
        model = self.models[drive.serial]
        old, new = model.drive.pci, drive.pci
        if replace(old, **{name: getattr(new, name) for name in _PCI_IDS}) != new:
            raise LabError(f"only the ids of {old} can change while the guest runs")
        # The kernel must enumerate the function again if its ids change or if it was removed.
        stale = old != new or model.state().removed
        if stale:
            self.remove_function(drive.serial)
        model.replace(drive)
        if stale:
            self.rescan_bus()
        return model

    def remove_function(self, serial: str = "lab0") -> None:
        """Remove a controller's PCI function through sysfs, if it is there."""
        with suppress(FileNotFoundError):
            self.write(f"/sys/bus/pci/devices/{self.address_of(serial)}/remove", "1")

    def rescan_bus(self) -> None:
        """Make the kernel enumerate the PCI bus again."""
        self.write("/sys/bus/pci/rescan", "1")

    def start(self, *argv: object) -> Job:
        """Start a command. No shell reads the arguments."""
        words = [str(word) for word in argv]
        return Job(self.vm, shlex.join(words), self.vm.call("spawn", words))

    def run(self, *argv: object, stdin: str = "", check: bool = True) -> Result:
        """Run a command to its end. With `check`, raise if it fails."""
        words = [str(word) for word in argv]
        command = shlex.join(words)
        reply = self.vm.call("run", words, stdin.encode(), what=command)
        return _result(command, reply, check=check)

    def read_bytes(self, path: str) -> bytes:
        """Return a file's contents."""
        return bytes(self.vm.call("read", path))

    def read(self, path: str) -> str:
        """Return a text file's contents, without the white space around them."""
        return self.read_bytes(path).decode(errors="replace").strip()

    def write(self, path: str, data: str | bytes, mode: int = 0o644) -> None:
        """Write a file, or an attribute in sysfs."""
        self.vm.call("write", path, _to_bytes(data), mode)

    def start_write(self, path: str, data: str) -> Callable[[], object]:
        """Start a write that may stop the machine, and return a function that waits for it."""
        return self.vm.send("write", path, _to_bytes(data), 0o644)

    def read_all(self, *patterns: str) -> dict[str, str]:
        """Return every readable text file that matches, by path."""
        contents = sorted(self.vm.call("read_all", patterns).items())
        return {path: data.decode(errors="replace").strip() for path, data in contents}

    def glob(self, pattern: str) -> list[str]:
        """Return the paths that match a pattern, sorted."""
        return sorted(self.vm.call("glob", pattern))

    def realpath(self, path: str) -> str:
        """Resolve symbolic links."""
        return str(self.vm.call("realpath", path))

    def read_direct(self, path: str, offset: int, length: int, layout: Layout = ()) -> bytes:
        """Read with O_DIRECT."""
        return bytes(self.vm.call("read_direct", path, offset, length, layout))

    def write_direct(
        self, path: str, offset: int, data: bytes, flags: int = 0, layout: Layout = ()
    ) -> None:
        """Write with O_DIRECT and any further open flags."""
        written = self.vm.call("write_direct", path, offset, _to_bytes(data), flags, layout)
        if written != len(data):
            raise GuestError(f"wrote {written} of {len(data)} bytes to {path}")

    def fsync(self, path: str) -> None:
        """Flush a file or a disk."""
        self.vm.call("fsync", path)

    def _unchecked_console(self) -> str:
        if self.vm.running:
            # The console lags behind the kernel: wait for a line of our own to come through.
            mark = f"{_MARK}{next(self._marks)}."
            self.write("/dev/kmsg", f"<6>{mark}\n")
            self.vm.wait_until(lambda: mark in self.vm.console, "the console")
        return self.vm.console[self._console_checked :]

    def log(self) -> list[str]:
        """Return what the kernel has logged since the log was last checked."""
        records = klog.parse(self._unchecked_console())
        return [record.text for record in records if not record.text.startswith(_MARK)]

    def allow_warnings(self, *patterns: str) -> None:
        """Allow warnings that match until the next check. A bug report is never allowed."""
        self._allowed += patterns

    def _violations(self) -> list[str]:
        return [line for model in self.models.values() for line in model.violations()]

    def check_log(self) -> None:
        """Fail on any unexpected warning from the kernel, QEMU or a model since the last check.

        This also forgets the patterns of `allow_warnings`, and makes `log` start afresh.
        """
        console, undefined = self._unchecked_console(), self.vm.undefined_behaviour
        from_controllers = [*undefined[self._undefined_checked :], *self._violations()]
        records = klog.parse(console)
        records += [klog.Record(klog.WARNING, line) for line in from_controllers]
        complaints = klog.complaints(records, self._allowed)
        self._console_checked += len(console)
        self._undefined_checked = len(undefined)
        self._allowed = []
        if complaints:
            raise GuestError("the log has complaints:\n" + "\n".join(complaints[:20]))

    def log_excerpt(self) -> str:
        """Return the end of the console, or the part around its first bug report if it has one."""
        lines = [line for line in self.vm.console.splitlines() if _MARK not in line]
        reports = (n for n, line in enumerate(lines) if klog.complaints(klog.parse(line), [""]))
        start = max(min(next(reports, len(lines)) - 20, len(lines) - _LOG_LINES_SHOWN), 0)
        try:
            violations = self._violations()
        except LabError as error:
            violations = [str(error)]
        return "\n".join(["kernel log:", *lines[start : start + 4 * _LOG_LINES_SHOWN], *violations])
