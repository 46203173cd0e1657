# SPDX-License-Identifier: GPL-2.0
"""Records what one driver shows of a drive, to compare with what the other shows."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from check_drive import admin
from check_drive.checks import FAILED, PASSED, Result
from check_drive.disk import Disk
from common.drive import Drive, read_attribute

_CONTROLLER = ("model", "serial", "firmware_rev", "subsysnqn", "cntlid")
_DISK = (
    *("size", "ro", "wwid", "metadata_bytes", "queue/logical_block_size"),
    *("queue/physical_block_size", "queue/write_cache", "queue/zoned"),
)
# The rest of Identify Controller is vendor specific, and need not be constant.
_STANDARD_BYTES = 3072
# NUSE in Identify Namespace, which a drive may update at any time.
_NUSE = slice(16, 24)
_SAMPLES, _SAMPLE_BYTES = 256, 1 << 20
_DIFFERENCES_SHOWN = 5


def _sample_offsets(disk: Disk) -> list[int]:
    """Return evenly spread offsets, which include the disk's first and last blocks."""
    last = max(disk.size - _SAMPLE_BYTES, 0) // disk.block_size
    count = min(_SAMPLES, disk.size // _SAMPLE_BYTES + 2)
    return sorted({last * n // (count - 1) * disk.block_size for n in range(count)})


def _digests(disk: Disk) -> Iterator[tuple[int, bytes]]:
    for offset in _sample_offsets(disk) if disk.size else ():
        yield offset, hashlib.sha256(disk.read(offset, min(_SAMPLE_BYTES, disk.size))).digest()


def _compare(subject: str, before: dict[str, object], now: dict[str, object]) -> Result:
    # Only the names are shown, since the values identify the drive or come from its data.
    names = [name for name in before | now if before.get(name) != now.get(name)]
    more = f", and {len(names) - _DIFFERENCES_SHOWN} more" * (len(names) > _DIFFERENCES_SHOWN)
    shown = ", ".join(names[:_DIFFERENCES_SHOWN]) + more
    return Result(FAILED, subject, f"these differ: {shown}") if names else Result(PASSED, subject)


@dataclass(frozen=True)
class Survey:
    """A drive's identity and samples of its data, by names that do not depend on the driver."""

    device: dict[str, object]
    data: dict[str, object]

    @classmethod
    def take(cls, drive: Drive, disks: Sequence[Disk]) -> "Survey":
        """Survey a drive. This only reads."""
        device: dict[str, object] = {
            it: read_attribute(drive.controller / it) for it in _CONTROLLER
        }
        device["Identify Controller"] = admin.identify_controller(drive)[:_STANDARD_BYTES]
        data: dict[str, object] = {}
        for disk in disks:
            nsid = int(read_attribute(disk.folder / "nsid") or 0)
            identity = bytearray(admin.identify_namespace(drive, nsid))
            del identity[_NUSE]
            device[f"Identify Namespace {nsid}"] = identity
            for name in _DISK:
                device[f"{name} of namespace {nsid}"] = read_attribute(disk.folder / name)
            for offset, digest in _digests(disk):
                data[f"namespace {nsid} from byte {offset}"] = digest
        return cls(device, data)

    def compare(self, later: "Survey", who: str) -> Iterator[Result]:
        """Yield whether a later survey, which `who` has taken, agrees with this one."""
        yield _compare(f"{who} sees the same device", self.device, later.device)
        subject = f"{who} reads the same data, in {len(self.data)} samples"
        yield _compare(subject, self.data, later.data)
