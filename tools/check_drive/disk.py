# SPDX-License-Identifier: GPL-2.0
"""Direct I/O on an open disk."""

import errno
import fcntl
import mmap
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from check_drive.drive import attribute

BLKDISCARD, BLKZEROOUT = 0x1277, 0x127F


def _buffers(length: int, piece: int, lead: int) -> list[memoryview]:
    """Return pieces of memory with a gap before each. The first starts so far into a page."""
    step = piece + mmap.PAGESIZE
    count = -(-length // piece)
    memory = memoryview(mmap.mmap(-1, lead + count * step))[lead:]
    return [memory[n * step :][: min(piece, length - n * piece)] for n in range(count)]


def _require_all(moved: int, length: int) -> None:
    if moved != length:
        raise OSError(errno.EIO, f"only {moved} of {length} bytes were transferred")


@dataclass(frozen=True)
class Disk:
    """A disk's folder in sysfs, and its descriptor."""

    folder: Path
    descriptor: int

    def limit(self, name: str) -> int:
        """Return a number of the disk's queue."""
        return int(attribute(self.folder / "queue" / name) or 0)

    @property
    def block(self) -> int:
        """The size of a block."""
        return self.limit("logical_block_size")

    @property
    def size(self) -> int:
        """The size in bytes."""
        return 512 * int(attribute(self.folder / "size") or 0)

    def read(self, offset: int, length: int, piece: int = 0, lead: int = 0) -> bytes:
        """Read into one buffer, or into pieces of this size."""
        buffers = _buffers(length, piece or length, lead)
        _require_all(os.preadv(self.descriptor, buffers, offset), length)
        return b"".join(buffers)

    def write(self, offset: int, data: bytes, lead: int = 0, flags: int = 0) -> None:
        """Write from a buffer that starts so far into a page."""
        (buffer,) = _buffers(len(data), len(data), lead)
        buffer[:] = data
        _require_all(os.pwritev(self.descriptor, [buffer], offset, flags), len(data))

    def erase(self, request: int, offset: int, length: int) -> None:
        """Discard or zero a range."""
        fcntl.ioctl(self.descriptor, request, struct.pack("=QQ", offset, length))
