# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest: makes data durable until the disk fails, or checks that it still is.

    durable.py write FOLDER SEED TALLY   adds a byte to TALLY for each acknowledged step
    durable.py check FOLDER SEED STEPS   prints each of those that was lost

A step replaces a file, appends to a log or overwrites a block, each in the way that programs do.
"""

import hashlib
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

PAGE = 4096
#: More than a test lets the drive live for.
STEPS = 256
RECORD = 1000


def contents(seed: str, step: int) -> bytes:
    """Return what a step writes."""
    length = (PAGE + 700 * (step % 32), RECORD, PAGE)[step % 3]
    return hashlib.shake_128(f"{seed} {step}".encode()).digest(length)


def place(seed: str, step: int) -> tuple[str, int]:
    """Return the file that a step writes, and the offset."""
    places = [(f"{step}", 0), ("log", step // 3 * RECORD), ("table", step // 3 * PAGE)]
    name, offset = places[step % 3]
    return f"{seed}-{name}", offset


def take_steps(seed: str) -> Iterator[None]:
    """Clear the folder, and yield after each step that was acknowledged."""
    for name in set(os.listdir()) - {"lost+found"}:
        os.unlink(name)
    folder, page = os.open(".", os.O_RDONLY), mmap.mmap(-1, PAGE)
    log = os.open(f"{seed}-log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    table = os.open(f"{seed}-table", os.O_WRONLY | os.O_CREAT | os.O_DIRECT | os.O_DSYNC)
    noise = os.open("noise", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    # Overwriting blocks that exist needs no journal, so FUA alone makes it durable.
    os.write(table, mmap.mmap(-1, STEPS // 3 * PAGE))
    os.fsync(folder)

    for step in range(STEPS):
        data, (name, offset) = contents(seed, step), place(seed, step)
        if step % 3 == 0:
            with open("new", "wb", 0) as file:
                file.write(data)
                os.fsync(file)
            os.rename("new", name)
            os.fsync(folder)
        elif step % 3 == 1:
            os.write(log, data)
            os.fdatasync(log)
        else:
            page[:] = data
            os.pwrite(table, page, offset)
        yield
        # Something for the cache to lose.
        os.pwritev(noise, [page] * 16, step % 8 * PAGE)


def write(seed: str, path: str) -> None:
    """Take steps until one fails."""
    with open(path, "ab", 0) as tally, suppress(OSError):
        for _ in take_steps(seed):
            tally.write(b".")


def check(seed: str, steps: int) -> None:
    """Print the steps whose data is not there."""
    for step in range(steps):
        data, (name, offset) = contents(seed, step), place(seed, step)
        with suppress(FileNotFoundError), open(name, "rb") as file:
            if os.pread(file.fileno(), len(data), offset) == data:
                continue
        print(f"{name}@{offset}")


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    if sys.argv[1] == "write":
        write(sys.argv[3], sys.argv[4])
    else:
        check(sys.argv[3], int(sys.argv[4]))
