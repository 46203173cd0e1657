# SPDX-License-Identifier: GPL-2.0
"""The Debian root file systems: the sandbox's, which has the tools, and the guests'."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import paths, progress

SUITE = "trixie"

# rustc 1.85 and clang 19 share an LLVM, which CONFIG_RUST_INLINE_HELPERS needs.
_TOOL_PACKAGES = (
    *("make", "bc", "bison", "flex", "kmod", "lz4", "xz-utils", "libelf-dev", "libssl-dev"),
    *("clang-19", "lld-19", "llvm-19", "gcc", "libc6-dev", "binutils", "pkgconf"),
    *("rustc", "rust-src", "rust-clippy", "rustfmt", "cargo", "bindgen"),
    *("qemu-system-x86", "qemu-utils", "erofs-utils", "libglib2.0-dev", "liburing-dev"),
    *("python3", "python3-pip", "python3-pytest", "python3-pytest-xdist", "python3-qemu-qmp"),
    *("mypy", "shellcheck", "ca-certificates"),
    # For the arm64 kernel, and for module versions.
    *("qemu-system-arm", "libdw-dev", "zlib1g-dev"),
    # For the benchmark's report.
    *("python3-scipy", "python3-matplotlib"),
    # For the Debian package.
    *("build-essential", "debhelper", "dkms", "git", "lintian"),
    # For Debian's own kernels, and for booting them with Secure Boot.
    *("busybox-static", "pahole", "e2fsprogs", "libarchive13t64"),
    *("ovmf", "shim-signed", "grub-efi-amd64-signed", "python3-virt-firmware"),
)

_ANY_GUEST = ("python3", "kmod", "util-linux", "mount", "fio", "nvme-cli", "e2fsprogs")

_GUEST_PACKAGES = (
    *_ANY_GUEST,
    *("udev", "procps", "pciutils", "kexec-tools", "liburing2", "smartmontools", "lm-sensors"),
    *("xfsprogs", "fdisk", "btrfs-progs", "mdadm", "lvm2", "cryptsetup-bin", "stress-ng"),
    *("trace-cmd", "zonefs-tools"),
    # For booting from a drive.
    *("systemd-sysv", "initramfs-tools", "dracut-core"),
    # What blktests and xfstests call, and link with.
    *("acl", "attr", "bc", "bsdextrautils", "file", "gawk", "libcap2-bin", "libgdbm-compat4t64"),
    *("parted", "perl", "psmisc", "quota", "sudo", "util-linux-extra", "uuid-runtime", "xz-utils"),
)

_ARM64_GUEST_PACKAGES = (*_ANY_GUEST, "base-files", "bash", "coreutils", "dash")

# Backports also has a newer rustc, so only QEMU and its firmware may come from there.
_PREFERENCES = f"""\
Package: src:qemu src:seabios
Pin: release n={SUITE}-backports
Pin-Priority: 600

Package: *
Pin: release n={SUITE}-backports
Pin-Priority: 100
"""

# The host cannot run another architecture's installation scripts, which would make these folders.
_ONLY_UNPACK = ("--variant=extract", '--extract-hook=mkdir -p "$1/mnt" "$1/media"')

_OPTIONS = (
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


# Installs the oldest kernel of a version, and keeps the packages of the newest one for an upgrade.
_TWO_KERNELS = r"""
cd /srv
apt-cache pkgnames linux-image-7.3. | sed -n "s/^linux-image-\([^-]*-amd64\)$/\1/p" |
    sort -V | sed -n "1p;\$p" >releases
apt-get install --yes -t trixie-backports "linux-image-$(head -1 releases)"
apt-get clean
apt-get install --yes -t trixie-backports --download-only "linux-image-$(tail -1 releases)" \
    "linux-headers-$(tail -1 releases)"
mv /var/cache/apt/archives/*.deb .
"""
# depmod reads every module, which for all of Debian's takes an emulated guest more than a minute.
_FEWER_MODULES = (
    "--dpkgopt=path-exclude=/usr/lib/modules/*/kernel/*.ko.xz",
    *(
        f"--dpkgopt=path-include=/usr/lib/modules/*/kernel/{name}"
        for name in (
            *("arch/x86/crypto/*", "crypto/*", "lib/*", "fs/ext4/*", "fs/jbd2/*", "fs/mbcache*"),
            *("fs/configfs/*", "fs/efivarfs/*", "fs/autofs/*", "drivers/nvme/*"),
            *("drivers/virtio/*", "drivers/char/virtio*"),
        )
    ),
)


@dataclass(frozen=True)
class Root:
    """Everything that decides what a root file system contains."""

    packages: Sequence[str]
    architecture: str = "amd64"
    #: Further options of mmdebstrap.
    options: Sequence[str] = ()

    @property
    def arguments(self) -> list[str]:
        """The arguments that make mmdebstrap install it."""
        variant = ("--variant=apt",) if self.architecture == "amd64" else _ONLY_UNPACK
        return [
            *(*variant, f"--architectures={self.architecture}", *_OPTIONS, *self.options),
            *(f"--include={','.join(sorted(self.packages))}", SUITE),
        ]


TOOLS = Root(_TOOL_PACKAGES)
#: By the kernel's name for each architecture.
GUESTS = {"x86": Root(_GUEST_PACKAGES), "arm64": Root(_ARM64_GUEST_PACKAGES, "arm64")}


def users_machine() -> Root:
    """Return a system that boots by itself, with no tool but those that rnvme-dkms depends on."""
    control = (paths.CHECKOUT / "packaging/debian/control").read_text()
    (depends,) = re.findall(r"(?ms)^Depends:(.*?)\$", control)
    packages = [*re.findall(r" ([a-z][\w-]+)", depends), *_ANY_GUEST]
    packages += ["systemd-sysv", "udev", "initramfs-tools"]
    kernels = f"--customize-hook=chroot \"$1\" sh -ec '{_TWO_KERNELS}'"
    return Root(sorted(set(packages)), options=(*_FEWER_MODULES, kernels))


def _mirror() -> list[str]:
    """Return the user's mirror, or the host's, or nothing for mmdebstrap's default."""
    if chosen := os.environ.get("LAB_MIRROR"):
        return [chosen]
    query = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"]
    found = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return [uri for uri in found if uri.startswith(("http:", "https:"))][:1]


def bootstrap(title: str, root: Root, tarball: Path) -> None:
    """Install a root file system into a tarball."""
    mode = "root" if os.geteuid() == 0 else "unshare"
    argv = ["mmdebstrap", f"--mode={mode}", *root.arguments, str(tarball), *_mirror()]
    progress.step(title, argv, tarball.with_name("log"))
