# SPDX-License-Identifier: GPL-2.0
"""Checks that every write that completed has reached the media.

fio cannot verify the writes of a job that has failed or whose kernel has gone. So the guest also
runs sequence_writer.c, whose pages hold sequence numbers, and the host reads those pages back
from the disk's image file.
"""

import errno
import random
import struct
from collections.abc import Mapping
from pathlib import Path

from lab import c_programs
from lab.drivers import Disk
from lab.guest import Guest

# Write number N goes to page N % _SLOTS of the disk. sequence_writer.c has the same constants.
_SLOTS = 64
PAGE = 4096

# A page is filled with copies of this: the sequence number, and the id of the run.
_STAMP = struct.Struct("<II")
_GUEST_PATH = "/tmp/sequence_writer"


def _pages(image: Path) -> list[bytes]:
    with image.open("rb") as file:
        return [file.read(PAGE) for _ in range(_SLOTS)]


class SequenceWriter:
    """A running copy of sequence_writer.c."""

    def __init__(self, guest: Guest, disks: Mapping[Path, Disk]) -> None:
        """Start writing to the disks, which are keyed by their image files on the host."""
        if not guest.glob(_GUEST_PATH):
            program = c_programs.build(Path(__file__).with_suffix(".c"))
            guest.write(_GUEST_PATH, program.read_bytes(), 0o755)
        self._images = list(disks)
        # The id tells this run's pages from those that earlier runs left on the disk.
        self._run_id = random.getrandbits(32)
        paths = (disk.path for disk in disks.values())
        self._job = guest.start("nice", "-n19", _GUEST_PATH, self._run_id, *paths)

    def newest(self, image: Path) -> int:
        """Return the highest sequence number in an image. All earlier writes have completed."""
        stamps = (_STAMP.unpack_from(page) for page in _pages(image))
        return max((number for number, run_id in stamps if run_id == self._run_id), default=0)

    def _verify(self, image: Path, completed: int) -> None:
        """Assert that an image holds the latest of the first `completed` writes."""
        assert completed, f"no write to {image.name} has completed"
        pages = _pages(image)
        # Skip the oldest page. The next write may have replaced it and then failed to complete.
        for number in range(max(completed - _SLOTS + 1, 0), completed):
            expected = _STAMP.pack(number, self._run_id) * (PAGE // _STAMP.size)
            assert pages[number % _SLOTS] == expected, (
                f"{image.name} has lost write {number} of {completed}"
            )

    def stop(self) -> list[int]:
        """Stop and verify the writes. Return for each disk the errno that ended them, or 0."""
        errors = []
        # wait() closes the program's standard input, which tells it to stop.
        for image, line in zip(self._images, self._job.wait().stdout.splitlines(), strict=True):
            completed, error = map(int, line.split())
            assert error != errno.EILSEQ, f"{image.name} has lost write {completed - _SLOTS}"
            self._verify(image, completed)
            errors.append(error)
        return errors

    def verify_after_reboot(self) -> None:
        """Verify the writes from the images alone, since the program ended with its kernel."""
        for image in self._images:
            self._verify(image, self.newest(image))
