# SPDX-License-Identifier: GPL-2.0
"""Writes a disk and reads it back through one buffer, and prints the buffer's physical layout.

Usage: transfer.py DISK small|huge LAYOUT

The second argument selects the page size. LAYOUT is a JSON list with the offset and the length of
each segment of the buffer.
"""

import ctypes
import json
import mmap
import os
import sys

PAGE = 4096
HUGE_PAGE = 2 << 20
MAP_HUGETLB = 0x40000
#: The page frame number in an entry of /proc/self/pagemap.
FRAME_MASK = (1 << 55) - 1


def main() -> None:
    """Print the physical address and the length of each part of the buffer, split at pages."""
    path, pages, layout = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    memory = mmap.mmap(-1, HUGE_PAGE, mmap.MAP_PRIVATE | (MAP_HUGETLB if pages == "huge" else 0))
    segments = [memoryview(memory)[start : start + length] for start, length in layout]
    # Fault the pages in backwards, so that adjacent small pages are not physically contiguous.
    for offset in reversed(range(0, max(map(sum, layout)), PAGE)):
        memory[offset] = 1

    disk = os.open(path, os.O_RDWR | os.O_DIRECT)
    for segment in segments:
        segment[:] = os.urandom(len(segment))
    data = b"".join(segments)
    os.pwritev(disk, segments, 0)
    for segment in segments:
        segment[:] = bytes(len(segment))
    os.preadv(disk, segments, 0)
    if b"".join(segments) != data:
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
