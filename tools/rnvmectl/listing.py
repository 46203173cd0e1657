# SPDX-License-Identifier: GPL-2.0
"""The drives of this machine, as a table."""

from pathlib import Path

from check_drive.drive import DRIVERS, PCI_DEVICES, Drive, RefusalError, attribute, driver_of

_NVME_CLASS = "0x010802"


def is_drive(function: Path) -> bool:
    """Whether a PCI function is an NVMe drive. Some do not say so, but a driver knows them."""
    return attribute(function / "class") == _NVME_CLASS or driver_of(function) in DRIVERS


def drives() -> list[Path]:
    """Return the folder of each drive's PCI function."""
    return list(filter(is_drive, sorted(PCI_DEVICES.glob("*"))))


def _row(function: Path) -> list[str]:
    cells = [function.name, driver_of(function) or "none"]
    try:
        drive = Drive.find(function.name, DRIVERS)
    except RefusalError:
        return [*cells, "-", "-", "-"]
    # A drive chooses its model, and must not steer the terminal with it.
    model = attribute(drive.controller / "model").encode("unicode_escape").decode()
    disks = ",".join(disk.name for disk in drive.disks)
    return [*cells, drive.controller.name, disks or "-", model or "-"]


def table() -> str:
    """Return a line for each drive, below a heading."""
    rows = [["ADDRESS", "DRIVER", "CONTROLLER", "DISKS", "MODEL"]]
    rows += map(_row, drives())
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
