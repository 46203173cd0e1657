# SPDX-License-Identifier: GPL-2.0
"""The kernel source: Debian's package, or the tree that LAB_KERNEL_SOURCE names."""

import os
from dataclasses import dataclass
from pathlib import Path

from lab import cache, progress
from lab.errors import LabError
from lab.sandbox import Sandbox, inside

PACKAGE = "linux-source-7.3"

_FETCH = """
cd "$1"
mkdir -p /tmp/lists/partial linux
apt="apt-get -o Dir::State::Lists=/tmp/lists -o Dir::Cache=/tmp -o APT::Sandbox::User=root"
$apt update
$apt download "$2"
dpkg-deb --field ./*.deb Version >version
dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/$2.tar.xz" |
    tar -xJ --no-same-owner --strip-components=1 -C linux
rm ./*.deb
"""


@dataclass(frozen=True)
class Source:
    """A source tree, and a string that changes when its contents do."""

    tree: Path
    identity: str


def _own(tree: Path) -> Source:
    if not (tree / "rust/kernel/lib.rs").exists():
        raise LabError(f"LAB_KERNEL_SOURCE={tree} is not a Linux source tree.")
    if (tree / ".config").exists():
        raise LabError(f"{tree} has been built in; run 'make mrproper' there or use a clean copy.")
    return Source(tree, cache.fingerprint(tree))


def ensure(sandbox: Sandbox) -> Source:
    """Return the source to build kernels from, fetching it if need be."""
    if own := os.environ.get("LAB_KERNEL_SOURCE"):
        return _own(Path(own).expanduser().resolve())

    def fetch(folder: Path) -> None:
        argv = sandbox.wrap(["sh", "-ec", _FETCH, "fetch", inside(folder), PACKAGE])
        try:
            progress.step(f"fetching {PACKAGE}", argv, folder / "log")
        except LabError as error:
            hint = "If Debian has dropped it, set LAB_KERNEL_SOURCE to a Linux 7.3 source tree."
            raise LabError(f"{error}\n{hint}") from error

    folder = cache.Stage.of("source", PACKAGE).ensure(fetch)
    return Source(folder / "linux", f"{PACKAGE} {(folder / 'version').read_text().strip()}")
