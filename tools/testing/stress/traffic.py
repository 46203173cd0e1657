# SPDX-License-Identifier: GPL-2.0
"""The background I/O of the stress tests: fio with --verify, and a sequence writer."""

import errno
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from common.fio import parse_output
from lab import fio, progress
from lab.drivers import Disk
from lab.guest import Guest
from lab.machine import KIB, MIB
from stress.direct_writer import DirectWriter
from stress.sequence_writer import SequenceWriter

#: The background I/O stays below this byte offset of each disk.
END = 8 * MIB

#: Under emulation, crc32c takes several times as long as xxhash, and the queues would run empty.
VERIFY: fio.Options = {**fio.VERIFY, "verify": "xxhash"}

# This many bytes at the start of a block are enough to see that fio has written it again.
_HEADER_BYTES = 64
# I/O that makes no progress for this long has stalled.
_STALL_SECONDS = 120


@dataclass(frozen=True)
class _Region:
    """A range of a disk, and the options of the one fio job that writes to it."""

    offset: int
    block_size: int
    blocks: int
    options: fio.Options

    @property
    def size(self) -> int:
        return self.block_size * self.blocks

    def job(self, disk: Disk) -> fio.Options:
        return {
            "filename": disk.path,
            "offset": self.offset,
            "size": self.size,
            "bs": self.block_size,
            "verify_backlog": self.blocks,
            # fio begins its next pass while a slow write is still in flight. A drive may run two
            # commands on one block at once, which would corrupt the block under any driver.
            "serialize_overlap": 1,
            **self.options,
        }

    def headers(self, image: Path) -> list[bytes]:
        """Return the start of each block, from the disk's image file."""
        offsets = range(self.offset, self.offset + self.size, self.block_size)
        with image.open("rb") as file:
            return [os.pread(file.fileno(), _HEADER_BYTES, offset) for offset in offsets]


def _small(**options: object) -> _Region:
    return _Region(MIB, 4 * KIB, 64, {**VERIFY, **options})


def _large(**options: object) -> _Region:
    return _Region(2 * MIB, 260 * KIB, 8, {**VERIFY, "iomem_align": 4, **options})


class Load(Enum):
    """The set of fio jobs that runs on each disk."""

    #: Small and large writes with many in flight. This is the usual load.
    DEEP = (_small(ioengine="io_uring", iodepth=16), _large(ioengine="libaio", iodepth=4))
    #: For a disk that will be removed. An asynchronous job would report the short reads of a
    #: removed disk as corruption, so the job that keeps the queue full does not verify.
    REMOVABLE = (
        _small(ioengine="psync"),
        _large(ioengine="psync"),
        _Region(6 * MIB, 16 * KIB, 64, {"ioengine": "libaio", "iodepth": 16, "refill_buffers": 1}),
    )
    #: For a machine with many disks.
    LIGHT = (_small(ioengine="libaio", iodepth=4),)


class Traffic:
    """Background I/O that is running in a guest."""

    def __init__(
        self, guest: Guest, disks: Mapping[Path, Disk], load: Load, *, is_direct: bool
    ) -> None:
        """Start I/O on the disks, which are keyed by their image files on the host.

        If it `is_direct`, each disk also gets passthrough commands that have no request.
        """
        self.load = load
        self._guest = guest
        self._images = list(disks)
        self._regions: tuple[_Region, ...] = load.value
        jobs = {
            f"{disk.name}-{region.block_size}": region.job(disk)
            for disk in disks.values()
            for region in self._regions
        }
        endless = {"time_based": True, "runtime": "7d", "randrepeat": 0, "allow_file_create": 0}
        # fio has the lowest priority, so that it does not starve the test's own commands.
        self._fio = fio.start(guest, jobs, rw="randwrite", nice=19, **endless)
        self._writer = SequenceWriter(guest, disks)
        self._direct = [DirectWriter(guest, *each) for each in disks.items() if is_direct]

    def _media_state(self) -> list[object]:
        """Return a value for each job and writer, which changes whenever that one writes."""
        headers = [region.headers(image) for image in self._images for region in self._regions]
        sequences = [value for writer in self._direct for value in writer.sequences()]
        return [*headers, *sequences, *map(self._writer.newest, self._images)]

    def wait_for_progress(self) -> None:
        """Wait until every job has written to the media again."""
        before, deadline = self._media_state(), time.monotonic() + _STALL_SECONDS

        def progressed() -> bool:
            return all(old != new for old, new in zip(before, self._media_state(), strict=True))

        self._guest.vm.wait_until(lambda: progressed() or time.monotonic() > deadline, "traffic")
        if not progressed():
            # A job may have failed. stop() then raises its error, which says more than this one.
            self.stop()
            raise AssertionError("the I/O has stalled, without an error")

    def _wait_for_fio(self) -> tuple[list[int], str]:
        """Wait for fio, and assert no corruption. Return each job's errno, and fio's messages."""
        result = self._fio.wait(check=False)
        notes, jobs = parse_output(result.stdout)
        messages = f"fio: status {result.status}:\n{notes}{result.stderr[:4000]}"
        errors = [job["error"] for job in jobs]
        assert jobs, messages
        assert "verify" not in result.stderr, messages
        assert errno.EILSEQ not in errors, messages
        return errors, messages

    def _stop_direct_writers(self) -> None:
        for writer in self._direct:
            progress.say(f"{writer.stop()} passthrough commands failed and were repeated")

    def stop(self) -> None:
        """Stop the I/O, and assert that it had no error."""
        self._stop_direct_writers()
        with suppress(ProcessLookupError):
            self._fio.signal(signal.SIGTERM)
        errors, messages = self._wait_for_fio()
        assert not any(errors), messages
        errors = self._writer.stop()
        assert not any(errors), f"the sequence writer had errors: {errors}"

    def verify_after_removal(self) -> None:
        """Assert that every job has failed with its disk, and that none saw wrong data."""
        self._stop_direct_writers()
        # fio exits by itself, and can hang if it gets a signal while it does so.
        errors, messages = self._wait_for_fio()
        assert all(errors), messages
        assert all(self._writer.stop()), "the sequence writer kept running without its disk"

    def verify_after_reboot(self) -> None:
        """Verify what the I/O wrote before its kernel was replaced."""
        self._writer.verify_after_reboot()
