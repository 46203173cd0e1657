# SPDX-License-Identifier: GPL-2.0
"""The image that a guest mounts over the shared root: its init, its agent and its modules."""

import functools
import py_compile
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import module, paths
from lab.kernel import Kernel

IMAGE = "overlay.img"
INIT = "opt/lab/init.sh"

#: The folders of the checkout that a guest finds under /opt.
_FROM_CHECKOUT = ("samples/fio", "scripts", "tools/benchmark", "tools/check_drive", "tools/common")
# A blacklisted module loads by name only, so udev cannot pick a driver.
_MODPROBE_CONF = "blacklist nvme\nblacklist rnvme\n"


def compile_python(root: Path, folder: str) -> None:
    """Byte-compile root/folder on the host, since an emulated guest takes seconds to do it."""
    # -E ignores our PYTHONPYCACHEPREFIX, so the .pyc files go in __pycache__, where a guest looks.
    compile_all = (sys.executable, "-E", "-m", "compileall", "-q", "-d", f"/{folder}")
    subprocess.run([*compile_all, root / folder], check=True)


def _add_programs(root: Path) -> None:
    lab = (root / INIT).parent
    shutil.copytree(paths.PACKAGE / "in_guest", lab)
    py_compile.compile(str(paths.PACKAGE / "agent.py"), str(lab / "agent.pyc"), doraise=True)
    for folder in _FROM_CHECKOUT:
        shutil.copytree(paths.CHECKOUT / folder, root / "opt" / folder)
    compile_python(root, "opt")


def _add_modules(root: Path, kernel: Kernel) -> None:
    (root / "etc/modprobe.d").mkdir(parents=True)
    (root / "etc/modprobe.d/lab.conf").write_text(_MODPROBE_CONF)
    (root / "boot").mkdir()
    shutil.copy(kernel.tree / ".config", root / f"boot/config-{kernel.release}")
    modules = root / "usr/lib/modules" / kernel.release
    (modules / "kernel").mkdir(parents=True)
    for path in kernel.modules:
        shutil.copy(path, modules / "kernel")
    for index in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
        shutil.copy(kernel.indexes / index, modules)
    if module.driver_under_test() == module.RNVME:
        (modules / f"{module.RNVME}.ko").write_bytes(module.snapshot(kernel))
    (root / "lib").symlink_to("usr/lib")
    subprocess.run(["depmod", "--basedir", root, kernel.release], check=True)


@functools.cache
def _image(kernel: Kernel) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        root, image = Path(folder, "root"), Path(folder, IMAGE)
        root.mkdir(0o755)
        _add_programs(root)
        _add_modules(root, kernel)
        subprocess.run(["mkfs.erofs", "--quiet", "--all-root", image, root], check=True)
        return image.read_bytes()


def build(kernel: Kernel, folder: Path) -> None:
    """Write the image into a folder. It is built once for each kernel and process."""
    (folder / IMAGE).write_bytes(_image(kernel))
