# SPDX-License-Identifier: GPL-2.0
"""Loading either driver in a guest, and finding its devices."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

from common.drive import disk_name
from lab.guest import Guest
from lab.module import C_DRIVER, driver_under_test
from lab.vm import GuestError

_T = TypeVar("_T")

# The C driver is two modules. These parameters belong to nvme_core, and the rest to nvme.
_CORE_PARAMETERS = re.compile(
    r"\w+_timeout|max_retries|default_ps_\w+|\w*apst\w*|\w+_pi_\w+|multipath\w*|iopolicy"
)


class NotFoundError(GuestError):
    """The driver does not show a device that the machine has."""


@dataclass(frozen=True)
class Disk:
    """A namespace's block device."""

    name: str

    @property
    def path(self) -> str:
        """Its device node."""
        return f"/dev/{self.name}"

    @property
    def sysfs(self) -> str:
        """Its folder in sysfs."""
        return f"/sys/block/{self.name}"


class Driver:
    """rnvme or the C driver in one guest. The default is the driver under test."""

    def __init__(self, guest: Guest, name: str | None = None) -> None:
        self.guest = guest
        self.name = name or driver_under_test()
        self.sysfs = f"/sys/bus/pci/drivers/{self.name}"

    def module_of(self, parameter: str) -> str:
        """Return the module that has a parameter."""
        is_core = self.name == C_DRIVER and _CORE_PARAMETERS.fullmatch(parameter)
        return "nvme_core" if is_core else self.name

    def parameter_path(self, parameter: str) -> str:
        """Return a parameter's file in sysfs."""
        return f"/sys/module/{self.module_of(parameter)}/parameters/{parameter}"

    def load(self, **parameters: object) -> None:
        """Load the driver. modprobe waits for the probes, so the disks exist on return."""
        # The C driver can break two of the model's rules while it tears its queues down.
        for model in self.guest.models.values():
            model.tolerate_races(on=self.name == C_DRIVER)
        options: dict[str, list[str]] = {}
        for name, value in parameters.items():
            options.setdefault(self.module_of(name), []).append(f"{name}={value}")
        own = options.pop(self.name, [])
        for module, arguments in options.items():
            self.guest.run("modprobe", module, *arguments)
        self.guest.run("modprobe", self.name, *own)

    def unload(self) -> None:
        """Unload the driver, which must be loaded."""
        self.guest.run(
            "rmmod", *((C_DRIVER, "nvme_core") if self.name == C_DRIVER else (self.name,))
        )

    @contextmanager
    def loaded(self, **parameters: object) -> Iterator["Driver"]:
        """Load the driver for a with block. An exception leaves it loaded, for diagnosis."""
        self.load(**parameters)
        yield self
        self.unload()

    def unbind(self, address: str) -> None:
        """Unbind the driver from a PCI function."""
        self.guest.write(f"{self.sysfs}/unbind", address)

    def bind(self, address: str) -> None:
        """Bind the driver to a PCI function. Its disks may appear later; see `wait_for_disk`."""
        self.guest.write(f"{self.sysfs}/bind", address)

    def wait_for_disk(self, serial: str = "lab0", nsid: int = 1) -> Disk:
        """Return a disk once it can be read."""
        # The kernel logs this for an open that races with the last steps of adding a disk.
        self.guest.allow_warnings("block device autoloading is deprecated")

        def present() -> bool:
            try:
                self.guest.read_direct(self.disk(serial, nsid).path, 0, 4096)
            except (NotFoundError, OSError):
                return False
            return True

        self.guest.vm.wait_until(present, f"namespace {nsid} of {serial}")
        return self.disk(serial, nsid)

    def controller(self, serial: str = "lab0") -> str:
        """Return a controller's folder in sysfs. Its number depends on the order of probing."""
        for path, text in self.guest.read_all("/sys/class/nvme/nvme*/serial").items():
            if text == serial:
                return str(PurePosixPath(path).parent)
        raise NotFoundError(f"no controller has the serial number {serial}")

    def pci_address(self, serial: str = "lab0") -> str:
        """Return a controller's PCI address."""
        return PurePosixPath(self.guest.realpath(f"{self.controller(serial)}/device")).name

    def disks(self, serial: str = "lab0") -> dict[int, Disk]:
        """Return a controller's disks by NSID, with the head disk in the place of a path.

        With the C driver, nvme0n2 need not be NSID 2.
        """
        nsids = self.guest.read_all(f"{self.controller(serial)}/nvme*/nsid")
        found = sorted((int(nsid), PurePosixPath(path).parent.name) for path, nsid in nsids.items())
        return {nsid: Disk(disk_name(name)) for nsid, name in found}

    def disk(self, serial: str = "lab0", nsid: int = 1) -> Disk:
        """Return one disk."""
        disks = self.disks(serial)
        if nsid not in disks:
            raise NotFoundError(f"{serial} has no disk for namespace {nsid}, only {disks}")
        return disks[nsid]


def under_both(
    guest: Guest, observe: Callable[[Driver], _T], **parameters: object
) -> tuple[_T, _T]:
    """Call `observe` under the driver under test and under the C driver. Return both results."""
    with Driver(guest).loaded(**parameters) as driver:
        ours = observe(driver)
    with Driver(guest, C_DRIVER).loaded(**parameters) as driver:
        return ours, observe(driver)
