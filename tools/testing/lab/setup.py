# SPDX-License-Identifier: GPL-2.0
"""The steps of set-up that run on the host, with nothing but Python's own library."""

import functools
import subprocess
from pathlib import Path

from lab import cache, debian, host, progress, source
from lab.sandbox import Sandbox, inside

_TOOLS = cache.Stage.of("tools", *debian.TOOLS.arguments)
_GUESTS = {
    architecture: cache.Stage.of(f"guest-{architecture}", *root.arguments)
    for architecture, root in debian.GUESTS.items()
}


def _build_tools(folder: Path) -> None:
    tarball, root = folder / "root.tar", folder / "root"
    debian.bootstrap("installing the compilers and QEMU", debian.TOOLS, tarball)
    root.mkdir()
    subprocess.run(
        ["tar", "-xf", tarball, "-C", root, "--no-same-owner", "--exclude=./dev"], check=True
    )
    tarball.unlink()
    # The sandbox mounts the host's copies on these.
    for name in ("resolv.conf", "hosts"):
        (root / "etc" / name).unlink(missing_ok=True)
        (root / "etc" / name).touch()


def _build_guest(sandbox: Sandbox, architecture: str, folder: Path) -> None:
    tarball = folder / "root.tar"
    debian.bootstrap(
        f"installing the {architecture} guests' root", debian.GUESTS[architecture], tarball
    )
    pack = sandbox.wrap(["mkfs.erofs", "--tar=f", inside(folder / "root.img"), inside(tarball)])
    progress.step(f"packing the {architecture} guests' root", pack, folder / "log")
    tarball.unlink()


def _build_users_machine(folder: Path) -> None:
    host.prepare(bootstrap=True)
    debian.bootstrap("installing a user's machine", debian.users_machine(), folder / "root.tar")


def ensure(*, full: bool = False) -> Sandbox:
    """Install the roots and the kernel source, and return a sandbox that has them.

    With `full`, also install the root that only the long tests need.
    """
    if not _TOOLS.done:
        progress.say(host.first_run_notice())
    host.prepare(bootstrap=not all(stage.done for stage in (_TOOLS, *_GUESTS.values())))
    root = _TOOLS.ensure(_build_tools) / "root"
    linux = source.ensure(Sandbox(root))
    env = {"LAB_SOURCE_IDENTITY": linux.identity}
    for architecture, stage in _GUESTS.items():
        guest = stage.ensure(functools.partial(_build_guest, Sandbox(root), architecture))
        env[f"LAB_ROOT_{architecture.upper()}"] = str(inside(guest / "root.img"))
    if full:
        stage = cache.Stage.of("users-machine", *debian.users_machine().arguments)
        env["LAB_USERS_MACHINE"] = str(inside(stage.ensure(_build_users_machine) / "root.tar"))
    return Sandbox(root, linux.tree, env)
