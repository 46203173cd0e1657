# SPDX-License-Identifier: GPL-2.0
"""Boots the guest for a set-up of a preset."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from benchmark.drives import Drives
from benchmark.preset import Cell, Preset, Setup
from common.cli import ToolError
from common.system import System
from lab.drivers import Driver
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import GIB, MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER, RNVME

# The keys of a set-up's `lab` table, with their types.
_LAB_KEYS = {"cpus": int, "iommu": bool, "cmdline": list, "drive": dict}
# How many huge pages of each size to reserve. fio maps one more than its buffers need.
_HUGE_PAGES = {"2m": 64, "1g": 2}


@dataclass(frozen=True)
class GuestSystem(System):
    """Lets the benchmark, which runs on the host, act on a guest."""

    guest: Guest
    #: How long one command may take.
    seconds: float

    def run(self, *argv: str) -> str:
        self.guest.set_timeout(self.seconds)
        result = self.guest.run(*argv, check=False)
        if result.status:
            raise ToolError(f"{argv[0]} failed: {(result.stderr or result.stdout)[:500]}")
        return result.stdout.strip()

    def read(self, path: str) -> str:
        return self.guest.read(path)

    def write(self, path: str, text: str) -> None:
        self.guest.write(path, text)

    def glob(self, pattern: str) -> list[str]:
        return self.guest.glob(pattern)

    def open_exclusively(self, address: str) -> AbstractContextManager[object]:
        # Nothing else runs in the guest, so no drive can be in use.
        return nullcontext()


def _machine(setup: Setup, cells: list[Cell], huge: list[str], kernel: str) -> Machine:
    for key, value in setup.lab.items():
        if type(value) is not _LAB_KEYS.get(key):
            raise ToolError(f"lab.{key} of {setup.name!r} is unknown, or of the wrong type")
    drives = max(cell.drives for cell in cells)
    disk, options = Namespace(size=128 * MIB), setup.lab.get("drive", {})
    reserved = [f"hugepagesz={size} hugepages={_HUGE_PAGES[size]}" for size in huge]
    return Machine(
        [Controller(f"lab{number}", [disk], options) for number in range(drives)],
        kernel=kernel,
        cpus=setup.lab.get("cpus", 2),
        memory=(6 if "1g" in huge else 1) * GIB,
        iommu=setup.lab.get("iommu", False),
        cmdline=[*map(str, setup.lab.get("cmdline", ())), *reserved, "norandmaps"],
        qemu_args=["-global", "x86_64-cpu.pdpe1gb=on"] if "1g" in huge else [],
    )


@contextmanager
def boot(preset: Preset, setup: Setup, kernel: str) -> Iterator[Drives]:
    """Boot a guest in which the C driver has the drives, and rnvme is loaded beside it."""
    cells = preset.cells(setup, cpus=1)
    huge = [size for size in _HUGE_PAGES if any(cell.pages == size for cell in cells)]
    machine = _machine(setup, cells, huge, kernel)
    with Guest(machine) as guest:
        # The C driver logs this for a drive with a CMB, since the kernel lacks PCI_P2PDMA.
        guest.allow_warnings("failed to register the CMB")
        for size in huge:
            mount = ("mount", "--mkdir", "-t", "hugetlbfs", "-o", f"pagesize={size}")
            guest.run(*mount, "none", f"/run/pages-{size}")
        Driver(guest, C_DRIVER).load()
        Driver(guest, RNVME).load(beside=1)
        system = GuestSystem(guest, DEFAULT_SECONDS + preset.warm_up + preset.seconds)
        yield Drives(system, [guest.address_of(each.serial) for each in machine.controllers])
