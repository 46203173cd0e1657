# SPDX-License-Identifier: GPL-2.0
"""A modelled subsystem under native multipath, with the steps that its tests share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

from lab.drivers import Disk, Driver, NotFoundError
from lab.dut import PAGE, QUIET
from lab.guest import Guest, Job
from lab.model import Ana, Drive

#: For `Guest.allow_warnings`: what a driver says about a controller, and about I/O that must wait.
#: An I/O error matches neither.
PATH_WARNINGS = (r"^nvme nvme\d+: ", "no usable path", "callbacks suppressed")

_SUBSYSTEMS = "/sys/class/nvme-subsystem/*"


def _by_nsid(guest: Guest, pattern: str) -> dict[int, str]:
    """Return the folders of the disks that match a pattern."""
    nsids = guest.read_all(f"{pattern}/nsid")
    return {int(nsid): str(PurePosixPath(path).parent) for path, nsid in nsids.items()}


class Path:
    """One controller of the subsystem, as a path to its namespaces.

    It is found by its PCI address, because the controllers all have one serial number.
    """

    def __init__(self, guest: Guest, drive: Drive) -> None:
        self.guest = guest
        self.model = guest.reconfigure_model(drive)
        self.address = guest.address_of(drive.serial)
        #: The PCI function's folder in sysfs.
        self.pci_sysfs = f"/sys/bus/pci/devices/{self.address}"

    @property
    def controller(self) -> str:
        """The controller's folder in sysfs."""
        (folder,) = self.guest.glob(f"{self.pci_sysfs}/nvme/nvme*")
        return folder

    def disks(self) -> dict[int, str]:
        """Return the folders of the controller's hidden disks in sysfs, by NSID."""
        return _by_nsid(self.guest, f"{self.pci_sysfs}/nvme/nvme*/nvme*c*n*")

    def file(self, name: str, nsid: int = 1) -> str:
        """Return the path of one of a hidden disk's files in sysfs."""
        disks = self.disks()
        if nsid not in disks:
            raise NotFoundError(f"{self.address} is no path to namespace {nsid}, only to {disks}")
        return f"{disks[nsid]}/{name}"

    def read(self, name: str, nsid: int = 1) -> str:
        """Read one of a hidden disk's files in sysfs."""
        return self.guest.read(self.file(name, nsid))

    def wait_for(self, name: str, value: object, nsid: int = 1) -> None:
        """Wait until one of a hidden disk's files has a value."""
        path = self.file(name, nsid)
        self.guest.vm.wait_until(lambda: self.guest.read(path) == str(value), f"{value} in {path}")

    def wait_for_ana_state(self, state: Ana, nsid: int = 1) -> None:
        """Wait until sysfs shows an ANA state."""
        self.wait_for("ana_state", state.name.lower().replace("_", "-"), nsid)

    def enter(self, state: Ana) -> None:
        """Put group 1 in a state, with a notice, and wait until namespace 1 shows it."""
        self.model.set_ana_state(state)
        self.wait_for_ana_state(state)

    def wait_until_live(self) -> None:
        """Wait until the controller is live and has a hidden disk, and its probe has ended."""

        def is_live() -> bool:
            return bool(self.disks()) and self.guest.read(f"{self.controller}/state") == "live"

        self.guest.vm.wait_until(is_live, f"the path through {self.address}")
        # Binding fails, but only after it has got the lock that the probe holds.
        with suppress(OSError):
            self.guest.write(f"{self.pci_sysfs}/driver/bind", self.address)

    def start_reset(self) -> Callable[[], object]:
        """Start a controller reset, and return a function that waits for its end."""
        return self.guest.start_write(f"{self.controller}/reset_controller", "1")

    def unplug(self, *, surprise: bool) -> None:
        """Take the controller off the bus, before or after the kernel has removed its function."""
        if surprise:
            self.model.surprise_remove()
        self.guest.write(f"{self.pci_sysfs}/remove", "1")
        self.model.surprise_remove()

    def plug(self) -> None:
        """Put the controller back. Its probe may still be running on return."""
        self.model.power_on()
        bus = self.address.rpartition(":")[0]
        self.guest.write(f"/sys/class/pci_bus/{bus}/rescan", "1")


class Subsystem:
    """The controllers of `lab.model.subsystem`, plugged into a guest. No driver is loaded yet."""

    def __init__(self, guest: Guest, drives: Sequence[Drive]) -> None:
        self.guest = guest
        self.driver = Driver(guest)
        self.paths = [Path(guest, drive) for drive in drives]

    @contextmanager
    def loaded(self, **parameters: object) -> Iterator[None]:
        """Load the driver for a block, which starts once the disks' partitions have been read."""
        with self.driver.loaded(**parameters):
            # The partition scan runs after the probe, and an open waits for it.
            for disk in self.disks().values():
                self.guest.read_direct(disk.path, 0, PAGE)
            yield

    def disks(self) -> dict[int, Disk]:
        """Return the shared disks by NSID."""
        folders = _by_nsid(self.guest, f"{_SUBSYSTEMS}/nvme*n*")
        return {nsid: Disk(PurePosixPath(folder).name) for nsid, folder in folders.items()}

    def disk(self, nsid: int = 1) -> Disk:
        """Return one shared disk."""
        disks = self.disks()
        if nsid not in disks:
            raise NotFoundError(f"namespace {nsid} has no shared disk, only {disks}")
        return disks[nsid]

    def set_iopolicy(self, policy: str) -> None:
        """Select the subsystem's I/O policy."""
        (path,) = self.guest.glob(f"{_SUBSYSTEMS}/iopolicy")
        self.guest.write(path, policy)

    def writes(self) -> list[int]:
        """Return how many Writes each controller has executed since it was configured."""
        return [path.model.state().writes for path in self.paths]

    @contextmanager
    def counting_writes(self) -> Iterator[list[int]]:
        """Count each controller's Writes during a block, at whose end the list is filled."""
        before = self.writes()
        counts: list[int] = []
        yield counts
        counts += [new - old for old, new in zip(before, self.writes(), strict=True)]

    def write_pages(self, count: int = 4, nsid: int = 1) -> list[int]:
        """Write pages one by one and verify them, and return how many each controller served."""
        path, data = self.disk(nsid).path, os.urandom(count * PAGE)
        with self.counting_writes() as counts:
            for start in range(0, len(data), PAGE):
                self.guest.write_direct(path, QUIET + start, data[start : start + PAGE])
        stored = self.guest.read_image(QUIET, len(data), nsid=nsid)
        if not stored == data == self.guest.read_direct(path, QUIET, len(data)):
            raise AssertionError(f"{path} does not hold what was written")
        return counts

    def start_write(self, cpu: int = 0, page: int = 0) -> Job:
        """Start a direct write of one page, away from those of `write_pages`."""
        seek = 2 * QUIET // PAGE + page
        place = (f"of={self.disk().path}", f"seek={seek}", f"bs={PAGE}", "count=1")
        return self.guest.start("taskset", "-c", cpu, "dd", "if=/dev/zero", *place, "oflag=direct")
