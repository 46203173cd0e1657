# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl build`: has DKMS build and install the Debian package's module for a kernel.

The package and its kernel hooks run this in place of `dkms autoinstall`. That shows no progress,
needs the headers installed, and on a failure stops a kernel's installation before its initramfs.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from common.cli import ToolError
from common.drive import RNVME
from common.lock import locked
from common.system import LOCAL, find_program
from kbuild import metadata, toolchain
from kbuild.tree import MODULES, VERSIONS, Tree, numbers, version_of
from rnvmectl import explain, replace


def _package() -> str:
    """Return the module's name and version, as DKMS wants them."""
    for configuration in Path("/usr/src").glob(f"{RNVME}-*/dkms.conf"):
        return configuration.parent.name.replace("-", "/", 1)
    raise ToolError("this is for the package rnvme-dkms: from a source tree, run 'make modules'")


def _installed_kernels() -> list[str]:
    """Return the releases that have an image, and not only headers."""
    return sorted(folder.parent.name for folder in MODULES.glob("*/kernel"))


def _default_kernels() -> list[str]:
    """Return the running kernel, the newest supported one, and those that may have had rnvme."""
    installed = _installed_kernels()
    supported = [release for release in installed if version_of(release) in VERSIONS]
    newest = max(map(numbers, supported or installed), default=None)
    return [
        release
        for release in installed
        if release == explain.running_release()
        or numbers(release) == newest
        or (explain.BUILD_RECORDS / release).exists()
        or Tree(MODULES / release / "build").has_metadata
    ]


def _install(package: str, release: str) -> bool:
    """Install a module that matches a kernel. Return False if it has one already."""
    tree = metadata.tree_for(MODULES / release / "build")
    status = LOCAL.run("dkms", "status", package, "-k", release)
    built_for = explain.module_field("uts_version", kernel=release)
    if status.endswith(": installed") and built_for == tree.uts_version:
        return False
    # Refuse here, since DKMS would hide the reason in its log.
    toolchain.variables(tree)
    # DKMS would keep a module from an earlier build of this release.
    if release in status:
        LOCAL.run("dkms", "unbuild", package, "-k", release)
    argv = [find_program("dkms") or "dkms", "install", package, "-k", release]
    argv += ["--kernelsourcedir", str(tree.path)]
    # DKMS looks for the signing tool only in installed headers. Its own settings override this.
    env = {"sign_file": str(tree.path / "scripts/sign-file"), **os.environ}
    if subprocess.call(argv, env=env, stdin=subprocess.DEVNULL):
        raise ToolError(f"DKMS has failed: see /var/lib/dkms/{package}/build/make.log")
    return True


def _failure(release: str, cause: object) -> str:
    return (
        f"Linux {release} has no rnvme, and keeps the C driver. The cause: {cause}. "
        f"To try again, run 'sudo rnvmectl build {release}'.\n"
    )


def _build_for(package: str, release: str) -> bool:
    """Build for one kernel, record the outcome, and return whether it has worked."""
    record = explain.BUILD_RECORDS / release
    was_done = record.exists() and not record.read_text()
    record.write_text(_failure(release, "the build was interrupted"))
    try:
        if _install(package, release) or not was_done:
            replace.update_kernel(release)
    except (ToolError, OSError) as error:
        print(_failure(release, error), end="", file=sys.stderr)
        record.write_text(_failure(release, error))
        # The initramfs may have a module that has just been removed.
        with suppress(ToolError):
            replace.update_kernel(release)
        return False
    record.write_text("")
    return True


def build(releases: list[str]) -> int:
    """Build for these kernels or else the usual ones, and return the exit status."""
    package, installed = _package(), _installed_kernels()
    releases = [release.strip() for release in releases] or _default_kernels()
    for release in set(releases).difference(installed):
        raise ToolError(f"Linux {release} is not installed: choose from {', '.join(installed)}")
    if os.geteuid():
        raise ToolError("only root can build and install the module")
    os.umask(0o022)
    explain.BUILD_RECORDS.mkdir(exist_ok=True)
    # DKMS builds for every kernel in one folder, and takes no lock.
    with locked(explain.BUILD_RECORDS):
        outcomes = [_build_for(package, release) for release in releases]
    return 0 if all(outcomes) else 1
