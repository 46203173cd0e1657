# SPDX-License-Identifier: GPL-2.0
"""A controller on PCI, and the two admin commands that read about it."""

import ctypes
import errno
import fcntl
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

C_DRIVER, RNVME = DRIVERS = ("nvme", "rnvme")
DESTROY = "--destroy-all-data-on-this-drive"
PCI_DEVICES = Path("/sys/bus/pci/devices")

# As lspci takes it: the domain and leading zeroes may be left out.
_ADDRESS = re.compile(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)\.([0-7])")
_MODULE = Path("/sys/module", RNVME)

# struct nvme_passthru_cmd: opcode, NSID, buffer, length and dword 10.
_COMMAND = struct.Struct("=B3xI16xQ4xII28x")
_ADMIN_CMD = 0xC0484E41


class RefusalError(Exception):
    """The drive cannot or must not be checked."""


def attribute(path: Path) -> str:
    """Return a file of sysfs, or nothing if it cannot be read."""
    try:
        return path.read_text(encoding="latin-1").strip()
    except OSError:
        return ""


def disk_name(child: str) -> str:
    """Return the disk for a controller's child, which under C's multipath is only a path to it."""
    return re.sub(r"c\d+n", "n", child)


def is_rnvme_idle() -> bool:
    """Whether rnvme waits for its stand-ins, as it does after `modprobe -r nvme`."""
    return attribute(_MODULE / "parameters/as_nvme") == "Y" and attribute(_MODULE / "refcnt") == "0"


def name_on_bus(driver: str) -> str:
    """Return a driver's name in sysfs. In the C driver's place, rnvme has that one's."""
    has_the_place = attribute(_MODULE / "parameters/as_nvme") == "Y" and not is_rnvme_idle()
    return C_DRIVER if driver == RNVME and has_the_place else driver


def driver_of(function: Path) -> str | None:
    """Return a PCI function's driver."""
    link = function / "driver"
    if not link.exists():
        return None
    name = link.resolve().name
    return RNVME if name == name_on_bus(RNVME) else name


def _folders(name: str) -> list[Path]:
    """Return the folders in sysfs that an address, a node or a path in sysfs stands for."""
    name = name.strip()
    if address := _ADDRESS.fullmatch(name.lower()):
        domain, bus, slot, function = (int(part or "0", 16) for part in address.groups())
        found = [PCI_DEVICES / f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"]
    elif (path := Path("/dev", name).resolve()).is_relative_to("/sys"):
        found = [path]
    elif path.is_block_device() or path.is_char_device():
        kind = "block" if path.is_block_device() else "*nvme*"
        found = list(Path("/sys/class").glob(f"{kind}/{path.name}"))
    else:
        found = []
    return [folder.resolve() for folder in found if folder.is_dir()]


def function_of(name: str) -> Path:
    """Return the folder of the PCI function with this address, node or path in sysfs."""
    devices = _folders(name)
    paths = [path.resolve() for device in devices for path in device.glob("multipath/*")]
    for device in paths if len(paths) == 1 else devices:
        for folder in (device, *device.parents):
            if _ADDRESS.fullmatch(folder.name):
                return folder
    raise RefusalError(
        f"{name!r} names no drive on PCI: give an address such as 01:00.0, "
        "or a node such as /dev/nvme0, as 'rnvmectl list' shows them"
    )


@dataclass(frozen=True)
class Drive:
    """The folders in sysfs of a PCI function and of its controller."""

    function: Path
    controller: Path

    @classmethod
    def find(cls, name: str, drivers: Sequence[str] = (RNVME,)) -> "Drive":
        """Return the drive with this PCI address, node or path in sysfs."""
        function = function_of(name)
        controllers = list(function.glob("*nvme/nvme*"))
        if driver_of(function) not in drivers or not controllers:
            raise RefusalError(f"{' or '.join(drivers)} does not drive {function.name}")
        return cls(function, controllers[0])

    @property
    def disks(self) -> list[Path]:
        """The folder of each disk."""
        children = self.controller.glob("nvme*n*")
        return sorted(Path("/sys/block", disk_name(child.name)) for child in children)

    def require_whole(self, name: str) -> None:
        """Refuse if there is more to this drive than the user can have meant by a name."""
        wholes = [self.function.name, self.controller.name]
        if len(self.disks) == 1:
            wholes.append(self.disks[0].name)
        if any(folder.name not in wholes for folder in _folders(name)):
            raise RefusalError(f"{name.strip()} is only a part of the drive {self.controller.name}")
        self.require_one_path()

    def require_one_path(self) -> None:
        """Refuse if another controller reaches this drive."""
        # A virtual function may be with another machine, where no class shows it.
        if attribute(self.function / "sriov_numvfs") not in ("", "0"):
            raise RefusalError(
                f"{self.function.name} has virtual functions: "
                f"to go on, write 0 to {PCI_DEVICES / self.function.name / 'sriov_numvfs'}"
            )
        for file in Path("/sys/class").glob("*nvme/nvme*/subsysnqn"):
            is_other = file.parent.resolve() != self.controller
            if is_other and attribute(file) == attribute(self.controller / "subsysnqn"):
                raise RefusalError(self._two_paths(file.parent))

    def _two_paths(self, other: Path) -> str:
        address = attribute(other / "address")
        way_on = f"write {address} to {PCI_DEVICES / address / 'driver/unbind'}"
        if attribute(other / "transport") != "pcie":
            way_on = f"run 'nvme disconnect --device {other.name}'"
        return (
            f"{self.controller.name} ({self.function.name}) and {other.name} ({address}) are two "
            "paths to one drive, and rnvme has no native multipath. To go on with one path, "
            f"stop using the other and {way_on}"
        )

    def _admin(self, opcode: int, nsid: int, dword10: int, length: int) -> bytes:
        data = ctypes.create_string_buffer(length)
        command = _COMMAND.pack(opcode, nsid, ctypes.addressof(data), length, dword10)
        with Path("/dev", self.controller.name).open("rb", buffering=0) as node:
            # With a buffer that it may change, the call returns the status.
            if status := int(fcntl.ioctl(node, _ADMIN_CMD, bytearray(command))):
                raise OSError(errno.EIO, f"admin command {opcode:#x} has status {status:#x}")
        return data.raw

    def identify(self) -> bytes:
        """Return Identify Controller."""
        return self._admin(0x06, 0, 1, 4096)

    def error_counts(self) -> dict[str, int]:
        """Return what the drive and the driver count that should not grow during a check."""
        health = self._admin(0x02, 0xFFFFFFFF, 127 << 16 | 2, 512)
        counters = (self.controller, *self.disks)
        return {
            "critical warnings": health[0].bit_count(),
            "media errors": int.from_bytes(health[160:176], "little"),
            "entries in the error log": int.from_bytes(health[176:192], "little"),
            "failed commands": sum(
                int(attribute(each / "diag/command_error_count") or 0) for each in counters
            ),
        }
