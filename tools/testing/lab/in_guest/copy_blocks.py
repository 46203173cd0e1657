# SPDX-License-Identifier: GPL-2.0
"""Copies ranges of a disk through a buffer in huge pages, and prints each range's CRC.

Usage: copy_blocks.py DISK COPIES

COPIES is a JSON list of [source, destination, length, offset in the buffer]. The data stays in the
guest, because megabytes take too long on the agent's port.
"""

import json
import mmap
import os
import sys
import zlib

MEMORY = 8 << 20
MAP_HUGETLB = 0x40000


def main() -> None:
    """Make each copy with one read and one write."""
    disk = os.open(sys.argv[1], os.O_RDWR | os.O_DIRECT)
    memory = memoryview(mmap.mmap(-1, MEMORY, mmap.MAP_PRIVATE | MAP_HUGETLB))
    for source, destination, length, offset in json.loads(sys.argv[2]):
        buffer = memory[offset : offset + length]
        os.preadv(disk, [buffer], source)
        print(zlib.crc32(buffer))
        os.pwritev(disk, [buffer], destination)


if __name__ == "__main__":
    main()
