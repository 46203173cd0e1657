# SPDX-License-Identifier: GPL-2.0
"""Moves the drives under test between the two drivers, and restores them afterwards."""

import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import FrameType

from common import binding
from common.cli import ToolError
from common.drive import (
    C_DRIVER,
    CONTROLLER_GLOB,
    DRIVERS,
    PCI_DEVICES,
    PCI_DRIVERS,
    RNVME,
    disk_name,
)
from common.system import System

#: The signals on which a run restores the drives and exits.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# How long a drive may take to show a disk after it is bound.
_DISK_SECONDS = 120
# How long to wait for another program to close a drive, before giving up on moving it.
_BUSY_SECONDS = 5


def _stop(_number: int, _frame: FrameType | None) -> None:
    # Ignore further signals, so that they cannot interrupt restoring the drives.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def stop_on_signals() -> None:
    """Make the signals that end a program raise KeyboardInterrupt, which restores the drives."""
    for number in _STOP_SIGNALS:
        # If nohup has made the run ignore SIGHUP, leave it so.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)


@dataclass(frozen=True)
class Disk:
    """The disk of a drive's first namespace. The sizes are in bytes."""

    name: str
    block_size: int
    max_transfer: int


class Drives:
    """The drives under test, given by PCI address, on a machine that has both drivers loaded."""

    def __init__(self, system: System, addresses: Sequence[str]) -> None:
        self.system, self.addresses = system, addresses
        if not all(system.glob(f"{PCI_DRIVERS}/{name}") for name in DRIVERS):
            raise ToolError(
                f"both drivers must be loaded: modprobe {C_DRIVER}, and modprobe {RNVME} beside=1"
            )

    def _driver(self, address: str) -> str | None:
        bound = self.system.glob(f"{PCI_DRIVERS}/*/{address}")
        return PurePosixPath(bound[0]).parent.name if bound else None

    def _controller(self, address: str) -> str:
        found = self.system.glob(f"{PCI_DEVICES}/{address}/{CONTROLLER_GLOB}")
        return PurePosixPath(found[0]).name if found else "gone"

    def _move(self, address: str, driver: str) -> None:
        if self._driver(address):
            binding.require_unused(self.system, address)
        binding.rebind(self.system, address, driver, override=driver)

    def _wait_for_disk(self, address: str) -> Disk:
        deadline = time.monotonic() + _DISK_SECONDS
        pattern = f"{PCI_DEVICES}/{address}/{CONTROLLER_GLOB}/nvme*/nsid"
        # Both drivers have scanned the namespaces when binding returns, but a drive may be slow.
        while not (nsid_files := self.system.glob(pattern)):
            if time.monotonic() > deadline:
                raise ToolError(f"{address} has no disk under {self._driver(address)}")
            time.sleep(0.1)
        first = min(nsid_files, key=lambda path: int(self.system.read(path)))
        name = disk_name(PurePosixPath(first).parent.name)
        block_size = int(self.system.read(f"/sys/block/{name}/queue/logical_block_size"))
        max_kib = int(self.system.read(f"/sys/block/{name}/queue/max_hw_sectors_kb"))
        return Disk(name, block_size, max_kib * 1024)

    def _wait_for_udev(self) -> None:
        # udev opens each new disk, which would then appear to be in use.
        if self.system.glob("/run/udev/control"):
            with suppress(ToolError):
                self.system.run("udevadm", "settle")

    def bind(self, driver: str) -> list[Disk]:
        """Bind every drive to a driver, and return its disk.

        A drive is rebound even if it has that driver, so that both drivers start from a probe.
        """
        self._wait_for_udev()
        for address in self.addresses:
            self._move_when_unused(address, driver)
        disks = [self._wait_for_disk(address) for address in self.addresses]
        # udev may mount a new disk, or assemble RAID or LVM on it. The next open must see that.
        self._wait_for_udev()
        return disks

    @contextmanager
    def bound_to(self, driver: str) -> Iterator[list[Disk]]:
        """Like `bind`, but hold the disks exclusively during the with block."""
        disks = self.bind(driver)
        with ExitStack() as held:
            for address in self.addresses:
                held.enter_context(self.system.open_exclusively(address))
            yield disks

    def _report_new_name(self, address: str, before: str) -> None:
        now = self._controller(address)
        if now != before:
            print(f"{address} was {before}, and is now {now}.", file=sys.stderr)

    def _move_when_unused(self, address: str, driver: str) -> None:
        # A monitor such as smartd opens the drive for a moment now and then, so try again.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._move(address, driver)
                return
            except ToolError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def _restore_binding(self, address: str, driver: str | None, override: str) -> None:
        self._wait_for_udev()
        try:
            if driver:
                self._move_when_unused(address, driver)
                self._wait_for_udev()
        except (ToolError, OSError) as error:
            raise ToolError(
                f"{address} is left with {self._driver(address) or 'no driver'}, since {error}. "
                f"When nothing uses it, unbind it and write its address to "
                f"{PCI_DRIVERS}/{driver}/bind"
            ) from None
        finally:
            binding.write_override(self.system, address, override)

    @contextmanager
    def with_parameters(self, parameters: Mapping[str, Mapping[str, int]]) -> Iterator[None]:
        """Set module parameters, given by driver. Afterwards restore them and each drive's driver.

        The callbacks below run in reverse order when the with block ends.
        """
        with ExitStack() as undo:
            undo.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, _STOP_SIGNALS)
            # Each controller takes the lowest free number, so restore them in the user's order.
            for address in reversed(self.addresses):
                undo.callback(self._report_new_name, address, self._controller(address))
                override = binding.read_override(self.system, address)
                undo.callback(self._restore_binding, address, self._driver(address), override)
            for driver, values in parameters.items():
                for name, value in values.items():
                    path = f"/sys/module/{driver}/parameters/{name}"
                    undo.callback(self.system.write, path, self.system.read(path))
                    self.system.write(path, str(value))
            # Block signals while restoring, so that none comes between an unbind and its bind.
            undo.callback(signal.pthread_sigmask, signal.SIG_BLOCK, _STOP_SIGNALS)
            yield
