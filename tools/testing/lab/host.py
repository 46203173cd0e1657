# SPDX-License-Identifier: GPL-2.0
"""Checking and installing the few things that the lab needs on the host."""

import os
import platform
import pwd
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from lab import paths, progress
from lab.errors import LabError

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def first_run_notice() -> str:
    """Return a notice of the time and space that set-up takes."""
    return (
        f"first run: setting up in {paths.HOST_CACHE}. On two cores this takes about 20 minutes "
        "and 6 GB. Each further kernel for the tests takes up to 15 minutes and 1 GB. "
        "If it is interrupted, the next run resumes."
    )


def _missing_packages(*, bootstrap: bool) -> list[str]:
    present = {"bubblewrap": bool(shutil.which("bwrap"))}
    if bootstrap:
        present["mmdebstrap"] = bool(shutil.which("mmdebstrap"))
        present["debian-archive-keyring"] = _KEYRING.exists()
        present["uidmap"] = os.geteuid() == 0 or bool(shutil.which("newuidmap"))
    return [package for package, found in present.items() if not found]


def _install(packages: list[str]) -> None:
    install = ["apt-get", "install", "--yes", "--no-install-recommends", *packages]
    if not shutil.which("apt-get"):
        raise LabError("the lab needs a Debian or Ubuntu host.")
    advice = f"the lab needs more packages; as root, run: {shlex.join(install)}"
    sudo = []
    if os.geteuid() != 0:
        if not shutil.which("sudo"):
            raise LabError(advice)
        sudo = ["sudo"] if sys.stdin.isatty() else ["sudo", "--non-interactive"]
    progress.say(f"running: {shlex.join(sudo + install)}")
    # One broken third-party source fails the update without harming the installation.
    subprocess.run([*sudo, "apt-get", "update", "-qq"], check=False)
    if subprocess.run([*sudo, *install], stdout=sys.stderr, check=False).returncode:
        raise LabError(advice)


def _check_namespaces() -> None:
    probe = ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    result = subprocess.run(probe, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(
            f"cannot create a sandbox ({result.stderr.strip()}); "
            "allow unprivileged user namespaces, or run as root."
        )


def _check_subordinate_ids() -> None:
    user = pwd.getpwuid(os.geteuid()).pw_name
    table = Path("/etc/subuid")
    lines = table.read_text().splitlines() if table.exists() else []
    if not {user, str(os.geteuid())} & {line.partition(":")[0] for line in lines}:
        raise LabError(
            f"{user} has no subordinate ids; as root, run: "
            f"usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 {user}"
        )


def prepare(*, bootstrap: bool) -> None:
    """Make the host able to enter the sandbox and, if asked, to install a root."""
    if platform.machine() != "x86_64":
        raise LabError("the lab needs an x86-64 host.")
    if missing := _missing_packages(bootstrap=bootstrap):
        _install(missing)
    _check_namespaces()
    if bootstrap and os.geteuid() != 0:
        _check_subordinate_ids()
