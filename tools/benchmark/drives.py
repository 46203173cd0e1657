# SPDX-License-Identifier: GPL-2.0
"""Moving drives between the two drivers, and putting everything back."""

import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from benchmark import BenchmarkError
from benchmark.system import System
from check_drive.drive import C_DRIVER, DRIVERS, RNVME, RefusalError, disk_name

#: The signals that end a run in good order.
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_PCI = "/sys/bus/pci"
_DISK_SECONDS = 120
_VISIT_SECONDS = 5


@dataclass(frozen=True)
class Disk:
    """The first namespace of a drive."""

    name: str
    block_size: int
    max_transfer: int


class Drives:
    """PCI functions, with both drivers loaded."""

    def __init__(self, system: System, addresses: Sequence[str]) -> None:
        self.system, self.addresses = system, addresses
        if not all(system.glob(f"{_PCI}/drivers/{name}") for name in DRIVERS):
            raise BenchmarkError(
                f"both drivers must be loaded: modprobe {C_DRIVER}, and modprobe {RNVME} beside=1"
            )

    def _driver(self, address: str) -> str | None:
        bound = self.system.glob(f"{_PCI}/drivers/*/{address}")
        return PurePosixPath(bound[0]).parent.name if bound else None

    def refuse_if_in_use(self, address: str) -> None:
        """Raise if anything else uses a drive."""
        with self.system.claim(address):
            pass

    def _move(self, address: str, driver: str) -> None:
        if current := self._driver(address):
            self.refuse_if_in_use(address)
            self.system.write(f"{_PCI}/drivers/{current}/unbind", address)
        self.system.write(f"{_PCI}/devices/{address}/driver_override", driver)
        self.system.write(f"{_PCI}/drivers/{driver}/bind", address)

    def _disk(self, address: str) -> Disk:
        deadline = time.monotonic() + _DISK_SECONDS
        # Both drivers have scanned their namespaces when binding returns, but a drive may be slow.
        while not (found := self.system.glob(f"{_PCI}/devices/{address}/*nvme/nvme*/nvme*/nsid")):
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{address} has no disk under {self._driver(address)}")
            time.sleep(0.1)
        first = min(found, key=lambda path: int(self.system.read(path)))
        name = disk_name(PurePosixPath(first).parent.name)
        limits = ("logical_block_size", "max_hw_sectors_kb")
        block, most = (int(self.system.read(f"/sys/block/{name}/queue/{it}")) for it in limits)
        return Disk(name, block, most << 10)

    def _settle(self) -> None:
        # udev reads each new disk, and would pass for a user of it.
        if self.system.glob("/run/udev/control"):
            with suppress(BenchmarkError):
                self.system.run("udevadm", "settle")

    @contextmanager
    def bound(self, driver: str) -> Iterator[list[Disk]]:
        """Bind each drive afresh, even if the driver has it already, and claim it for a block."""
        self._settle()
        for address in self.addresses:
            self._move(address, driver)
        disks = [self._disk(address) for address in self.addresses]
        # udev may have mounted a new disk, or started the RAID or the volumes on it.
        self._settle()
        with ExitStack() as claims:
            for address in self.addresses:
                claims.enter_context(self.system.claim(address))
            yield disks

    def _controller(self, address: str) -> str:
        found = self.system.glob(f"{_PCI}/devices/{address}/*nvme/nvme*")
        return PurePosixPath(found[0]).name if found else "gone"

    def _mention_renaming(self, address: str, before: str) -> None:
        if (now := self._controller(address)) != before:
            print(f"{address} was {before}, and is now {now}.", file=sys.stderr)

    def _move_patiently(self, address: str, driver: str) -> None:
        # A monitor such as smartd has the drive open for a moment now and then.
        deadline = time.monotonic() + _VISIT_SECONDS
        while time.monotonic() < deadline:
            with suppress(RefusalError):
                return self._move(address, driver)
            time.sleep(0.2)
        return self._move(address, driver)

    def _give_back(self, address: str, driver: str | None, override: str) -> None:
        self._settle()
        try:
            if driver:
                self._move_patiently(address, driver)
        except (BenchmarkError, RefusalError, OSError) as error:
            raise BenchmarkError(
                f"{address} is left with {self._driver(address) or 'no driver'}, since {error}. "
                f"When nothing uses it, unbind it and write its address to "
                f"{_PCI}/drivers/{driver}/bind"
            ) from None
        finally:
            # An empty line clears it, and a cleared one reads as "(null)".
            line = "\n" if override == "(null)" else override
            self.system.write(f"{_PCI}/devices/{address}/driver_override", line)

    @contextmanager
    def borrowed(self, parameters: Mapping[str, Mapping[str, int]]) -> Iterator[None]:
        """Set each driver's parameters for a block, and then restore them and the bindings."""
        with ExitStack() as undo:
            undo.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, STOPS)
            # They come back in the order given, since each takes the lowest number that is free.
            for address in reversed(self.addresses):
                undo.callback(self._mention_renaming, address, self._controller(address))
                override = self.system.read(f"{_PCI}/devices/{address}/driver_override")
                undo.callback(self._give_back, address, self._driver(address), override)
            for driver, values in parameters.items():
                for name, value in values.items():
                    path = f"/sys/module/{driver}/parameters/{name}"
                    undo.callback(self.system.write, path, self.system.read(path))
                    self.system.write(path, str(value))
            # This is undone first, so that no signal comes between an unbind and its bind.
            undo.callback(signal.pthread_sigmask, signal.SIG_BLOCK, STOPS)
            yield
