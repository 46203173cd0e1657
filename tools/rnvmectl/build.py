# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl build`: has DKMS build and install the Debian package's module for a kernel.

The package and its kernel hooks run this in place of `dkms autoinstall`. That shows no progress,
needs the headers installed, and on a failure stops a kernel's installation before its initramfs.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from common.cli import ToolError
from common.drive import RNVME
from common.system import LOCAL, find_program
from kbuild import metadata, toolchain
from kbuild.tree import MODULES, VERSIONS, version_of
from rnvmectl import explain, replace


def _package() -> str:
    """Return the module's name and version, as DKMS wants them."""
    for configuration in Path("/usr/src").glob(f"{RNVME}-*/dkms.conf"):
        return configuration.parent.name.replace("-", "/", 1)
    raise ToolError("this is for the package rnvme-dkms: from a source tree, run 'make modules'")


def _installed_kernels() -> list[str]:
    """Return the releases that have an image, and not only headers, the oldest first."""
    releases = (folder.parent.name for folder in MODULES.glob("*/kernel"))
    return sorted(releases, key=lambda release: list(map(int, re.findall(r"\d+", release))))


def _default_kernels() -> list[str]:
    """Return the running kernel, and the newest supported one, which the next boot may start."""
    installed = _installed_kernels()
    running = [release for release in installed if release == explain.running_release()]
    supported = [release for release in installed if version_of(release) in VERSIONS]
    return list(dict.fromkeys(running + supported[-1:])) or installed[-1:]


def _install(package: str, release: str) -> None:
    tree = metadata.tree_for(MODULES / release / "build")
    # Refuse here, since DKMS would hide the reason in its log.
    toolchain.variables(tree)
    argv = [find_program("dkms") or "dkms", "install", package, "-k", release]
    argv += ["--kernelsourcedir", str(tree.path)]
    # DKMS looks for the signing tool only in installed headers. Its own settings override this.
    env = {"sign_file": str(tree.path / "scripts/sign-file"), **os.environ}
    if subprocess.call(argv, env=env, stdin=subprocess.DEVNULL):
        raise ToolError(f"DKMS has failed: see /var/lib/dkms/{package}/build/make.log")


def _build_for(package: str, release: str) -> bool:
    """Build for one kernel unless that is done, record the outcome, and return whether it worked."""
    if release not in _installed_kernels():
        raise ToolError(f"Linux {release} is not installed: choose from {_installed_kernels()}")
    explain.BUILD_RECORDS.mkdir(exist_ok=True)
    record = explain.BUILD_RECORDS / release
    if ": installed" in LOCAL.run("dkms", "status", package, "-k", release):
        record.write_text("")
        return True
    reason = "the build was interrupted"
    try:
        _install(package, release)
        reason = ""
    except (ToolError, OSError) as error:
        reason = str(error)
    finally:
        text = (
            f"Linux {release} has no rnvme, and keeps the C driver. The cause: {reason}. "
            f"To try again, run 'sudo rnvmectl build {release}'.\n"
        )
        record.write_text(text if reason else "")
    if reason:
        print(text, end="", file=sys.stderr)
    replace.update_initramfs(release)
    return not reason


def build(releases: list[str]) -> int:
    """Build for these kernels or else the usual ones, and return the exit status."""
    package = _package()
    if os.geteuid():
        raise ToolError("only root can build and install the module")
    outcomes = [_build_for(package, it.strip()) for it in releases or _default_kernels()]
    return 0 if all(outcomes) else 1
