# SPDX-License-Identifier: GPL-2.0
"""Putting rnvme in the C driver's place from the next boot on, and undoing that."""

import shutil
from pathlib import Path

from check_drive.drive import RefusalError
from rnvmectl import explanation, programs

_TEMPLATE = Path("/usr/lib/rnvme/rnvme-replaces-nvme.conf")
_CONFIGURATION = Path("/etc/modprobe.d", _TEMPLATE.name)

_WAY_BACK = """\
From the next boot on, rnvme takes the C driver's place in every kernel that has it.
Disks may be numbered differently, so name them by UUID in fstab and in root=.

The way back:
  for one boot   add module_blacklist=rnvme to the kernel's command line
  for good       rnvmectl restore"""


def _rebuild_initramfs(release: str) -> list[str]:
    """Return what is left for the user to do."""
    images = Path("/boot").glob(f"init*-{release}*")
    if programs.find("update-initramfs") and any(images):
        programs.run("update-initramfs", "-u", "-k", release)
    elif programs.find("dracut") and any(images):
        programs.run("dracut", "--force", "--kver", release)
    else:
        return [f"If Linux {release} boots with an initramfs, rebuild that."]
    return []


def _rebuild_all() -> list[str]:
    # A kernel without rnvme gets the C driver whatever its initramfs says, and is left alone.
    releases = sorted(folder.name for folder in explanation.MODULES.glob("*"))
    ours = (it for it in releases if explanation.module_field("filename", kernel=it))
    return [line for release in ours for line in _rebuild_initramfs(release)]


def replace() -> str:
    """Return what there is to say about it."""
    if lacks := [finding.text for finding in explanation.findings() if not finding.is_fine]:
        raise RefusalError(lacks[0].removesuffix("."))
    if explanation.is_built_in("nvme_core"):
        raise RefusalError("the C driver is built into this kernel, and cannot be replaced")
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
