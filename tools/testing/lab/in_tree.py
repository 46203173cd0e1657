# SPDX-License-Identifier: GPL-2.0
"""A kernel whose source tree has rnvme in it."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab import cache, kernel, paths, progress

_FRAGMENTS = ("base", "x86", "usual", "pc", "tested", "extras", "in-tree")


@dataclass(frozen=True)
class Built:
    """The kernel's build tree."""

    tree: Path

    @property
    def image(self) -> bytes:
        """The contents of its bzImage."""
        return (self.tree / "arch/x86/boot/bzImage").read_bytes()

    @property
    def module(self) -> bytes:
        """The contents of the unsigned rnvme.ko, which exists only with the setting "m"."""
        return (self.tree / "drivers/block/rnvme/rnvme.ko").read_bytes()


def add_to(source: Path) -> subprocess.CompletedProcess[str]:
    """Run `make add-to-tree`."""
    argv = ["make", "--silent", "-C", str(paths.CHECKOUT), "add-to-tree", f"KSRC={source}"]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


@contextmanager
def build(setting: Literal["y", "m"]) -> Iterator[Built]:
    """Build a kernel with this CONFIG_BLK_DEV_RNVME. Both settings share one tree."""
    folder = cache.scratch(f"in-tree-{cache.digest(os.environ['LAB_SOURCE_IDENTITY'])}")
    source, tree = folder / "linux", folder / "build"
    recipe = kernel.Recipe(_FRAGMENTS, overrides=f"CONFIG_BLK_DEV_RNVME={setting}\n")
    with cache.locked(folder):
        if not tree.exists():
            copy: progress.Argv = ["cp", "-aT", paths.SANDBOX_LINUX, source]
            progress.step("copying the kernel's source", copy, folder / "log")
            tree.mkdir()
        add_to(source).check_returncode()
        kernel.build(f"BLK_DEV_RNVME={setting}", recipe, source, tree)
        yield Built(tree)
