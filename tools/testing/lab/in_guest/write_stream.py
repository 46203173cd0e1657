# SPDX-License-Identifier: GPL-2.0
"""Writes zeroes to the start of a disk in a given write stream.

Usage: write_stream.py DISK STREAM BYTES
"""

import ctypes
import fcntl
import mmap
import os
import sys

_F_SET_RW_HINT = 1036


def main(path: str, stream: int, length: int) -> None:
    """Select the stream with the inode's write hint, which a block device uses as the default."""
    disk = os.open(path, os.O_WRONLY | os.O_DIRECT)
    fcntl.fcntl(disk, _F_SET_RW_HINT, bytes(ctypes.c_uint64(stream)))
    os.pwrite(disk, mmap.mmap(-1, length), 0)
    fcntl.fcntl(disk, _F_SET_RW_HINT, bytes(ctypes.c_uint64(0)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
