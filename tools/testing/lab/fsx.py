# SPDX-License-Identifier: GPL-2.0
"""fsx, the file system exerciser, from its Rust port."""

from pathlib import Path

from lab import cache, progress

_CRATE = "fsx@0.3.2"


def _install(folder: Path) -> None:
    # Optimising it fully takes longer than the tests would gain.
    argv = ["env", "CARGO_PROFILE_RELEASE_OPT_LEVEL=1", "cargo", "install", "--locked", _CRATE]
    progress.step("building fsx", [*argv, f"--root={folder}"], folder / "log")


def program() -> Path:
    """Build fsx if need be, and return its path."""
    return cache.Stage.of("fsx", _CRATE).ensure(_install) / "bin/fsx"
