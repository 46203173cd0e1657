# SPDX-License-Identifier: GPL-2.0
"""Cargo, for the crates that build on the host."""

from pathlib import Path

from lab import cache, paths, progress

PROTOCOL = paths.CHECKOUT / "rust/nvme_proto"
MODEL = paths.CHECKOUT / "tools/testing/model"
FUZZER = paths.CHECKOUT / "tools/testing/fuzz"
#: The folder of the crates that `make prove` builds.
PROOFS = paths.CHECKOUT / "tools/testing/proofs"


def target(crate: Path, variant: str = "") -> Path:
    """Return the folder in which a crate is built, or a variant of it with other flags."""
    return cache.scratch(f"cargo-{crate.name}/{variant}")


def command(*arguments: str, crate: Path = PROTOCOL, variant: str = "") -> list[str]:
    """Fetch the dependencies if need be, and return a cargo command that needs no network."""
    there = ["env", f"--chdir={crate}"]

    def fetch(folder: Path) -> None:
        argv = [*there, "cargo", "fetch", "--locked"]
        progress.step(f"fetching {crate.name}'s dependencies", argv, folder / "log")

    cache.Stage.of("crates", (crate / "Cargo.lock").read_text()).ensure(fetch)
    settings = (f"CARGO_TARGET_DIR={target(crate, variant)}", "CXX=clang++")
    return [*there, *settings, "cargo", "--frozen", *arguments]
