# SPDX-License-Identifier: GPL-2.0
"""Runs direct_writer.c in a guest, and watches its blocks from the host."""

import os
import signal
from pathlib import Path

from lab import c_programs
from lab.drivers import Disk
from lab.guest import Guest
from lab.machine import KIB, MIB

_OFFSET = 5 * MIB
# The program's SLOTS, and the bytes of each.
_SLOTS, _SLOT_BYTES = 8, 16 * KIB


class DirectWriter:
    """Passthrough I/O without requests, to one disk."""

    def __init__(self, guest: Guest, image: Path, disk: Disk) -> None:
        self._image = image
        program = c_programs.build(Path(__file__).with_suffix(".c"), "-luring")
        path = f"/tmp/direct-{disk.name}"
        guest.write(path, program.read_bytes(), 0o755)
        self._job = guest.start("nice", "-n19", path, disk.path.replace("nvme", "ng"), _OFFSET)

    def sequences(self) -> list[bytes]:
        """Return a value for each slot, which changes whenever that one is written."""
        with self._image.open("rb") as file:
            return [os.pread(file.fileno(), 8, _OFFSET + n * _SLOT_BYTES) for n in range(_SLOTS)]

    def stop(self) -> int:
        """Wait for its commands, raise if it saw wrong data, and return how many failed."""
        self._job.signal(signal.SIGTERM)
        return int(self._job.wait().stdout)
