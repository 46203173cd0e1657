# SPDX-License-Identifier: GPL-2.0
"""The steps of set-up that run on the host, with nothing but Python's own library."""

import subprocess
from pathlib import Path

from lab import cache, debian, host, progress, source
from lab.sandbox import Sandbox, inside

_TOOLS = cache.Stage.of("tools", *debian.inputs(debian.TOOL_PACKAGES))
_GUEST = cache.Stage.of("guest", *debian.inputs(debian.GUEST_PACKAGES))


def _build_tools(folder: Path) -> None:
    tarball, root = folder / "root.tar", folder / "root"
    debian.bootstrap("installing the compilers and QEMU", debian.TOOL_PACKAGES, tarball)
    root.mkdir()
    subprocess.run(
        ["tar", "-xf", tarball, "-C", root, "--no-same-owner", "--exclude=./dev"], check=True
    )
    tarball.unlink()
    # The sandbox mounts the host's copies on these.
    for name in ("resolv.conf", "hosts"):
        (root / "etc" / name).unlink(missing_ok=True)
        (root / "etc" / name).touch()


def _build_guest(sandbox: Sandbox, folder: Path) -> None:
    tarball = folder / "root.tar"
    debian.bootstrap("installing the guests' root", debian.GUEST_PACKAGES, tarball)
    pack = sandbox.wrap(["mkfs.erofs", "--tar=f", inside(folder / "root.img"), inside(tarball)])
    progress.step("packing the guests' root", pack, folder / "log")
    tarball.unlink()


def ensure() -> Sandbox:
    """Install the roots and the kernel source, and return a sandbox that has them."""
    if not _TOOLS.done:
        progress.say(host.first_run_notice())
    host.prepare(bootstrap=not (_TOOLS.done and _GUEST.done))
    root = _TOOLS.ensure(_build_tools) / "root"
    linux = source.ensure(Sandbox(root))
    guest = _GUEST.ensure(lambda folder: _build_guest(Sandbox(root), folder))
    env = {"LAB_SOURCE_IDENTITY": linux.identity, "LAB_GUEST_ROOT": str(inside(guest / "root.img"))}
    return Sandbox(root, linux.tree, env)
