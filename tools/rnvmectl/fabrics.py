# SPDX-License-Identifier: GPL-2.0
"""Finds out whether this machine uses NVMe over Fabrics, which needs the C driver's nvme-core."""

import re
from collections.abc import Iterator
from pathlib import Path

from common.cli import ToolError
from common.drive import C_DRIVER, read_attribute

#: nvme-cli's service loads nvme_fabrics on every machine, so that module alone means nothing.
_ORDINARY_HOLDERS = (C_DRIVER, "nvme_fabrics")

#: The files that can name a target to connect to at boot, and the pattern for such a target.
_SETTINGS = {
    "/etc/nvme/discovery.conf": r"^\s*-",
    "/etc/nvme/config.json": r'"transport"\s*:\s*"(?!pcie")',
    "/etc/stas/stafd.conf": r"^\s*controller\s*=",
    "/etc/stas/stacd.conf": r"^\s*controller\s*=",
    "/proc/cmdline": r"\bnvmf\.discover=",
}


def _controllers(*, on_pci: bool) -> list[Path]:
    files = sorted(Path("/sys/class").glob("*nvme/nvme*/transport"))
    return [file.parent for file in files if (read_attribute(file) == "pcie") == on_pci]


def _signs() -> Iterator[str]:
    for controller in _controllers(on_pci=False):
        yield f"{controller.name} is on a fabric"
    for holder in sorted(Path("/sys/module/nvme_core/holders").glob("*")):
        if holder.name not in _ORDINARY_HOLDERS:
            yield f"{holder.name} needs nvme-core"
    for file, pattern in _SETTINGS.items():
        if re.search(pattern, read_attribute(Path(file)), re.MULTILINE):
            yield f"{file} names a target"
    if any(Path("/sys/firmware/acpi/tables").glob("NBFT*")):
        yield "the firmware has an NVMe Boot Firmware Table"


def sign_of_use() -> str | None:
    """Return what shows that the machine uses Fabrics, as a clause, or None if nothing does."""
    return next(_signs(), None)


def require_no_connection() -> None:
    """Raise if a controller is on a fabric, since the machine may need its disks to boot."""
    if controllers := _controllers(on_pci=False):
        raise ToolError(
            f"{controllers[0].name} is on a fabric, which the next boot could not reach. To give "
            f"it up, first run 'nvme disconnect --device {controllers[0].name}'"
        )


def require_no_subsystem_also_on_pci() -> None:
    """Raise if a subsystem is reached over both PCI and a fabric, which would take two drivers."""
    drives = {read_attribute(it / "subsysnqn"): it for it in _controllers(on_pci=True)}
    for controller in _controllers(on_pci=False):
        if drive := drives.get(read_attribute(controller / "subsysnqn")):
            raise ToolError(
                f"{drive.name} on PCI and {controller.name} on a fabric are paths to one "
                "subsystem, which two drivers cannot share. To go on with PCI alone, run "
                f"'nvme disconnect --device {controller.name}', and do not connect it at boot"
            )
