# SPDX-License-Identifier: GPL-2.0
"""The I/O that goes on during a disturbance: fio with --verify, and a ledger."""

import errno
import json
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from lab import fio
from lab.drivers import Disk
from lab.guest import Guest
from lab.machine import KIB, MIB
from stress.ledger import Ledger

#: Traffic stays below this offset.
END = 8 * MIB

#: An emulator takes several times as long over crc32c, and the queues run empty meanwhile.
VERIFY: fio.Options = {**fio.VERIFY, "verify": "xxhash"}

_FIO_HEADER = 64
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class _Stream:
    """A job of fio, on a part of the disk that is its own."""

    offset: int
    block: int
    blocks: int
    options: fio.Options

    def job(self, disk: Disk) -> fio.Options:
        place = {"filename": disk.path, "offset": self.offset, "size": self.block * self.blocks}
        # fio begins its next pass while a slow write is still in flight. A drive may run two
        # commands on one block at once, which tears the block through no fault of the driver.
        passes = {"verify_backlog": self.blocks, "serialize_overlap": 1}
        return {**place, "bs": self.block, **passes, **self.options}

    def headers(self, image: Path) -> list[bytes]:
        offsets = range(self.offset, self.offset + self.block * self.blocks, self.block)
        with image.open("rb") as file:
            return [os.pread(file.fileno(), _FIO_HEADER, offset) for offset in offsets]


def _small(**options: object) -> _Stream:
    return _Stream(MIB, 4 * KIB, 64, {**VERIFY, **options})


def _large(**options: object) -> _Stream:
    return _Stream(2 * MIB, 260 * KIB, 8, {**VERIFY, "iomem_align": 4, **options})


class Load(Enum):
    """What fio does on each disk."""

    DEEP = (_small(ioengine="io_uring", iodepth=16), _large(ioengine="libaio", iodepth=4))
    #: An asynchronous job takes the short reads of a removed disk for corruption, so the one
    #: that keeps the queue full does not verify.
    REMOVABLE = (
        _small(ioengine="psync"),
        _large(ioengine="psync"),
        _Stream(6 * MIB, 16 * KIB, 64, {"ioengine": "libaio", "iodepth": 16, "refill_buffers": 1}),
    )
    #: For many disks at once.
    LIGHT = (_small(ioengine="libaio", iodepth=4),)


class Traffic:
    """Starts at once on disks, which are given by the files behind them."""

    def __init__(self, guest: Guest, disks: Mapping[Path, Disk], load: Load) -> None:
        self.load = load
        self._guest = guest
        self._images = list(disks)
        self._streams: tuple[_Stream, ...] = load.value
        jobs = {
            f"{disk.name}-{stream.block}": stream.job(disk)
            for disk in disks.values()
            for stream in self._streams
        }
        # It is nice so that the disturbances get the CPU.
        endless = {"time_based": True, "runtime": "7d", "randrepeat": 0, "allow_file_create": 0}
        self._fio = fio.start(guest, jobs, rw="randwrite", nice=19, **endless)
        self._ledger = Ledger(guest, disks)

    def _marks(self) -> list[object]:
        headers = [stream.headers(image) for image in self._images for stream in self._streams]
        return [*headers, *map(self._ledger.newest, self._images)]

    def wait_for_progress(self) -> None:
        """Wait until every job has written to the media again."""
        before, patience = self._marks(), time.monotonic() + _PATIENCE_SECONDS

        def moved() -> bool:
            return all(old != new for old, new in zip(before, self._marks(), strict=True))

        self._guest.vm.wait_until(lambda: moved() or time.monotonic() > patience, "traffic")
        # A job that has failed makes no progress, and its error says more than a missed deadline.
        if not moved():
            self.stop()
            raise AssertionError("the traffic stood still, without an error")

    def _wait_for_fio(self) -> tuple[list[dict[str, Any]], str]:
        result = self._fio.wait(check=False)
        notes, brace, rest = result.stdout.partition("{")
        messages = f"fio: status {result.status}:\n{notes}{result.stderr[:4000]}"
        assert brace, messages
        jobs: list[dict[str, Any]] = json.JSONDecoder().raw_decode(brace + rest)[0]["jobs"]
        assert "verify" not in result.stderr, messages
        assert all(job["error"] != errno.EILSEQ for job in jobs), messages
        return jobs, messages

    def stop(self) -> None:
        """End the traffic, which must have met no error."""
        with suppress(ProcessLookupError):
            self._fio.signal(signal.SIGTERM)
        jobs, messages = self._wait_for_fio()
        assert not any(job["error"] for job in jobs), messages
        errors = self._ledger.stop()
        assert not any(errors), f"the ledger met errors: {errors}"

    def collect(self) -> None:
        """End traffic whose disk has gone. Errors are due, and wrong data is not."""
        # It ends by itself, and a signal on its way out can hang it.
        jobs, messages = self._wait_for_fio()
        assert all(job["error"] for job in jobs), messages
        assert all(self._ledger.stop()), "the ledger went on without its disk"

    def audit_orphaned(self) -> None:
        """Check what traffic has left that went down with its kernel."""
        self._ledger.audit_orphaned()
