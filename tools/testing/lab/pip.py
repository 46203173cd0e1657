# SPDX-License-Identifier: GPL-2.0
"""Python packages that Debian lacks, or has in too old a version."""

from pathlib import Path

from lab import cache, progress


def install(requirement: str) -> Path:
    """Install "name==version" into the cache if need be, and return the folder that has it."""
    name = requirement.partition("==")[0]

    def run_pip(folder: Path) -> None:
        options = ("--no-cache-dir", "--only-binary=:all:", f"--target={folder}")
        progress.step(
            f"installing {name}", ["pip", "install", *options, requirement], folder / "log"
        )

    return cache.Stage.of(name, requirement).ensure(run_pip)
