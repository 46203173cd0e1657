# SPDX-License-Identifier: GPL-2.0
"""Reads a drive's Identify data and error counts, with admin passthrough commands."""

import ctypes
import errno
import fcntl
import struct
from pathlib import Path

from common.drive import Drive, read_attribute
from common.nvme_ioctl import Request

# struct nvme_passthru_cmd, with the fields opcode, nsid, addr, data_len and cdw10.
_PASSTHRU_CMD = struct.Struct("=B3xI16xQ4xII28x")

_GET_LOG_PAGE, _IDENTIFY = 0x02, 0x06
_CNS_NAMESPACE, _CNS_CONTROLLER, _IDENTIFY_BYTES = 0x00, 0x01, 4096
_SMART_LOG, _SMART_LOG_BYTES = 0x02, 512
_NSID_ALL = 0xFFFFFFFF


def _read(drive: Drive, opcode: int, nsid: int, cdw10: int, length: int) -> bytes:
    data = ctypes.create_string_buffer(length)
    command = _PASSTHRU_CMD.pack(opcode, nsid, ctypes.addressof(data), length, cdw10)
    with Path("/dev", drive.controller.name).open("rb", buffering=0) as node:
        # fcntl.ioctl() returns the ioctl's result, the NVMe status, only for a mutable argument.
        status = int(fcntl.ioctl(node, Request.ADMIN_CMD, bytearray(command)))
    if status:
        raise OSError(errno.EIO, f"admin command {opcode:#x} has status {status:#x}")
    return data.raw


def identify_controller(drive: Drive) -> bytes:
    """Return the Identify Controller data structure."""
    return _read(drive, _IDENTIFY, 0, _CNS_CONTROLLER, _IDENTIFY_BYTES)


def identify_namespace(drive: Drive, nsid: int) -> bytes:
    """Return the Identify Namespace data structure."""
    return _read(drive, _IDENTIFY, nsid, _CNS_NAMESPACE, _IDENTIFY_BYTES)


def error_counts(drive: Drive) -> dict[str, int]:
    """Return the error counts in the drive's SMART / Health log and in the driver's sysfs files."""
    # The upper half of dword 10 is the number of dwords, minus one.
    cdw10 = (_SMART_LOG_BYTES // 4 - 1) << 16 | _SMART_LOG
    log = _read(drive, _GET_LOG_PAGE, _NSID_ALL, cdw10, _SMART_LOG_BYTES)
    counters = (folder / "diag/command_error_count" for folder in (drive.controller, *drive.disks))
    return {
        "critical warnings": log[0].bit_count(),
        "media errors": int.from_bytes(log[160:176], "little"),
        "entries in the error log": int.from_bytes(log[176:192], "little"),
        "failed commands": sum(int(read_attribute(file) or 0) for file in counters),
    }
