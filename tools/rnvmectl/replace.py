# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl replace` and `restore`: choose the driver of all drives, from the next boot on.

One file in /etc/modprobe.d records the choice. scripts/link-modules.sh then makes the module names
nvme and nvme_core lead to rnvme's stand-ins or to the C driver, and each initramfs is rebuilt.
"""

import re
import shutil
from pathlib import Path

from common.cli import ToolError
from common.drive import C_DRIVER, DRIVERS, Drive, driver_of, read_attribute
from common.system import LOCAL, find_program
from rnvmectl import explain, listing

_TEMPLATE = Path("/usr/lib/rnvme/rnvme-replaces-nvme.conf")
_CONFIGURATION = Path("/etc/modprobe.d", _TEMPLATE.name)
#: The folder under /lib/modules/RELEASE in which link-modules.sh makes its symlinks.
_LINKS = "updates/rnvme"
#: The files that name the disks that are needed to boot.
_BOOT_FILES = ("/proc/cmdline", "/etc/fstab", "/etc/crypttab")

_REPLACED_MESSAGE = """\
From the next boot on, rnvme takes the C driver's place in every kernel that has it.

The way back:
  for one boot   add module_blacklist=rnvme to the kernel's command line
  for good       rnvmectl restore"""


def is_linked_for_running_kernel() -> bool:
    """Return whether `modprobe nvme` would load rnvme's stand-in."""
    return (explain.MODULES / explain.running_release() / _LINKS).exists()


def _initramfs_times(release: str) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in Path("/boot").glob(f"init*-{release}*")}


def _rebuild_initramfs(release: str) -> list[str]:
    """Rebuild a kernel's initramfs. Return a note for the user if no image has changed."""
    before = _initramfs_times(release)
    if before and find_program("update-initramfs"):
        LOCAL.run("update-initramfs", "-u", "-k", release)
    elif before and find_program("dracut"):
        LOCAL.run("dracut", "--force", "--kver", release)
    # Check the result, since update-initramfs can be configured to succeed and do nothing.
    if _initramfs_times(release) != before:
        return []
    return [f"If Linux {release} has an initramfs, rebuild it with initramfs-tools or dracut."]


def _update_kernels() -> list[str]:
    """Update the symlinks and the initramfs of each kernel, and return any notes for the user."""
    lines = []
    for folder in sorted(explain.MODULES.glob("*")):
        # A kernel that has neither rnvme nor leftover symlinks uses the C driver in any case.
        if (folder / _LINKS).exists() or explain.module_field("filename", kernel=folder.name):
            LOCAL.run(str(explain.PROJECT_ROOT / "scripts/link-modules.sh"), folder.name)
            lines += _rebuild_initramfs(folder.name)
    return lines


def _require_replaceable_c_driver() -> None:
    """Raise unless udev would load a module named nvme, since that is how rnvme gets loaded."""
    if explain.is_built_in("nvme_core"):
        raise ToolError("the C driver is built into this kernel, and cannot be replaced")
    if not explain.module_field("license", C_DRIVER):
        raise ToolError("this kernel has no C driver, whose place rnvme could take")
    if not explain.module_field("license", "nvme_spare"):
        raise ToolError("rnvme's stand-ins are not installed for this kernel: install it again")
    if re.search(f"^blacklist {C_DRIVER}$", LOCAL.run("modprobe", "--showconfig"), re.MULTILINE):
        raise ToolError(f"{C_DRIVER} is blacklisted, which would keep rnvme from loading too")


def _require_no_fabrics_or_multipath() -> None:
    for file in Path("/sys/class/nvme").glob("*/transport"):
        if read_attribute(file) != "pcie":
            raise ToolError(f"{file.parent.name} is on a fabric, and needs the C driver")
    for function in listing.drives():
        if driver_of(function) in DRIVERS:
            Drive.find(function.name, DRIVERS).require_one_path()


def _require_stable_disk_names() -> None:
    """Raise if booting relies on a name such as /dev/nvme1n1, which may change with the driver."""
    # This leaves out the paths that the C driver's multipath adds, such as nvme0c0n1.
    disks = [it for it in Path("/sys/block").iterdir() if re.fullmatch(r"nvme\d+n\d+", it.name)]
    if len(listing.drives()) < 2 and len(disks) < 2:
        return
    for file in _BOOT_FILES:
        if node := re.search(
            r"^[^#\n]*?(/dev/nvme\d\w*)", read_attribute(Path(file)), re.MULTILINE
        ):
            raise ToolError(
                f"{file} names {node[1]}, which may be another disk under rnvme: "
                "name it by the UUID that blkid shows"
            )


def replace() -> str:
    """Make rnvme the driver from the next boot on, and return a message for the user."""
    # A repeated `replace` only updates the images. It skips the checks, so that it works even
    # after a boot that has fallen back to the C driver.
    if not _CONFIGURATION.exists():
        if unmet := [finding.text for finding in explain.requirements() if not finding.is_ok]:
            raise ToolError(unmet[0].removesuffix("."))
        _require_replaceable_c_driver()
        _require_no_fabrics_or_multipath()
        _require_stable_disk_names()
    if not _TEMPLATE.exists():
        raise ToolError("run 'make install' first")
    _CONFIGURATION.parent.mkdir(exist_ok=True)
    shutil.copyfile(_TEMPLATE, _CONFIGURATION)
    try:
        return "\n".join([*_update_kernels(), _REPLACED_MESSAGE])
    except ToolError as error:
        raise ToolError(f"{error}\nFix that and try again, or run 'rnvmectl restore'") from None


def restore() -> str:
    """Make the C driver the driver from the next boot on, and return a message for the user."""
    _CONFIGURATION.unlink(missing_ok=True)
    return "\n".join([*_update_kernels(), "From the next boot on, the C driver has every drive."])
