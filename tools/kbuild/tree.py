# SPDX-License-Identifier: GPL-2.0
"""A kernel's build tree or headers, and whether rnvme can be built against it."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from common.cli import ToolError
from common.drive import read_attribute

#: The supported versions of Linux, such as 7.3, the oldest first.
VERSIONS = (Path(__file__).parents[2] / "rust/kernel_ext/compat/versions").read_text().split()
MODULES = Path("/lib/modules")

_REQUIRED_OPTIONS = ("RUST", "MODULES", "BLOCK", "PCI")


def version_of(release: str) -> str:
    """Return 7.3 for a release such as 7.3.8+deb13-amd64 or 7.3-rc1."""
    return ".".join(re.findall(r"\d+", release)[:2])


def numbers(release: str) -> list[int]:
    """Return what orders releases. It is the same for two flavours of one."""
    return list(map(int, re.findall(r"\d+", release.partition("-")[0])))


def require_supported(release: str) -> None:
    """Raise unless rnvme supports this release of Linux."""
    if version_of(release) in VERSIONS:
        return
    if numbers(version_of(release)) > numbers(VERSIONS[-1]):
        cure = f"boot {VERSIONS[-1]}, or install a newer rnvme"
    else:
        flavour = release.partition("-")[2] or "amd64"
        cure = f"on Debian 13, run 'sudo apt install -t trixie-backports linux-image-{flavour}'"
    raise ToolError(f"Linux {release} is not supported, but only {' and '.join(VERSIONS)}: {cure}")


def read_config(path: Path) -> dict[str, str]:
    """Return the options that a .config or an auto.conf sets, without the CONFIG_ prefix."""
    found = re.findall(r"^CONFIG_(\w+)=(.*)", read_attribute(path), re.MULTILINE)
    return {name: value.strip('"') for name, value in found}


@dataclass(frozen=True)
class Tree:
    """A folder that can be given to make as KDIR."""

    path: Path

    def _define(self, header: str, name: str) -> str:
        text = read_attribute(self.path / "include/generated" / header)
        found = re.search(rf'#define {name} "(.*)"', text)
        return found[1].strip() if found else ""

    @property
    def release(self) -> str:
        """What `uname -r` prints, or "" if this is no kernel's tree."""
        return read_attribute(self.path / "include/config/kernel.release")

    @property
    def uts_version(self) -> str:
        """What `uname -v` prints, or "" if the headers do not say."""
        return self._define("utsversion.h", "UTS_VERSION")

    @property
    def debian_version(self) -> str:
        """The version of the Debian packages of this kernel, or "" if Debian has not built it."""
        distributor, _, version = self._define("package.h", "LINUX_PACKAGE_ID").partition(" ")
        return version if distributor == "Debian" else ""

    @cached_property
    def config(self) -> dict[str, str]:
        """The kernel's options."""
        return read_config(self.path / "include/config/auto.conf")

    @property
    def has_metadata(self) -> bool:
        """Whether rustc finds the kernel's crates here."""
        return os.path.exists(self.path / "rust/libkernel.rmeta")

    def require_fit(self) -> None:
        """Raise unless this is a finished build of a kernel that can load rnvme."""
        if not self.release or not self.config:
            raise ToolError(
                f"{self.path} is not a kernel build tree: set KDIR to a kernel's headers, or to "
                "the folder in which it was built"
            )
        require_supported(self.release)
        for option in _REQUIRED_OPTIONS:
            if self.config.get(option) != "y":
                raise ToolError(
                    f"Linux {self.release} was built without CONFIG_{option}: use a kernel that "
                    "has it, or turn it on and build the kernel again"
                )
        if not (self.path / "Module.symvers").exists():
            raise ToolError(
                f"{self.path} lacks Module.symvers: finish building that kernel and its modules"
            )
