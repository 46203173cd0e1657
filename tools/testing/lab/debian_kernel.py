# SPDX-License-Identifier: GPL-2.0
"""Debian's own kernels: their packages, their Rust metadata, and an initramfs for a guest."""

import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab import cache, paths, progress
from lab.errors import LabError

_APT_CONF = """
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}";
APT::Sandbox::User "root";
"""
#: What the lab's own kernels have built in. The initramfs loads these.
_AT_BOOT = (
    *("virtio_pci", "virtio_blk", "virtio_console", "erofs", "overlay"),
    *("ext4", "loop", "dm-mod", "configfs"),
)
#: What the tests load, apart from the modules that these depend on.
_ON_DEMAND = (
    *("nvme", "nvme-tcp", "nvmet-tcp", "nvme-loop", "xfs", "btrfs", "zonefs", "null_blk"),
    *("raid0", "raid1", "raid10", "dm-crypt", "dm-flakey", "dm-thin-pool", "xts"),
    *("kyber-iosched", "vfio-pci", "vfio_iommu_type1"),
)
_INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mkdir /dev/all /lab
/busybox mount -t devtmpfs devtmpfs /dev/all
/busybox mount -r -t erofs /dev/all/vda /lab
/busybox mount --move /dev/all /lab/dev
exec /busybox switch_root /lab /bin/sh "$@"
"""


def apt_environment() -> dict[str, str]:
    """Return the variables with which apt can download in the sandbox, whose root is read-only."""

    def update(folder: Path) -> None:
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "apt.conf").write_text(_APT_CONF.format(folder=folder))
        argv = ["env", f"APT_CONFIG={folder}/apt.conf", "apt-get", "update", "--error-on=any"]
        progress.step("fetching Debian's lists of packages", argv, folder / "log")

    return {**os.environ, "APT_CONFIG": f"{cache.Stage.of('apt').ensure(update)}/apt.conf"}


def newest_release(version: str) -> str:
    """Return the newest release that Debian has of a version of Linux, such as 7.3."""
    query = ["apt-cache", "pkgnames", f"linux-image-{version}."]
    names = subprocess.check_output(query, env=apt_environment(), text=True)
    if not (found := re.findall(r"(?m)^linux-image-(\d+\.\d+\.(\d+)[^-]*-amd64)$", names)):
        raise LabError(f"Debian no longer has a kernel of Linux {version}.")
    return str(max(found, key=lambda match: int(match[1]))[0])


def headers(release: str) -> Path:
    """Return a kernel's headers with the Rust metadata, as `make modules` caches them."""

    def build(folder: Path) -> None:
        argv: progress.Argv = [
            *("env", f"APT_CONFIG={apt_environment()['APT_CONFIG']}", f"RNVME_CACHE={folder}"),
            *(paths.CHECKOUT / "scripts/kbuild.sh", f"/lib/modules/{release}/build"),
            *(folder, "--silent", "kernelrelease"),
        ]
        progress.step(f"making the Rust metadata for Linux {release}", argv, folder / "log")

    tool = cache.content_digest(paths.CHECKOUT / "tools/kbuild")
    return cache.Stage.of("headers", release, tool).ensure(build) / release


def _extract_modules(root: Path, release: str, names: tuple[str, ...], into: Path) -> list[Path]:
    """Decompress modules and those that they depend on, and return them in the order of loading."""
    query = ["modprobe", "-C/dev/null", f"--dirname={root}/usr", f"--set-version={release}"]
    steps = subprocess.check_output([*query, "--show-depends", "--all", *names], text=True)
    files = []
    for packed in map(Path, dict.fromkeys(re.findall(r"(?m)^insmod (\S+)", steps))):
        files.append(into / packed.stem)
        files[-1].write_bytes(lzma.decompress(packed.read_bytes()))
    return files


def _make_initramfs(root: Path, release: str, image: Path) -> None:
    contents = root / "initramfs"
    (contents / "modules").mkdir(parents=True)
    for number, path in enumerate(_extract_modules(root, release, _AT_BOOT, contents)):
        path.rename(contents / f"modules/{number:02}-{path.name}")
    shutil.copy("/usr/bin/busybox", contents)
    (contents / "init").write_text(_INIT)
    (contents / "init").chmod(0o755)
    with image.open("wb") as file:
        pack = "find . | busybox cpio -o -H newc -R 0:0"
        subprocess.run(["sh", "-c", pack], cwd=contents, stdout=file, check=True)


def image(release: str) -> Path:
    """Return a folder with a kernel's vmlinuz, an initramfs, some modules and their indexes."""

    def build(folder: Path) -> None:
        progress.say(f"fetching Linux {release}")
        with tempfile.TemporaryDirectory(dir=folder) as name:
            root = Path(name)
            fetch = ["apt-get", "download", "-qq", f"linux-binary-{release}"]
            fetch += [f"linux-{part}-{release}" for part in ("base", "modules")]
            subprocess.run(fetch, cwd=root, env=apt_environment(), check=True)
            for package in list(root.glob("*.deb")):
                subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
            subprocess.run(["depmod", "--basedir", root / "usr", release], check=True)
            for file in ("vmlinuz", "modules.order", "modules.builtin", "modules.builtin.modinfo"):
                shutil.copy(root / "usr/lib/modules" / release / file, folder)
            _extract_modules(root, release, _ON_DEMAND, folder)
            _make_initramfs(root, release, folder / "initramfs")

    return cache.Stage.of("image", release, _INIT, *_AT_BOOT, *_ON_DEMAND).ensure(build)
