# SPDX-License-Identifier: GPL-2.0
"""Putting rnvme in the C driver's place from the next boot on, and undoing that."""

import re
import shutil
from pathlib import Path

from check_drive.drive import C_DRIVER, DRIVERS, Drive, RefusalError, attribute, driver_of
from rnvmectl import explanation, listing, programs

_TEMPLATE = Path("/usr/lib/rnvme/rnvme-replaces-nvme.conf")
_CONFIGURATION = Path("/etc/modprobe.d", _TEMPLATE.name)

_WAY_BACK = """\
From the next boot on, rnvme takes the C driver's place in every kernel that has it.
Disks may be numbered differently, so name them by UUID in fstab and in root=.

The way back:
  for one boot   add module_blacklist=rnvme to the kernel's command line
  for good       rnvmectl restore"""


def _images(release: str) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in Path("/boot").glob(f"init*-{release}*")}


def _rebuild_initramfs(release: str) -> list[str]:
    """Return what is left for the user to do."""
    before = _images(release)
    if before and programs.find("update-initramfs"):
        programs.run("update-initramfs", "-u", "-k", release)
    elif before and programs.find("dracut"):
        programs.run("dracut", "--force", "--kver", release)
    # They can be set up to do nothing.
    if _images(release) != before:
        return []
    return [f"If Linux {release} has an initramfs, rebuild it with initramfs-tools or dracut."]


def _rebuild_all() -> list[str]:
    # A kernel without rnvme gets the C driver whatever its initramfs says, and is left alone.
    releases = sorted(folder.name for folder in explanation.MODULES.glob("*"))
    ours = (it for it in releases if explanation.module_field("filename", kernel=it))
    return [line for release in ours for line in _rebuild_initramfs(release)]


def _require_that_c_is_asked_for() -> None:
    """Refuse unless udev would load the C driver, which is what then loads rnvme."""
    if explanation.is_built_in("nvme_core"):
        raise RefusalError("the C driver is built into this kernel, and cannot be replaced")
    if not explanation.module_field("license", C_DRIVER):
        raise RefusalError("this kernel has no C driver, whose place rnvme could take")
    if re.search(f"^blacklist {C_DRIVER}$", programs.run("modprobe", "--showconfig"), re.MULTILINE):
        raise RefusalError(f"{C_DRIVER} is blacklisted, which would keep rnvme from loading too")


def _require_that_c_is_not_needed() -> None:
    for file in Path("/sys/class/nvme").glob("*/transport"):
        if attribute(file) != "pcie":
            raise RefusalError(f"{file.parent.name} is on a fabric, and needs the C driver")
    for function in listing.drives():
        if driver_of(function) in DRIVERS:
            Drive.find(function.name, DRIVERS).require_one_path()


def replace() -> str:
    """Return what there is to say about it."""
    # Bringing the images up to date has to work from a boot that fell back on C.
    if not _CONFIGURATION.exists():
        if lacks := [finding.text for finding in explanation.findings() if not finding.is_fine]:
            raise RefusalError(lacks[0].removesuffix("."))
        _require_that_c_is_asked_for()
        _require_that_c_is_not_needed()
    if not _TEMPLATE.exists():
        raise RefusalError("run 'make install' first")
    _CONFIGURATION.parent.mkdir(exist_ok=True)
    shutil.copyfile(_TEMPLATE, _CONFIGURATION)
    try:
        return "\n".join([*_rebuild_all(), _WAY_BACK])
    except RefusalError as error:
        raise RefusalError(f"{error}\nMend that and try again, or run 'rnvmectl restore'") from None


def restore() -> str:
    """Return what there is to say about it."""
    _CONFIGURATION.unlink(missing_ok=True)
    return "\n".join([*_rebuild_all(), "From the next boot on, the C driver has every drive."])
