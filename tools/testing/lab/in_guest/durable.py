# SPDX-License-Identifier: GPL-2.0
"""Writes files durably until the disk fails, or checks afterwards that the data has survived.

    durable.py write FOLDER SEED TALLY   appends a byte to the file TALLY for each finished step
    durable.py check FOLDER SEED STEPS   prints each of the first STEPS steps whose data is lost

The steps take turns in three ways that programs use: replacing a file with fsync and rename,
appending to a log with fdatasync, and overwriting a block with O_DSYNC.
"""

import hashlib
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

PAGE = 4096
#: More steps than can finish before a test cuts the power.
STEPS = 256
#: The length of an entry in the log.
RECORD = 1000


def contents(seed: str, step: int) -> bytes:
    """Return what a step writes."""
    length = (PAGE + 700 * (step % 32), RECORD, PAGE)[step % 3]
    return hashlib.shake_128(f"{seed} {step}".encode()).digest(length)


def location(seed: str, step: int) -> tuple[str, int]:
    """Return the file that a step writes, and the offset."""
    places = [(f"{step}", 0), ("log", step // 3 * RECORD), ("table", step // 3 * PAGE)]
    name, offset = places[step % 3]
    return f"{seed}-{name}", offset


def take_steps(seed: str) -> Iterator[None]:
    """Empty the folder, and then yield after each step that the kernel has reported durable."""
    for name in set(os.listdir()) - {"lost+found"}:
        os.unlink(name)
    folder, page = os.open(".", os.O_RDONLY), mmap.mmap(-1, PAGE)
    log = os.open(f"{seed}-log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    table = os.open(f"{seed}-table", os.O_WRONLY | os.O_CREAT | os.O_DIRECT | os.O_DSYNC)
    noise = os.open("noise", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    # Allocate the table first. An overwrite then needs no journal commit, and relies on FUA alone.
    os.write(table, mmap.mmap(-1, STEPS // 3 * PAGE))
    os.fsync(folder)

    for step in range(STEPS):
        data, (name, offset) = contents(seed, step), location(seed, step)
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
        # Write some data without a flush, so that the drive's cache has something to lose.
        os.pwritev(noise, [page] * 16, step % 8 * PAGE)


def write(seed: str, path: str) -> None:
    """Take steps until one fails."""
    with open(path, "ab", 0) as tally, suppress(OSError):
        for _ in take_steps(seed):
            tally.write(b".")


def check(seed: str, steps: int) -> None:
    """Print the steps whose data is not there."""
    for step in range(steps):
        data, (name, offset) = contents(seed, step), location(seed, step)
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
