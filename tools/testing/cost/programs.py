# SPDX-License-Identifier: GPL-2.0
"""The two C programs, compiled once for each version of their source."""

from pathlib import Path

from lab import cache, progress

_SOURCES = Path(__file__).parent
_GCC = ("gcc", "-std=gnu23", "-O2", "-Wall", "-Wextra", "-Werror")


def _compile(name: str, *options: str) -> Path:
    source = _SOURCES / f"{name}.c"
    texts = [path.read_text() for path in (source, *sorted(_SOURCES.glob("*.h")))]

    def build(folder: Path) -> None:
        argv: progress.Argv = [*_GCC, source, "-o", folder / name, *options]
        progress.step(f"compiling {source.name}", argv, folder / "log")

    return cache.Stage.of(f"cost-{name}", *_GCC, *options, *texts).ensure(build) / name


def plugin() -> Path:
    """Return the plugin for QEMU."""
    return _compile("plugin", "-shared", "-fPIC")


def workload() -> Path:
    """Return the program for the guest."""
    return _compile("workload", "-luring")
