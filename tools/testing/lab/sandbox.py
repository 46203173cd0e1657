# SPDX-License-Identifier: GPL-2.0
"""The sandbox in which everything but the first steps of set-up runs.

It has the lab's root and the checkout read-only, the cache writable, no
capabilities, and a /dev without the host's disks.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lab import paths
from lab.progress import Argv

_CA_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
_INHERITED = re.compile(
    r"TERM|NO_COLOR|(?i:(https?|no)_proxy)|PIP_INDEX_URL|PROPTEST_\w+|LAB_\w+|REQUIRE_SUITES"
)


def kvm_usable() -> bool:
    """Whether KVM works. Without vmx or svm, /dev/kvm can exist and hang its guests."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return ("vmx" in flags or "svm" in flags) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)} | {
        "PATH": "/usr/lib/llvm-19/bin:/usr/bin:/usr/sbin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTHONPATH": f"{paths.SANDBOX_CHECKOUT}/tools/testing:{paths.SANDBOX_CHECKOUT}/tools",
        "PYTHONPYCACHEPREFIX": str(paths.SANDBOX_CACHE / "pycache"),
        "PIP_CERT": str(_CA_BUNDLE),
        "CARGO_HOME": str(paths.SANDBOX_CACHE / "cargo"),
        "LAB_CACHE": str(paths.HOST_CACHE),
        "LAB_HOST_CHECKOUT": str(paths.HOST_CHECKOUT),
    }


def _network() -> list[str | Path]:
    """Return the options that share the host's DNS settings and CA certificates."""
    authorities = os.environ.get("SSL_CERT_FILE", _CA_BUNDLE)
    return [
        *("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"),
        *("--ro-bind-try", "/etc/hosts", "/etc/hosts"),
        *("--ro-bind-try", authorities, _CA_BUNDLE),
    ]


@dataclass(frozen=True)
class Sandbox:
    """A bubblewrap sandbox."""

    #: The Debian root that has the tools.
    root: Path
    #: The kernel source, which is mounted at /linux.
    linux: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    may_edit_checkout: bool = False

    def wrap(self, argv: Argv) -> list[str | Path]:
        """Return the host command that runs argv in the sandbox, in the checkout."""
        args: list[str | Path] = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc"]
        args += ["--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
        for name in ("usr", "etc", "var"):
            args += ["--ro-bind", self.root / name, f"/{name}"]
        for name in ("bin", "sbin", "lib", "lib64"):
            args += ["--symlink", f"usr/{name}", f"/{name}"]
        args += _network()
        args += ["--bind", paths.HOST_CACHE, paths.SANDBOX_CACHE]
        args += ["--bind" if self.may_edit_checkout else "--ro-bind"]
        args += [paths.HOST_CHECKOUT, paths.SANDBOX_CHECKOUT, "--chdir", paths.SANDBOX_CHECKOUT]
        if self.linux:
            args += ["--ro-bind", self.linux, paths.SANDBOX_LINUX]
        for name, usual in paths.SUITES.items():
            copy = Path(os.environ.get(name.upper()) or usual).expanduser().absolute()
            args += ["--ro-bind-try", copy, paths.SANDBOX_SUITES / name]
        if (preset := Path(os.environ.get("LAB_PRESET", "")).expanduser()).is_file():
            args += ["--ro-bind", preset.absolute(), paths.SANDBOX_PRESET]
        if kvm_usable():
            args += ["--dev-bind", "/dev/kvm", "/dev/kvm"]
        args += ["--clearenv"]
        for name, value in (_environment() | dict(self.env)).items():
            args += ["--setenv", name, value]
        return [*args, "--", *argv]


def inside(path: Path) -> Path:
    """Return the sandbox's name for a file in the cache."""
    return paths.SANDBOX_CACHE / path.relative_to(paths.CACHE)
