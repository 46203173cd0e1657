# SPDX-License-Identifier: GPL-2.0
"""The checks. The docstring of each check function is printed as its line in the report."""

import os
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from check_drive import admin
from check_drive.disk import BLKDISCARD, BLKZEROOUT, Disk
from common.drive import DESTROY_OPTION, Drive, read_attribute

PASSED, FAILED, SKIPPED = "ok", "FAILED", "skipped"

# The checks use a region of this size, which is larger than any one command of the driver.
_REGION_BYTES = 9 << 20
_PAGE = 4096
# With the default parameters, APST has reached its second power state after this long.
_IDLE_SECONDS = 3


class CheckFailedError(Exception):
    """The drive or the driver has returned a wrong result."""


class UnsupportedError(Exception):
    """The check does not apply to the disk."""


@dataclass(frozen=True)
class Result:
    """The result of one check, which is one line of the report."""

    verdict: str
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject}" + (f": {self.detail}" if self.detail else "")


def _region_size(disk: Disk) -> int:
    return min(_REGION_BYTES, disk.size)


def _region_offsets(disk: Disk) -> tuple[int, int]:
    """Return the offsets of a region at the start of the disk, and of one at its end."""
    return 0, disk.size - _region_size(disk)


def _compare(found: bytes, expected: bytes, offset: int) -> None:
    """Raise if the data differs. The message has only the offset, since the data is private."""
    if found != expected:
        first = next(n for n, (a, b) in enumerate(zip(found, expected, strict=True)) if a != b)
        raise CheckFailedError(f"byte {offset + first} reads differently")


def _boundary_lengths(disk: Disk) -> list[int]:
    """Return lengths around the sizes at which the driver builds its PRPs or SGLs differently."""
    pages = (1, 2, 3, 32, 33, 64, 65, 512, 513, 1024)
    around = (count * _PAGE + more * disk.block_size for count in pages for more in (-1, 0, 1))
    return sorted({n for n in around if 0 < n <= _region_size(disk) and n % disk.block_size == 0})


def _read_layouts(_: Drive, disk: Disk) -> None:
    """reads of every length, alignment and layout agree"""
    for offset in _region_offsets(disk):
        expected = disk.read(offset, _region_size(disk))
        for length in _boundary_lengths(disk):
            for page_offset in (0, 4, 512, _PAGE - 4):
                found = disk.read(offset, length, page_offset=page_offset)
                _compare(found, expected[:length], offset)
        # Read into scattered buffers of one block each.
        length = min(200 * disk.block_size, len(expected))
        _compare(disk.read(offset, length, segment=disk.block_size), expected[:length], offset)


def _all_queues(_: Drive, disk: Disk) -> None:
    """every CPU's queue serves reads at the same time"""
    expected, block = disk.read(0, _region_size(disk)), disk.block_size

    def reader(cpu: int) -> None:
        os.sched_setaffinity(0, {cpu})
        # Each CPU has four readers, so a queue of the default depth, 1024, wraps around.
        for _ in range(300):
            offset = random.randrange(0, len(expected), block)
            _compare(disk.read(offset, block), expected[offset : offset + block], offset)

    cpus = 4 * list(os.sched_getaffinity(0))
    with ThreadPoolExecutor(len(cpus)) as pool:
        list(pool.map(reader, cpus))


def _idle(_: Drive, disk: Disk) -> None:
    """it wakes from idleness"""
    before = disk.read(0, disk.block_size)
    time.sleep(_IDLE_SECONDS)
    _compare(disk.read(0, disk.block_size), before, 0)


def _fill(disk: Disk, offset: int = 0) -> bytearray:
    """Write random data to a region, and return it."""
    data = random.randbytes(_region_size(disk))
    disk.write(offset, data)
    return bytearray(data)


def _writes(_: Drive, disk: Disk) -> None:
    """writes of every length change their blocks and no others"""
    for offset in _region_offsets(disk):
        expected = _fill(disk, offset)
        for length in reversed(_boundary_lengths(disk)):
            at = random.randrange(0, len(expected) - length + 1, disk.block_size)
            expected[at : at + length] = data = random.randbytes(length)
            page_offset, flags = random.choice((0, 4)), random.choice((0, os.RWF_DSYNC))
            disk.write(offset + at, data, page_offset, flags)
        _compare(disk.read(offset, len(expected)), bytes(expected), offset)


def _erase_middle(disk: Disk, request: int) -> bytes:
    """Erase all but a region's first and last block. Check those two, and return the rest."""
    data, block = bytes(_fill(disk)), disk.block_size
    disk.erase(request, block, len(data) - 2 * block)
    found = disk.read(0, len(data))
    _compare(found[:block], data[:block], 0)
    _compare(found[-block:], data[-block:], len(data) - block)
    return found[block:-block]


def _zeroes(_: Drive, disk: Disk) -> None:
    """zeroing clears its blocks and no others"""
    middle = _erase_middle(disk, BLKZEROOUT)
    _compare(middle, bytes(len(middle)), disk.block_size)


def _discard(_: Drive, disk: Disk) -> None:
    """discarding spares the neighbours"""
    if not disk.queue_limit("discard_max_bytes"):
        raise UnsupportedError("the drive has no discard")
    _erase_middle(disk, BLKDISCARD)


def _reset(drive: Drive, disk: Disk) -> None:
    """flushed data is there after a reset"""
    data = bytes(_fill(disk))
    os.fsync(disk.descriptor)
    (drive.controller / "reset_controller").write_text("1")
    _compare(disk.read(0, len(data)), data, 0)


Check = Callable[[Drive, Disk], None]

_READ_ONLY: tuple[Check, ...] = (_read_layouts, _all_queues, _idle)
_DESTRUCTIVE: tuple[Check, ...] = (_writes, _zeroes, _discard, _reset)


def _run(check: Check, drive: Drive, disk: Disk, skip: str | None = None) -> Result:
    """Run a check, unless `skip` gives a reason not to, or the driver cannot use the namespace."""
    subject = f"{disk.folder.name}: {check.__doc__}"
    # A disk of size 0 is skipped if the driver gives a reason for that. Otherwise it has failed.
    unusable = read_attribute(disk.folder / "unusable_reason")
    if skip or unusable not in ("none", ""):
        return Result(SKIPPED, subject, skip or unusable)
    try:
        if not disk.size:
            raise CheckFailedError("the disk is gone")
        check(drive, disk)
    except UnsupportedError as reason:
        return Result(SKIPPED, subject, str(reason))
    except (CheckFailedError, OSError) as error:
        return Result(FAILED, subject, str(error))
    return Result(PASSED, subject)


def _compare_errors(drive: Drive, before: dict[str, int]) -> Result:
    """Return a failure if any error count has grown since `before`."""
    subject = "no error was counted"
    try:
        now = admin.error_counts(drive)
    except OSError as error:
        return Result(FAILED, subject, str(error))
    grown = ", ".join(f"{n - before[name]} {name}" for name, n in now.items() if n > before[name])
    return Result(FAILED if grown else PASSED, subject, grown)


def run_all(drive: Drive, disks: list[Disk], *, destroy: bool) -> Iterator[Result]:
    """Run the checks on each disk. Those that write are skipped unless `destroy` is set."""
    skip = None if destroy else f"needs {DESTROY_OPTION}"
    errors_before = admin.error_counts(drive)
    for disk in disks:
        yield from (_run(check, drive, disk) for check in _READ_ONLY)
        yield from (_run(check, drive, disk, skip) for check in _DESTRUCTIVE)
    yield _compare_errors(drive, errors_before)
