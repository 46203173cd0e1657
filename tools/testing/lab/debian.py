# SPDX-License-Identifier: GPL-2.0
"""The two Debian roots: one that builds and runs guests, and one that they boot."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from lab import progress

SUITE = "trixie"

# rustc 1.85 and clang 19 share an LLVM, which CONFIG_RUST_INLINE_HELPERS needs.
TOOL_PACKAGES = (
    *("make", "bc", "bison", "flex", "kmod", "lz4", "xz-utils", "libelf-dev", "libssl-dev"),
    *("clang-19", "lld-19", "llvm-19", "gcc", "libc6-dev", "binutils", "pkgconf"),
    *("rustc", "rust-src", "rust-clippy", "rustfmt", "cargo", "bindgen"),
    *("qemu-system-x86", "qemu-utils", "erofs-utils", "libglib2.0-dev", "liburing-dev"),
    *("python3", "python3-pip", "python3-pytest", "python3-pytest-xdist", "python3-qemu-qmp"),
    *("mypy", "shellcheck", "ca-certificates"),
)

GUEST_PACKAGES = (
    *("python3", "kmod", "udev", "util-linux", "mount", "procps", "pciutils", "kexec-tools"),
    *("fio", "liburing2", "nvme-cli", "smartmontools", "e2fsprogs", "xfsprogs", "fdisk"),
    "lm-sensors",
)

# Backports also has a newer rustc, so only QEMU and its firmware may come from there.
_PREFERENCES = f"""\
Package: src:qemu src:seabios
Pin: release n={SUITE}-backports
Pin-Priority: 600

Package: *
Pin: release n={SUITE}-backports
Pin-Priority: 100
"""

_OPTIONS = (
    "--variant=apt",
    "--architectures=amd64",
    '--aptopt=Acquire::Retries "3"',
    # Caching and snapshot mirrors serve old indexes. Signatures are still checked.
    '--aptopt=Acquire::Check-Valid-Until "false"',
    '--aptopt=Acquire::Check-Date "false"',
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    # Backports comes from whichever mirror mmdebstrap chose for the suite.
    f"--setup-hook=sed -n 's/ {SUITE} main/ {SUITE}-backports main/p' \"$1/etc/apt/sources.list\""
    ' >"$1/etc/apt/sources.list.d/backports.list"',
    f"--setup-hook=printf %s '{_PREFERENCES}' >\"$1/etc/apt/preferences.d/lab\"",
)


def inputs(packages: Sequence[str]) -> list[str]:
    """Return all that decides what a root contains."""
    return [SUITE, *_OPTIONS, *sorted(packages)]


def _mirror() -> list[str]:
    """Return the user's mirror, or the host's, or nothing for mmdebstrap's default."""
    if chosen := os.environ.get("LAB_MIRROR"):
        return [chosen]
    query = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return [uri for uri in found if uri.startswith(("http:", "https:"))][:1]


def bootstrap(title: str, packages: Sequence[str], tarball: Path) -> None:
    """Install packages into a new root and pack it up."""
    mode = "root" if os.geteuid() == 0 else "unshare"
    progress.step(
        title,
        [
            *("mmdebstrap", f"--mode={mode}", *_OPTIONS, f"--include={','.join(packages)}"),
            *(SUITE, str(tarball), *_mirror()),
        ],
        tarball.with_name("log"),
    )
