# SPDX-License-Identifier: GPL-2.0
"""Proof that acknowledged writes reach the media, which fio cannot give for a job that fails."""

import errno
import random
import struct
from collections.abc import Mapping
from pathlib import Path

from lab import cache, progress
from lab.drivers import Disk
from lab.guest import Guest

SLOTS = 64
PAGE = 4096
SIZE = SLOTS * PAGE

_STAMP = struct.Struct("<II")
_SOURCE = Path(__file__).with_suffix(".c")
_GCC = ("gcc", "-std=gnu23", "-O2", "-Wall", "-Wextra", "-Werror")
_IN_GUEST = "/tmp/ledger"


def _program() -> bytes:
    def build(folder: Path) -> None:
        argv: progress.Argv = [*_GCC, _SOURCE, "-o", folder / "ledger"]
        progress.step(f"compiling {_SOURCE.name}", argv, folder / "log")

    folder = cache.Stage.of("stress-ledger", *_GCC, _SOURCE.read_text()).ensure(build)
    return (folder / "ledger").read_bytes()


def _pages(image: Path) -> list[bytes]:
    with image.open("rb") as file:
        return [file.read(PAGE) for _ in range(SLOTS)]


class Ledger:
    """Runs ledger.c on disks, which are given by the files behind them."""

    def __init__(self, guest: Guest, disks: Mapping[Path, Disk]) -> None:
        if not guest.glob(_IN_GUEST):
            guest.write(_IN_GUEST, _program(), 0o755)
        self._images = list(disks)
        # Tells these pages from those of earlier runs.
        self._run = random.getrandbits(32)
        paths = (disk.path for disk in disks.values())
        self._job = guest.start("nice", "-n19", _IN_GUEST, self._run, *paths)

    def newest(self, image: Path) -> int:
        """Return the number of the last write on the media. All before it were acknowledged."""
        stamps = (_STAMP.unpack_from(page) for page in _pages(image))
        return max((number for number, run in stamps if run == self._run), default=0)

    def _audit(self, image: Path, acknowledged: int) -> None:
        assert acknowledged, f"no write to {image.name} was acknowledged"
        pages = _pages(image)
        # The oldest slot is left out: the next write may have reached it unacknowledged.
        for number in range(max(acknowledged - SLOTS + 1, 0), acknowledged):
            expected = _STAMP.pack(number, self._run) * (PAGE // _STAMP.size)
            assert pages[number % SLOTS] == expected, (
                f"{image.name} has lost write {number} of {acknowledged}"
            )

    def stop(self) -> list[int]:
        """Check the media, and return the errno that ended each disk's writer, or 0."""
        errors = []
        for image, line in zip(self._images, self._job.wait().stdout.splitlines(), strict=True):
            acknowledged, error = map(int, line.split())
            assert error != errno.EILSEQ, f"{image.name} has lost write {acknowledged - SLOTS}"
            self._audit(image, acknowledged)
            errors.append(error)
        return errors

    def audit_orphaned(self) -> None:
        """Check the media after the writer has gone down with its kernel."""
        for image in self._images:
            self._audit(image, self.newest(image))
