# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: writes and reads a disk through a buffer, and prints where that lies.

The arguments are a disk, "small" or "huge" pages, and the buffer's pieces as JSON.
"""

import ctypes
import json
import mmap
import os
import sys

PAGE = 4096
HUGE_PAGE = 2 << 20
MAP_HUGETLB = 0x40000
FRAME_MASK = (1 << 55) - 1


def main() -> None:
    """Print the physical address and the length of each piece of a page, in order."""
    path, pages, layout = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    memory = mmap.mmap(-1, HUGE_PAGE, mmap.MAP_PRIVATE | (MAP_HUGETLB if pages == "huge" else 0))
    pieces = [memoryview(memory)[start : start + length] for start, length in layout]
    # Backwards, so that the allocator's neighbours are not the buffer's.
    for offset in reversed(range(0, max(map(sum, layout)), PAGE)):
        memory[offset] = 1

    disk = os.open(path, os.O_RDWR | os.O_DIRECT)
    for piece in pieces:
        piece[:] = os.urandom(len(piece))
    data = b"".join(pieces)
    os.pwritev(disk, pieces, 0)
    for piece in pieces:
        piece[:] = bytes(len(piece))
    os.preadv(disk, pieces, 0)
    if b"".join(pieces) != data:
        sys.exit("the disk returned other data")

    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    runs = []
    for start, length in layout:
        at, end = base + start, base + start + length
        while at < end:
            frame = int.from_bytes(os.pread(pagemap, 8, at // PAGE * 8), "little") & FRAME_MASK
            size = min(end - at, PAGE - at % PAGE)
            runs.append((frame * PAGE + at % PAGE, size))
            at += size
    print(json.dumps(runs))


if __name__ == "__main__":
    main()
