# SPDX-License-Identifier: GPL-2.0
"""Debian's packages of a kernel: those that are installed, and those that apt can download."""

import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from common.cli import ToolError
from kbuild.progress import say
from kbuild.tree import Tree, version_of

#: What the kernel's crates are built from, and what is compared with the headers.
_SOURCE_PARTS = ("Makefile", "drivers/android", "drivers/base", "include", "rust", "scripts")
_FROM_PACKAGE = 'set -o pipefail; dpkg-deb --fsys-tarfile "$1" | tar -xO ".$2" | "${@:3}"'


def _ask(*argv: str) -> str:
    """Return what one of Debian's tools prints, which is nothing on another distribution."""
    with suppress(FileNotFoundError):
        return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.strip()
    return ""


def installed_version(package: str) -> str:
    """Return the version of a package whose files are unpacked, or ""."""
    found = _ask("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Version}", package)
    status, _, version = found.partition(" ")
    return "" if status in ("config-files", "not-installed") else version


def suite_with(package: str, upstream_version: str) -> str | None:
    """Return a suite, such as trixie, in which apt finds this version of a package."""
    pattern = rf"\| *{re.escape(upstream_version)}[-+~]\S* \| \S+ ([\w-]+)/"
    found = re.search(pattern, _ask("apt-cache", "madison", package))
    return found[1] if found else None


def download(package: str, version: str, folder: Path) -> Path:
    """Have apt download and authenticate a package, in this version or else in its newest."""
    wanted = f"{package}={version}" if version else package
    say(f"downloading {wanted}")
    folder = folder / package
    folder.mkdir()
    # apt gives up root's rights for a download only if this user can write the file.
    with suppress(OSError, LookupError):
        shutil.chown(folder, "_apt")
    argv = ["apt-get", "download", "--", wanted]
    if not shutil.which(argv[0]):
        raise ToolError(f"there is no apt to download {package}: install the kernel's headers")
    if subprocess.call(argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        raise ToolError(
            f"apt cannot download {wanted}. Check the network, and run 'sudo apt update'. If "
            "Debian has dropped that version, get a current kernel with 'sudo apt upgrade'"
        )
    return next(folder.glob("*.deb"))


def unpack_headers(release: str, version: str, root: Path) -> Tree:
    """Download a kernel's headers and the packages that they link to, and unpack them."""
    headers = download(f"linux-headers-{release}", version, root)
    depends = _ask("dpkg-deb", "--field", str(headers), "Depends")
    version = _ask("dpkg-deb", "--field", str(headers), "Version")
    others = re.findall(r"\blinux-(?:headers|kbuild)-[^\s,]+", depends)
    for package in (headers, *(download(name, version, root) for name in others)):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    return Tree(root / f"usr/src/linux-headers-{release}")


def source_package(headers: Tree) -> str:
    """Return the name of the package with a kernel's source."""
    return f"linux-source-{version_of(headers.release)}"


def unpack_source(headers: Tree, folder: Path) -> Path:
    """Unpack parts of the source of exactly this kernel below a folder, and return their root."""
    package, version = source_package(headers), headers.debian_version
    tarball, source = f"/usr/src/{package}.tar.xz", folder / "source"
    source.mkdir()
    tar = ["tar", "-xJC", str(source), "--no-same-owner", "--strip-components=1"]
    tar += [f"{package}/{part}" for part in _SOURCE_PARTS]
    if installed_version(package) == version:
        argv = [*tar, f"--file={tarball}"]
    else:
        deb = download(package, version, folder)
        argv = ["bash", "-c", _FROM_PACKAGE, "unpack", str(deb), tarball, *tar]
    say(f"unpacking {package}")
    subprocess.run(argv, check=True)
    return source
