# SPDX-License-Identifier: GPL-2.0
"""A kernel whose source tree has rnvme in it."""

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lab import cache, kernel, paths, progress

_WITHOUT_C = "CONFIG_BLK_DEV_NVME=n\nCONFIG_NVME_MULTIPATH=n\nCONFIG_NVME_HWMON=n\n"


@dataclass(frozen=True)
class Built:
    """What a build leaves for a guest."""

    image: bytes
    #: Empty if rnvme is built in.
    module: bytes


def add_to(source: Path) -> subprocess.CompletedProcess[str]:
    """Run `make add-to-tree`."""
    argv = ["make", "--silent", "-C", str(paths.CHECKOUT), "add-to-tree", f"KSRC={source}"]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def build(setting: Literal["y", "m"]) -> Built:
    """Build the fast kernel with this CONFIG_BLK_DEV_RNVME. Both settings share one tree."""
    folder = cache.scratch(f"in-tree-{cache.digest(os.environ['LAB_SOURCE_IDENTITY'])}")
    source, tree = folder / "linux", folder / "build"
    recipe = replace(
        kernel.FLAVOURS["fast"], overrides=f"{_WITHOUT_C}CONFIG_BLK_DEV_RNVME={setting}\n"
    )
    with cache.locked(folder):
        if not tree.exists():
            copy: progress.Argv = ["cp", "-aT", paths.SANDBOX_LINUX, source]
            progress.step("copying the kernel's source", copy, folder / "log")
            tree.mkdir()
        add_to(source).check_returncode()
        kernel.build(f"BLK_DEV_RNVME={setting}", recipe, source, tree)
        module = tree / "drivers/block/rnvme/rnvme.ko"
        image = tree / "arch/x86/boot/bzImage"
        return Built(image.read_bytes(), module.read_bytes() if setting == "m" else b"")
