# SPDX-License-Identifier: GPL-2.0
"""The checks. Each one's description is its line in the report."""

import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from check_drive.disk import BLKDISCARD, BLKZEROOUT, Disk
from check_drive.drive import Drive, attribute

PASSED, FAILED, SKIPPED = "ok", "FAILED", "skipped"

# Longer than any transfer that the driver makes.
_SPAN = 9 << 20
_PAGE = 4096
# Past the second step of APST with its defaults.
_IDLE_SECONDS = 3


class WrongError(Exception):
    """The drive or the driver has done something wrong."""


class UnsupportedError(Exception):
    """The check does not apply to the disk."""


@dataclass(frozen=True)
class Result:
    """How a check ended."""

    verdict: str
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.subject}" + (f": {self.detail}" if self.detail else "")


def _span(disk: Disk) -> int:
    return min(_SPAN, disk.size)


def _ends(disk: Disk) -> tuple[int, int]:
    return 0, disk.size - _span(disk)


def _expect(found: bytes, expected: bytes, offset: int) -> None:
    """Name the place of a difference, and never the data."""
    if found != expected:
        first = next(n for n, (a, b) in enumerate(zip(found, expected, strict=True)) if a != b)
        raise WrongError(f"byte {offset + first} reads differently")


def _lengths(disk: Disk) -> list[int]:
    """Return lengths around each size at which a transfer is described differently."""
    pages = (1, 2, 3, 32, 33, 64, 65, 512, 513, 1024)
    around = (count * _PAGE + more * disk.block for count in pages for more in (-1, 0, 1))
    return sorted({n for n in around if 0 < n <= _span(disk) and n % disk.block == 0})


def _shapes(_: Drive, disk: Disk) -> None:
    """reads of every length, alignment and layout agree"""
    for offset in _ends(disk):
        whole = disk.read(offset, _span(disk))
        for length in _lengths(disk):
            for lead in (0, 4, 512, _PAGE - 4):
                _expect(disk.read(offset, length, lead=lead), whole[:length], offset)
        length = min(200 * disk.block, len(whole))
        _expect(disk.read(offset, length, piece=disk.block), whole[:length], offset)


def _queues(_: Drive, disk: Disk) -> None:
    """every CPU's queue serves reads at the same time"""
    whole, block = disk.read(0, _span(disk)), disk.block

    def reader(cpu: int) -> None:
        os.sched_setaffinity(0, {cpu})
        # Enough to go round the longest default ring with four readers.
        for _ in range(300):
            offset = random.randrange(0, len(whole), block)
            _expect(disk.read(offset, block), whole[offset : offset + block], offset)

    cpus = 4 * list(os.sched_getaffinity(0))
    with ThreadPoolExecutor(len(cpus)) as pool:
        list(pool.map(reader, cpus))


def _idle(_: Drive, disk: Disk) -> None:
    """it wakes from idleness"""
    before = disk.read(0, disk.block)
    time.sleep(_IDLE_SECONDS)
    _expect(disk.read(0, disk.block), before, 0)


def _fill(disk: Disk, offset: int = 0) -> bytearray:
    data = random.randbytes(_span(disk))
    disk.write(offset, data)
    return bytearray(data)


def _writes(_: Drive, disk: Disk) -> None:
    """writes of every length change their blocks and no others"""
    for offset in _ends(disk):
        expected = _fill(disk, offset)
        for length in reversed(_lengths(disk)):
            at = random.randrange(0, len(expected) - length + 1, disk.block)
            expected[at : at + length] = data = random.randbytes(length)
            disk.write(offset + at, data, random.choice((0, 4)), random.choice((0, os.RWF_DSYNC)))
        _expect(disk.read(offset, len(expected)), bytes(expected), offset)


def _erase_middle(disk: Disk, request: int) -> bytes:
    """Erase all but the ends of a span, check that those stay, and return what the rest reads."""
    data, block = bytes(_fill(disk)), disk.block
    disk.erase(request, block, len(data) - 2 * block)
    found = disk.read(0, len(data))
    _expect(found[:block], data[:block], 0)
    _expect(found[-block:], data[-block:], len(data) - block)
    return found[block:-block]


def _zeroes(_: Drive, disk: Disk) -> None:
    """zeroing clears its blocks and no others"""
    middle = _erase_middle(disk, BLKZEROOUT)
    _expect(middle, bytes(len(middle)), disk.block)


def _discard(_: Drive, disk: Disk) -> None:
    """discarding spares the neighbours"""
    if not disk.limit("discard_max_bytes"):
        raise UnsupportedError("the drive has no discard")
    _erase_middle(disk, BLKDISCARD)


def _reset(drive: Drive, disk: Disk) -> None:
    """flushed data is there after a reset"""
    data = bytes(_fill(disk))
    os.fsync(disk.descriptor)
    (drive.controller / "reset_controller").write_text("1")
    _expect(disk.read(0, len(data)), data, 0)


Check = Callable[[Drive, Disk], None]

READING: tuple[Check, ...] = (_shapes, _queues, _idle)
DESTROYING: tuple[Check, ...] = (_writes, _zeroes, _discard, _reset)


def run(check: Check, drive: Drive, disk: Disk, skip: str | None = None) -> Result:
    """Run a check, unless there is a reason to skip it."""
    subject = f"{disk.folder.name}: {check.__doc__}"
    # A disk that has lost its size since the start is a failure, and has no such reason.
    unusable = attribute(disk.folder / "unusable_reason")
    if skip or unusable not in ("none", ""):
        return Result(SKIPPED, subject, skip or unusable)
    try:
        if not disk.size:
            raise WrongError("the disk is gone")
        check(drive, disk)
    except UnsupportedError as reason:
        return Result(SKIPPED, subject, str(reason))
    except (WrongError, OSError) as error:
        return Result(FAILED, subject, str(error))
    return Result(PASSED, subject)


def compare_errors(drive: Drive, before: dict[str, int]) -> Result:
    """Fail if the drive or the driver has counted an error since the start."""
    subject = "no error was counted"
    try:
        now = drive.error_counts()
    except OSError as error:
        return Result(FAILED, subject, str(error))
    grown = ", ".join(f"{n - before[name]} {name}" for name, n in now.items() if n > before[name])
    return Result(FAILED if grown else PASSED, subject, grown)
