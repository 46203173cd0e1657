# SPDX-License-Identifier: GPL-2.0
"""The layouts of nvme_ioctl.h, and a passthrough command as plain data."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from common.nvme_ioctl import Request as Request  # noqa: PLC0414

from .memory import ARGUMENT

URING = (Request.URING_IO, Request.URING_IO_VEC, Request.URING_ADMIN, Request.URING_ADMIN_VEC)
ADMIN = (Request.ADMIN_CMD, Request.ADMIN64_CMD, Request.URING_ADMIN, Request.URING_ADMIN_VEC)
VECTORED = (Request.IO64_CMD_VEC, Request.URING_IO_VEC, Request.URING_ADMIN_VEC)
SUBMIT = (Request.SUBMIT_IO, Request.SUBMIT_IO32)

#: The offset and the size of the result field in each ioctl's structure.
RESULT_FIELD: dict[int, tuple[int, int]] = {
    **dict.fromkeys((Request.ADMIN_CMD, Request.IO_CMD), (68, 4)),
    **dict.fromkeys((Request.ADMIN64_CMD, Request.IO64_CMD, Request.IO64_CMD_VEC), (72, 8)),
}

# IORING_SETUP_*
IOPOLL = 1 << 0
SQE128 = 1 << 10
CQE32 = 1 << 11
#: NVMe passthrough needs both big SQEs and big CQEs.
BIG_RING = SQE128 | CQE32

# IOSQE_*
LINK = 1 << 2
HARDLINK = 1 << 3
ASYNC = 1 << 4

#: Buffers and result fields are filled with this byte, so that a write to them shows.
POISON = b"\xa5"

# struct nvme_passthru_cmd up to timeout_ms, struct nvme_user_io, and the first 48 bytes of an SQE.
_PASSTHRU = struct.Struct("<BB2xIIIQQII6II")
_USER_IO = struct.Struct("<BBHH2xQQQIIHH")
_SQE = struct.Struct("<BB2xiI4x12xIQH6x")
_OP_URING_CMD = 46


class Command(NamedTuple):
    """One ioctl or io_uring command. Its addresses are the fixed ones of the `memory` module."""

    #: The ioctl's number, or the SQE's cmd_op.
    request: int
    #: The name of the device node to use. The program that issues the command resolves it.
    node: str
    opcode: int = 0
    nsid: int = 0
    flags: int = 0
    cdw2: int = 0
    cdw3: int = 0
    #: For SUBMIT_IO, the fields of nvme_user_io are taken from where a Read has them in these.
    cdw10: int = 0
    cdw11: int = 0
    cdw12: int = 0
    cdw13: int = 0
    cdw14: int = 0
    cdw15: int = 0
    timeout_ms: int = 0
    #: The address and the length of each segment of the buffer. Only a vectored request uses more
    #: than the first.
    iovecs: Sequence[tuple[int, int]] = ()
    #: These override the fields addr and data_len, which otherwise follow from `iovecs`.
    address: int | None = None
    length: int | None = None
    #: The address and the length of the metadata buffer.
    metadata: tuple[int, int] = (0, 0)
    #: The pointer that is passed to the ioctl. The structure itself is always at ARGUMENT.
    argument: int = ARGUMENT
    #: The setup flags of the io_uring to use, or None for an ioctl.
    ring: int | None = None
    sqe_flags: int = 0
    #: The index of the registered buffer to use, if any. Only buffer 0 exists.
    fixed: int | None = None
    #: Whether the command is issued as root, or else as nobody.
    privileged: bool = True
    #: Whether the node is open for writing.
    writable: bool = True
    #: Whether the command uses the 32-bit system calls.
    compat: bool = False

    def iovec_array(self) -> bytes:
        """Return `iovecs` as an array of struct iovec."""
        size = 4 if self.compat else 8
        words = (word % (1 << 8 * size) for iovec in self.iovecs for word in iovec)
        return b"".join(word.to_bytes(size, "little") for word in words)

    def structure(self, vector: int) -> bytes:
        """Return the request's structure. `vector` is the address of its iovec array."""
        address, length = self.iovecs[0] if self.iovecs else (0, 0)
        if self.request in VECTORED:
            address, length = vector, len(self.iovecs)
        address = address if self.address is None else self.address
        length = length if self.length is None else self.length
        if self.request in SUBMIT:
            return _USER_IO.pack(
                *(self.opcode, self.flags, self.cdw12 >> 16, self.cdw12 & 0xFFFF),
                *(self.metadata[0], address, self.cdw11 << 32 | self.cdw10),
                *(self.cdw13, self.cdw14, self.cdw15 & 0xFFFF, self.cdw15 >> 16),
            )
        fields = _PASSTHRU.pack(
            *(self.opcode, self.flags, self.nsid, self.cdw2, self.cdw3),
            *(self.metadata[0], address, self.metadata[1], length & 0xFFFFFFFF),
            *(self.cdw10, self.cdw11, self.cdw12, self.cdw13, self.cdw14, self.cdw15),
            self.timeout_ms,
        )
        return fields + POISON * 12

    def sqe(self, fd: int, vector: int, user_data: int) -> bytes:
        """Return the command as a 128-byte SQE."""
        head = _SQE.pack(
            *(_OP_URING_CMD, self.sqe_flags, fd, self.request),
            *(self.fixed is not None, user_data, self.fixed or 0),
        )
        return (head + self.structure(vector)).ljust(128, b"\0")
