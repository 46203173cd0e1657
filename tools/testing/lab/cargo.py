# SPDX-License-Identifier: GPL-2.0
"""Cargo, for the one crate that also builds on the host."""

from pathlib import Path

from lab import cache, paths, progress

CRATE = paths.CHECKOUT / "rust/nvme_proto"


def _fetch(folder: Path) -> None:
    argv = ["env", f"--chdir={CRATE}", "cargo", "fetch", "--locked"]
    progress.step("fetching nvme_proto's dependencies", argv, folder / "log")


def command(*arguments: str) -> list[str]:
    """Fetch the dependencies if need be, and return a cargo command that needs no network."""
    cache.Stage.of("crates", (CRATE / "Cargo.lock").read_text()).ensure(_fetch)
    target = f"CARGO_TARGET_DIR={cache.scratch('cargo')}"
    return ["env", f"--chdir={CRATE}", target, "cargo", "--frozen", *arguments]
