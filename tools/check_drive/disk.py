# SPDX-License-Identifier: GPL-2.0
"""Direct I/O on an open disk, with control over the layout of the buffers in memory."""

import errno
import fcntl
import math
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from common.drive import Drive, read_attribute
from common.exclusive import open_disks

BLKDISCARD, BLKZEROOUT = 0x1277, 0x127F


def _buffers(length: int, segment: int, page_offset: int) -> list[memoryview]:
    """Return buffers of `segment` bytes that total `length`, with a page's gap between them."""
    stride = segment + mmap.PAGESIZE
    count = math.ceil(length / segment)
    memory = memoryview(mmap.mmap(-1, page_offset + count * stride))[page_offset:]
    return [memory[n * stride :][: min(segment, length - n * segment)] for n in range(count)]


def _require_all(transferred: int, length: int) -> None:
    if transferred != length:
        raise OSError(errno.EIO, f"only {transferred} of {length} bytes were transferred")


@dataclass(frozen=True)
class Disk:
    """A disk that is open with O_DIRECT."""

    #: Its folder in /sys/block.
    folder: Path
    descriptor: int

    def queue_limit(self, name: str) -> int:
        """Return a numeric attribute of the disk's queue, or 0 if the disk is gone."""
        return int(read_attribute(self.folder / "queue" / name) or 0)

    @property
    def block_size(self) -> int:
        """The logical block size."""
        return self.queue_limit("logical_block_size")

    @property
    def size(self) -> int:
        """The size in bytes, or 0 if the disk is gone."""
        return 512 * int(read_attribute(self.folder / "size") or 0)

    def read(self, offset: int, length: int, segment: int = 0, page_offset: int = 0) -> bytes:
        """Read into one buffer, or into several of `segment` bytes.

        The first buffer starts `page_offset` bytes into a page.
        """
        buffers = _buffers(length, segment or length, page_offset)
        _require_all(os.preadv(self.descriptor, buffers, offset), length)
        return b"".join(buffers)

    def write(self, offset: int, data: bytes, page_offset: int = 0, flags: int = 0) -> None:
        """Write from a buffer that starts `page_offset` bytes into a page, with RWF_* flags."""
        (buffer,) = _buffers(len(data), len(data), page_offset)
        buffer[:] = data
        _require_all(os.pwritev(self.descriptor, [buffer], offset, flags), len(data))

    def erase(self, request: int, offset: int, length: int) -> None:
        """Run the ioctl BLKDISCARD or BLKZEROOUT on a range of bytes."""
        fcntl.ioctl(self.descriptor, request, struct.pack("=QQ", offset, length))


@contextmanager
def open_all(drive: Drive, *, writable: bool) -> Iterator[list[Disk]]:
    """Open a drive's disks exclusively. Raise if it is in use."""
    with open_disks(drive, writable=writable) as descriptors:
        yield [Disk(folder, descriptor) for folder, descriptor in descriptors.items()]
