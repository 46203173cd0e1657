# SPDX-License-Identifier: GPL-2.0
"""A guest's private layer over the shared root: its init, its agent and its modules."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from lab import module, paths
from lab.kernel import Kernel

IMAGE = "payload.img"
INIT = "opt/lab/init.sh"


def build(kernel: Kernel, folder: Path) -> None:
    """Write the layer's image into a folder."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        shutil.copytree(paths.PACKAGE / "in_guest", (root / INIT).parent)
        for part in ("samples/fio", "scripts", "tools/benchmark", "tools/check_drive"):
            shutil.copytree(paths.CHECKOUT / part, root / "opt" / part)

        (root / "etc/modprobe.d").mkdir(parents=True)
        # A blacklisted module loads by name only, so udev cannot pick a driver.
        (root / "etc/modprobe.d/lab.conf").write_text(
            "options nvme_core multipath=N\nblacklist nvme\nblacklist rnvme\n"
        )

        modules = root / "usr/lib/modules" / kernel.release
        (modules / "kernel").mkdir(parents=True)
        for path in kernel.modules:
            shutil.copy(path, modules / "kernel")
        for index in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(kernel.tree / index, modules)
        if module.driver_under_test() == module.RNVME:
            (modules / f"{module.RNVME}.ko").write_bytes(module.snapshot(kernel))
        (root / "lib").symlink_to("usr/lib")
        subprocess.run(["depmod", "--basedir", root, kernel.release], check=True)
        subprocess.run(["mkfs.erofs", "--quiet", "--all-root", folder / IMAGE, root], check=True)
