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

_ADDRESS = re.compile(r"([0-9a-f]{4,}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")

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


def driver_of(function: Path) -> str | None:
    """Return the name of a PCI function's driver."""
    link = function / "driver"
    return link.resolve().name if link.exists() else None


def function_of(name: str) -> Path:
    """Return the folder of the PCI function with this address, or that has this node."""
    if address := _ADDRESS.fullmatch(name.lower()):
        path = PCI_DEVICES / f"{address[1] or '0000:'}{address[2]}"
        if path.exists():
            return path.resolve()
    node = Path("/dev", name).resolve()
    if node.is_block_device() or node.is_char_device():
        kind = "block" if node.is_block_device() else "*nvme*"
        devices = list(Path("/sys/class").glob(f"{kind}/{node.name}"))
        paths = [path for device in devices for path in device.glob("multipath/*")]
        for device in paths if len(paths) == 1 else devices:
            for parent in device.resolve().parents:
                if _ADDRESS.fullmatch(parent.name):
                    return parent
    raise RefusalError(f"{name!r} names no drive on PCI")


@dataclass(frozen=True)
class Drive:
    """The folders in sysfs of a PCI function and of its controller."""

    function: Path
    controller: Path

    @classmethod
    def find(cls, name: str, drivers: Sequence[str] = (RNVME,)) -> "Drive":
        """Return the drive with this PCI address, or that has this node."""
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
        node = Path("/dev", name).resolve()
        wholes = [self.controller.name]
        if len(self.disks) == 1:
            wholes.append(self.disks[0].name)
        if node.exists() and node.name not in wholes:
            raise RefusalError(f"{node} is only a part of the drive {self.controller.name}")
        self.require_one_path()

    def require_one_path(self) -> None:
        """Refuse if another controller reaches this drive."""
        # A virtual function may be with another machine, where no class shows it.
        if attribute(self.function / "sriov_numvfs") not in ("", "0"):
            raise RefusalError(f"{self.function.name} has virtual functions")
        for file in Path("/sys/class").glob("*nvme/nvme*/subsysnqn"):
            is_other = file.parent.resolve() != self.controller
            if is_other and attribute(file) == attribute(self.controller / "subsysnqn"):
                raise RefusalError(f"{file.parent.name} reaches the same drive")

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
