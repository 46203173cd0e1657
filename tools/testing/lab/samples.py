# SPDX-License-Identifier: GPL-2.0
"""The sample programs, built by their own Makefiles once for each version of their source."""

from pathlib import Path

from lab import cache, paths, progress

_SETTINGS = ("CC=gcc", "CFLAGS=-O2 -Wall -Wextra -Werror")


def nvme_call() -> Path:
    """Return nvme-call, the sample client that sends vendor-specific commands."""
    source = paths.CHECKOUT / "samples/call"
    files = [source / "Makefile", *sorted(source.glob("*.[ch]"))]
    texts = [path.read_text() for path in files]

    def build(folder: Path) -> None:
        for path, text in zip(files, texts, strict=True):
            (folder / path.name).write_text(text)
        argv: progress.Argv = ["make", "-C", folder, *_SETTINGS]
        progress.step("compiling samples/call", argv, folder / "log")

    return cache.Stage.of("sample-call", *_SETTINGS, *texts).ensure(build) / "nvme-call"
