# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl replace` and `restore`: choose the driver of all drives, from the next boot on.

One file in /etc/modprobe.d records the choice. scripts/link-modules.sh then makes the module names
nvme and nvme_core lead to rnvme's stand-ins or to the C driver, and each initramfs is rebuilt.
In Fabrics mode nvme_core stays the C driver's, and rnvme runs beside it.
"""

import os
import re
from pathlib import Path

from common.cli import ToolError
from common.drive import C_DRIVER, read_attribute
from common.system import LOCAL, find_program
from kbuild.tree import MODULES
from rnvmectl import explain, fabrics, listing

_TEMPLATE = Path("/usr/lib/rnvme/rnvme-replaces-nvme.conf")
_CONFIGURATION = Path("/etc/modprobe.d", _TEMPLATE.name)
#: link-modules.sh looks for this line in the configuration.
_FABRICS_MARK = "# mode: fabrics"
#: The folder under /lib/modules/RELEASE in which link-modules.sh makes its symlinks.
_LINKS = "updates/rnvme"
#: The files that name the disks that are needed to boot.
_BOOT_FILES = ("/proc/cmdline", "/etc/fstab", "/etc/crypttab")

_REPLACED_MESSAGE = """\
From the next boot on, rnvme takes the C driver's place in every kernel that has it.

The way back:
  for one boot   add module_blacklist=rnvme to the kernel's command line
  for good       rnvmectl restore"""

_FABRICS_MESSAGE = """\
nvme-core stays for NVMe over Fabrics, because {reason}.
It keeps the usual device numbers, so the PCI drives will be nvme1000, nvme1001 and so on.
To give up Fabrics for the usual numbers, run 'rnvmectl replace --no-fabrics'.
"""

_NO_FABRICS_MESSAGE = """\
NVMe over Fabrics will not work under rnvme, although {reason}.
To keep it, run 'rnvmectl replace --fabrics'.
"""


def is_linked_for_running_kernel() -> bool:
    """Return whether `modprobe nvme` would load rnvme's stand-in."""
    return (MODULES / explain.running_release() / _LINKS).exists()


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


def _update_kernel(release: str) -> list[str]:
    LOCAL.run(str(explain.PROJECT_ROOT / "scripts/link-modules.sh"), release)
    return _rebuild_initramfs(release)


def update_kernel(release: str) -> None:
    """After `replace`, bring a kernel's symlinks and initramfs in line with its modules."""
    if _CONFIGURATION.exists():
        _update_kernel(release)


def _update_kernels() -> list[str]:
    """Update the symlinks and the initramfs of each kernel, and return any notes for the user."""
    lines = []
    for folder in sorted(MODULES.glob("*")):
        # Any other kernel has never had rnvme, so its initramfs has the C driver in any case.
        traces = (folder / _LINKS, explain.BUILD_RECORDS / folder.name)
        if any(map(Path.exists, traces)) or explain.module_field("filename", kernel=folder.name):
            lines += _update_kernel(folder.name)
    return lines


def _require_replaceable_c_driver(stand_in: str) -> None:
    """Raise unless udev would load a module named nvme, since that is how rnvme gets loaded."""
    if explain.is_built_in("nvme_core"):
        raise ToolError("the C driver is built into this kernel, and cannot be replaced")
    if not explain.module_field("license", C_DRIVER):
        raise ToolError("this kernel has no C driver, whose place rnvme could take")
    if not explain.module_field("license", stand_in):
        raise ToolError("rnvme's stand-ins are not installed for this kernel: install it again")
    if re.search(f"^blacklist {C_DRIVER}$", LOCAL.run("modprobe", "--showconfig"), re.MULTILINE):
        raise ToolError(f"{C_DRIVER} is blacklisted, which would keep rnvme from loading too")


def _unstable_disk_name() -> str | None:
    """Return a complaint if booting relies on a name such as /dev/nvme1n1."""
    for file in _BOOT_FILES:
        if node := re.search(
            r"^[^#\n]*?(/dev/nvme\d\w*)", read_attribute(Path(file)), re.MULTILINE
        ):
            return (
                f"{file} names {node[1]}, which may be another disk or none under the other "
                "driver: name it by the UUID that blkid shows"
            )
    return None


def _require_stable_disk_names(*, renumbers: bool) -> None:
    """Raise if booting relies on a disk's name, and that may change with the driver."""
    # This leaves out the paths of multipath disks, such as nvme0c0n1.
    disks = [it for it in Path("/sys/block").iterdir() if re.fullmatch(r"nvme\d+n\d+", it.name)]
    may_change = renumbers or len(listing.drives()) > 1 or len(disks) > 1
    if may_change and (complaint := _unstable_disk_name()):
        raise ToolError(complaint)


def _keeps_fabrics() -> bool:
    return _FABRICS_MARK in read_attribute(_CONFIGURATION).splitlines()


def _write_configuration(*, keeps_fabrics: bool) -> None:
    """Replace the file in one step, since a part of it would stand for the other mode."""
    _CONFIGURATION.parent.mkdir(exist_ok=True)
    new = _CONFIGURATION.with_suffix(".new")
    with new.open("w") as file:
        file.write(_TEMPLATE.read_text() + (f"\n{_FABRICS_MARK}\n" if keeps_fabrics else ""))
        file.flush()
        os.fsync(file)
    new.replace(_CONFIGURATION)


def _require_replaceable(*, keeps_fabrics: bool, kept_fabrics: bool) -> None:
    explain.require_loadable()
    _require_replaceable_c_driver("nvme_beside_spare" if keeps_fabrics else "nvme_spare")
    fabrics.require_no_subsystem_also_on_pci()
    if not keeps_fabrics:
        fabrics.require_no_connection()
    _require_stable_disk_names(renumbers=keeps_fabrics or kept_fabrics)


def replace(*, wants_fabrics: bool | None = None) -> str:
    """Make rnvme the driver from the next boot on, and return a message for the user.

    Without `wants_fabrics`, the first call chooses the mode that suits the machine. Later ones keep
    the mode, because each upgrade makes such a call and must not renumber the disks.
    """
    is_repeated = _CONFIGURATION.exists()
    kept_fabrics = _keeps_fabrics()
    sign = fabrics.sign_of_use()
    keeps_fabrics = kept_fabrics if is_repeated else bool(sign)
    if wants_fabrics is not None:
        keeps_fabrics = wants_fabrics
    # Otherwise this only updates the images. It skips the checks, so that it works even after a
    # boot that has fallen back to the C driver.
    if not is_repeated or keeps_fabrics != kept_fabrics:
        _require_replaceable(keeps_fabrics=keeps_fabrics, kept_fabrics=kept_fabrics)
    if not _TEMPLATE.exists():
        raise ToolError("run 'make install' first")
    _write_configuration(keeps_fabrics=keeps_fabrics)
    try:
        notes = _update_kernels()
    except ToolError as error:
        raise ToolError(f"{error}\nFix that and try again, or run 'rnvmectl restore'") from None
    if keeps_fabrics:
        chosen = "you have asked for that" if wants_fabrics else "that was chosen before"
        notes.append(_FABRICS_MESSAGE.format(reason=sign or chosen))
    elif sign:
        notes.append(_NO_FABRICS_MESSAGE.format(reason=sign))
    return "\n".join([*notes, _REPLACED_MESSAGE])


def restore() -> str:
    """Make the C driver the driver from the next boot on, and return a message for the user."""
    # This must not refuse, because removing the package calls it.
    complaint = _keeps_fabrics() and _unstable_disk_name()
    was_replaced, kept_fabrics = _CONFIGURATION.exists(), _keeps_fabrics()
    _CONFIGURATION.unlink(missing_ok=True)
    try:
        notes = _update_kernels() + ([f"{complaint}."] if complaint else [])
    except BaseException:
        # An initramfs may still load rnvme, and only this file makes the package try again.
        if was_replaced:
            _write_configuration(keeps_fabrics=kept_fabrics)
        raise
    return "\n".join([*notes, "From the next boot on, the C driver has every drive."])
