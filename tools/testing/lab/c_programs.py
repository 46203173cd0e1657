# SPDX-License-Identifier: GPL-2.0
"""Compiles the small C programs that the tests use, and caches the results."""

from pathlib import Path

from lab import cache, progress

_GCC = ("gcc", "-std=gnu23", "-O2", "-Wall", "-Wextra", "-Werror")


def build(source: Path, *options: str) -> Path:
    """Return the program built from one C file. The options follow the file, as -l must.

    It is rebuilt when the file, a header in the same folder or an option changes.
    """
    texts = [path.read_text() for path in (source, *sorted(source.parent.glob("*.h")))]

    def run_gcc(folder: Path) -> None:
        argv: progress.Argv = [*_GCC, source, "-o", folder / source.stem, *options]
        progress.step(f"compiling {source.name}", argv, folder / "log")

    stage = cache.Stage.of(f"{source.parent.name}-{source.stem}", *_GCC, *options, *texts)
    return stage.ensure(run_gcc) / source.stem
