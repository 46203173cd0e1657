# SPDX-License-Identifier: GPL-2.0
"""A chroot in a guest, with compilers and the kernel's build tree, as on a user's machine."""

import os
from pathlib import Path

from lab import cache, kernel, paths, progress
from lab.guest import Guest, Result
from lab.kernel import Kernel

ROOT = "/run/build-chroot"

_SYSTEM = ("bin", "etc", "lib", "lib64", "sbin", "usr", "var")
_FOR_MODULES = ("Makefile", "arch/x86", "include", "rust", "scripts", "tools")
_PACK = 'tar -cC / --owner=0 --group=0 --exclude="lab/*.o" "$@" | mkfs.erofs --tar=f "$0"'
_MOUNT = f"""
mount --mkdir -t tmpfs tmpfs /run/layers
cd /run/layers
mkdir upper work
mount --mkdir -r -t erofs /dev/vdc lower
mount --mkdir -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay {ROOT}
for folder in /dev /proc /sys /tmp /usr/lib/modules; do
    mount --mkdir --bind "$folder" "{ROOT}$folder"
done
mkdir {ROOT}/root {ROOT}/run
rm "/lib/modules/$(uname -r)/rnvme.ko"
depmod
"""


def image(built: Kernel) -> Path:
    """Return the sandbox's root, with a kernel's trees, for `Machine.images`."""

    def pack(folder: Path) -> None:
        trees = (built.tree, *(paths.SANDBOX_LINUX / name for name in _FOR_MODULES))
        names = (*_SYSTEM, *(str(tree.relative_to("/")) for tree in trees))
        argv: progress.Argv = ["bash", "-o", "pipefail", "-c", _PACK, folder / "root.img", *names]
        progress.step("packing the compilers for a guest", argv, folder / "log")

    packages = Path("/var/lib/dpkg/status").read_text()
    return cache.Stage.of("build-chroot", built.tree.name, packages).ensure(pack) / "root.img"


class BuildChroot:
    """Mounts `image`, which must be the guest's first, at ROOT.

    The chroot shares the guest's module folder, from which the lab's own rnvme.ko is removed.
    """

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        built = kernel.ensure(guest.machine.kernel)
        #: Where DKMS looks for the kernel's build tree.
        self.kdir = f"/lib/modules/{built.release}/build"
        guest.run("sh", "-ec", _MOUNT)
        guest.run("ln", "-s", built.tree, self.kdir)

    def run(self, script: str, *, check: bool = True) -> Result:
        """Run a shell script in the chroot."""
        path = f"PATH={os.environ['PATH']}"
        return self._guest.run("chroot", ROOT, "env", path, "sh", "-ec", script, check=check)
