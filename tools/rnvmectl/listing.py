# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl list`: shows the NVMe drives of this machine."""

from pathlib import Path

from common.cli import ToolError, format_table
from common.drive import DRIVERS, PCI_DEVICES, Drive, driver_of, read_attribute

_NVME_CLASS = "0x010802"


def is_drive(function: Path) -> bool:
    """Return whether a PCI function has the NVMe class code, or else has an NVMe driver."""
    return read_attribute(function / "class") == _NVME_CLASS or driver_of(function) in DRIVERS


def drives() -> list[Path]:
    """Return the sysfs folder of each drive's PCI function."""
    return list(filter(is_drive, sorted(PCI_DEVICES.glob("*"))))


def _row(function: Path) -> list[str]:
    cells = [function.name, driver_of(function) or "none"]
    try:
        drive = Drive.find(function.name, DRIVERS)
    except ToolError:
        return [*cells, "-", "-", "-"]
    # The model string comes from the drive, so escape any control characters in it.
    model = read_attribute(drive.controller / "model").encode("unicode_escape").decode()
    disks = ",".join(disk.name for disk in drive.disks)
    return [*cells, drive.controller.name, disks or "-", model or "-"]


def table() -> str:
    """Return a line for each drive, below a heading."""
    heading = ["ADDRESS", "DRIVER", "CONTROLLER", "DISKS", "MODEL"]
    return format_table([heading, *map(_row, drives())])
