# SPDX-License-Identifier: GPL-2.0
"""Putting rnvme in the C driver's place from the next boot on, and undoing that."""

import re
import shutil
from pathlib import Path

from check_drive.drive import C_DRIVER, DRIVERS, Drive, RefusalError, attribute, driver_of
from rnvmectl import explanation, listing, programs

_TEMPLATE = Path("/usr/lib/rnvme/rnvme-replaces-nvme.conf")
_CONFIGURATION = Path("/etc/modprobe.d", _TEMPLATE.name)
#: Below a kernel's modules: the links that give the stand-ins the C driver's names.
_LINKS = "updates/rnvme"
#: What names the disks that a boot needs.
_TABLES = ("/proc/cmdline", "/etc/fstab", "/etc/crypttab")

_WAY_BACK = """\
From the next boot on, rnvme takes the C driver's place in every kernel that has it.

The way back:
  for one boot   add module_blacklist=rnvme to the kernel's command line
  for good       rnvmectl restore"""


def has_stand_ins() -> bool:
    """Whether the C driver's names lead to rnvme in the running kernel."""
    return (explanation.MODULES / explanation.release() / _LINKS).exists()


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


def _update_kernels() -> list[str]:
    """Return what is left for the user to do."""
    lines = []
    for folder in sorted(explanation.MODULES.glob("*")):
        # A kernel without rnvme has the C driver in any case, and is left alone.
        if (folder / _LINKS).exists() or explanation.module_field("filename", kernel=folder.name):
            programs.run(str(explanation.HOME / "scripts/link-modules.sh"), folder.name)
            lines += _rebuild_initramfs(folder.name)
    return lines


def _require_that_c_is_asked_for() -> None:
    """Refuse unless udev would load the C driver, which is what then loads rnvme."""
    if explanation.is_built_in("nvme_core"):
        raise RefusalError("the C driver is built into this kernel, and cannot be replaced")
    if not explanation.module_field("license", C_DRIVER):
        raise RefusalError("this kernel has no C driver, whose place rnvme could take")
    if not explanation.module_field("license", "nvme_spare"):
        raise RefusalError("rnvme's stand-ins are not installed for this kernel: install it again")
    if re.search(f"^blacklist {C_DRIVER}$", programs.run("modprobe", "--showconfig"), re.MULTILINE):
        raise RefusalError(f"{C_DRIVER} is blacklisted, which would keep rnvme from loading too")


def _require_that_c_is_not_needed() -> None:
    for file in Path("/sys/class/nvme").glob("*/transport"):
        if attribute(file) != "pcie":
            raise RefusalError(f"{file.parent.name} is on a fabric, and needs the C driver")
    for function in listing.drives():
        if driver_of(function) in DRIVERS:
            Drive.find(function.name, DRIVERS).require_one_path()


def _require_that_disks_keep_their_names() -> None:
    """Refuse if the boot names a disk by a number, which the order of probing decides."""
    # Under C's multipath, a disk's paths are there too, with names such as nvme0c0n1.
    disks = [it for it in Path("/sys/block").glob("nvme*") if "c" not in it.name]
    if len(listing.drives()) < 2 and len(disks) < 2:
        return
    for table in _TABLES:
        if node := re.search(r"^[^#\n]*?(/dev/nvme\d\w*)", attribute(Path(table)), re.MULTILINE):
            raise RefusalError(
                f"{table} names {node[1]}, which may be another disk under rnvme: "
                "name it by the UUID that blkid shows"
            )


def replace() -> str:
    """Return what there is to say about it."""
    # Bringing the images up to date has to work from a boot that fell back on C.
    if not _CONFIGURATION.exists():
        if lacks := [finding.text for finding in explanation.requirements() if not finding.is_fine]:
            raise RefusalError(lacks[0].removesuffix("."))
        _require_that_c_is_asked_for()
        _require_that_c_is_not_needed()
        _require_that_disks_keep_their_names()
    if not _TEMPLATE.exists():
        raise RefusalError("run 'make install' first")
    _CONFIGURATION.parent.mkdir(exist_ok=True)
    shutil.copyfile(_TEMPLATE, _CONFIGURATION)
    try:
        return "\n".join([*_update_kernels(), _WAY_BACK])
    except RefusalError as error:
        raise RefusalError(f"{error}\nMend that and try again, or run 'rnvmectl restore'") from None


def restore() -> str:
    """Return what there is to say about it."""
    _CONFIGURATION.unlink(missing_ok=True)
    return "\n".join([*_update_kernels(), "From the next boot on, the C driver has every drive."])
