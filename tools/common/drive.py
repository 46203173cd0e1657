# SPDX-License-Identifier: GPL-2.0
"""Finds NVMe drives and their drivers in sysfs.

A "function" here is the sysfs folder of a PCI function.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.cli import ToolError

C_DRIVER, RNVME = "nvme", "rnvme"
DRIVERS = (C_DRIVER, RNVME)

#: The option without which no tool writes to a drive.
DESTROY_OPTION = "--destroy-all-data-on-this-drive"

PCI_DEVICES = Path("/sys/bus/pci/devices")
PCI_DRIVERS = Path("/sys/bus/pci/drivers")
RNVME_MODULE = Path("/sys/module", RNVME)

#: Matches the controller under a function. Its class is nvme, or rnvme if that has beside=1.
CONTROLLER_GLOB = "*nvme/nvme*"

# A PCI address as lspci accepts it: the domain and leading zeroes may be left out.
_ADDRESS = re.compile(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)\.([0-7])")


def read_attribute(path: Path) -> str:
    """Return the contents of a small file, stripped, or "" if it cannot be read."""
    try:
        return path.read_text(encoding="latin-1").strip()
    except OSError:
        return ""


def disk_name(namespace: str) -> str:
    """Return the name of the disk for a namespace folder of a controller.

    With multipath, the folder nvme0c1n2 is only a path, and its disk is nvme0n2.
    """
    return re.sub(r"c\d+n", "n", namespace)


def _is_loaded_as_nvme() -> bool:
    return read_attribute(RNVME_MODULE / "parameters/as_nvme") == "Y"


def is_rnvme_idle() -> bool:
    """Return whether rnvme is loaded with as_nvme=1 but without its stand-in modules.

    Those are named nvme and nvme_core, and rnvme drives nothing until they are loaded. This is the
    state after `modprobe -r nvme`.
    """
    return _is_loaded_as_nvme() and read_attribute(RNVME_MODULE / "refcnt") == "0"


def name_on_bus(driver: str) -> str:
    """Return a driver's name in /sys/bus/pci/drivers. rnvme is nvme there when it replaces it."""
    if driver == RNVME and _is_loaded_as_nvme() and not is_rnvme_idle():
        return C_DRIVER
    return driver


def driver_of(function: Path) -> str | None:
    """Return a function's driver, if it has one. rnvme is called rnvme here in any case."""
    link = function / "driver"
    if not link.exists():
        return None
    name = link.resolve().name
    return RNVME if name == name_on_bus(RNVME) else name


def _sysfs_folders(name: str) -> list[Path]:
    """Return the sysfs folders of a PCI address, a device node or a path in sysfs."""
    name = name.strip()
    # This leaves an absolute path as it is.
    path = Path("/dev", name).resolve()
    if address := _ADDRESS.fullmatch(name.lower()):
        domain, bus, slot, function = (int(part or "0", 16) for part in address.groups())
        found = [PCI_DEVICES / f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"]
    elif path.is_relative_to("/sys"):
        found = [path]
    elif path.is_block_device() or path.is_char_device():
        kind = "block" if path.is_block_device() else "*nvme*"
        found = list(Path("/sys/class").glob(f"{kind}/{path.name}"))
    else:
        found = []
    # Beside nvme-core, each of rnvme's character devices is listed in two classes.
    return sorted({folder.resolve() for folder in found if folder.is_dir()})


def function_of(name: str) -> Path:
    """Return the function that a user means by a PCI address, a device node or a path in sysfs."""
    devices = _sysfs_folders(name)
    # A multipath disk has no function among its parents. Follow its path, if it has only one.
    paths = [path.resolve() for device in devices for path in device.glob("multipath/*")]
    if len(paths) == 1:
        devices = paths
    for device in devices:
        for folder in (device, *device.parents):
            if _ADDRESS.fullmatch(folder.name):
                return folder
    raise ToolError(
        f"{name!r} names no drive on PCI: give an address such as 01:00.0, "
        "or a node such as /dev/nvme0, as 'rnvmectl list' shows them"
    )


@dataclass(frozen=True)
class Drive:
    """An NVMe drive that has a driver, as the sysfs folders of its function and its controller."""

    function: Path
    controller: Path

    @classmethod
    def find(cls, name: str, drivers: Sequence[str] = (RNVME,)) -> "Drive":
        """Return the drive for a name as in function_of(). Raise unless one of `drivers` has it."""
        function = function_of(name)
        controllers = list(function.glob(CONTROLLER_GLOB))
        if driver_of(function) not in drivers or not controllers:
            raise ToolError(f"{' or '.join(drivers)} does not drive {function.name}")
        return cls(function, controllers[0])

    @property
    def disks(self) -> list[Path]:
        """The folder in /sys/block of each disk."""
        namespaces = self.controller.glob("nvme*n*")
        return sorted(Path("/sys/block", disk_name(each.name)) for each in namespaces)

    def require_named_as_a_whole(self, name: str) -> None:
        """Raise if `name` is a partition, one of several disks, or one of several paths.

        A tool that overwrites the drive would then destroy more than the user has named.
        """
        whole_drive = [self.function.name, self.controller.name]
        if len(self.disks) == 1:
            whole_drive.append(self.disks[0].name)
        if any(folder.name not in whole_drive for folder in _sysfs_folders(name)):
            raise ToolError(f"{name.strip()} is only a part of the drive {self.controller.name}")
        self.require_one_path()

    def require_one_path(self) -> None:
        """Raise if the drive's NVM subsystem has another controller."""
        # A virtual function may be assigned to a virtual machine, and then has no controller here.
        if read_attribute(self.function / "sriov_numvfs") not in ("", "0"):
            raise ToolError(
                f"{self.function.name} has virtual functions: "
                f"to go on, write 0 to {PCI_DEVICES / self.function.name / 'sriov_numvfs'}"
            )
        nqn = read_attribute(self.controller / "subsysnqn")
        for file in Path("/sys/class").glob(f"{CONTROLLER_GLOB}/subsysnqn"):
            if file.parent.resolve() != self.controller and read_attribute(file) == nqn:
                raise ToolError(self._two_paths_message(file.parent))

    def _two_paths_message(self, other: Path) -> str:
        address = read_attribute(other / "address")
        if read_attribute(other / "transport") == "pcie":
            remedy = f"write {address} to {PCI_DEVICES / address / 'driver/unbind'}"
        else:
            remedy = f"run 'nvme disconnect --device {other.name}'"
        return (
            f"{self.controller.name} ({self.function.name}) and {other.name} ({address}) are two "
            "paths to one drive, which two drivers cannot share. To go on with one path, "
            f"stop using the other and {remedy}"
        )
