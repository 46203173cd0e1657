# SPDX-License-Identifier: GPL-2.0
"""Does I/O with a buffer in a PCI function's peer-to-peer memory, and prints each step's result.

Usage: python3 -m passthrough.peer FUNCTION STEPS

FUNCTION is a folder in sysfs, and STEPS is a JSON list with the fields of each `Step`. The buffer
is all of the function's memory that is available, and stays mapped throughout.
"""

import ctypes
import json
import mmap
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from . import device, memory
from .abi import BIG_RING, Command, Request
from .submit import Submitter

BLOCK = 512
#: A piece of a buffer that starts here or later is in host memory.
HOST = 1 << 30

_WRITE, _READ = 1, 2


class Step(NamedTuple):
    """One transfer, or one write to sysfs. Its result is 0, a negative errno or an NVMe status."""

    #: "direct" for O_DIRECT, "ioctl" or "uring" for passthrough, or "sysfs".
    how: str
    path: str
    is_write: bool = False
    #: The offset on the disk, in bytes.
    offset: int = 0
    #: The start in the buffer and the length of each piece of the data, and of the metadata.
    pieces: Sequence[tuple[int, int]] = ()
    metadata: tuple[int, int] | None = None
    nsid: int = 1
    timeout_ms: int = 0
    #: What to write to sysfs.
    text: str = ""


class Runner:
    """Holds the buffer, and carries out steps."""

    def __init__(self, function: str) -> None:
        size = int(device.read(f"{function}/p2pmem/available"))
        self._mapping = mmap.mmap(os.open(f"{function}/p2pmem/allocate", os.O_RDWR), size)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        self._submitter = Submitter()

    def _locate(self, piece: tuple[int, int]) -> tuple[int, int]:
        start, length = piece
        return (self._base + start if start < HOST else memory.ARENA + start - HOST), length

    def _direct(self, fd: int, step: Step) -> int:
        views = [(ctypes.c_char * n).from_address(at) for at, n in map(self._locate, step.pieces)]
        try:
            done = (os.pwritev if step.is_write else os.preadv)(fd, views, step.offset)
        except OSError as error:
            return -(error.errno or 0)
        return sum(map(len, views)) - done

    def _passthrough(self, fd: int, step: Step) -> int:
        is_uring = step.how == "uring"
        command = Command(
            Request.URING_IO_VEC if is_uring else Request.IO64_CMD_VEC,
            step.path,
            opcode=_WRITE if step.is_write else _READ,
            nsid=step.nsid,
            cdw10=step.offset // BLOCK,
            cdw12=sum(length for _, length in step.pieces) // BLOCK - 1,
            timeout_ms=step.timeout_ms,
            iovecs=[self._locate(piece) for piece in step.pieces],
            metadata=self._locate(step.metadata) if step.metadata else (0, 0),
            ring=BIG_RING if is_uring else None,
        )
        return self._submitter.submit(fd, command)[0]

    def run(self, step: Step) -> int:
        """Carry out one step."""
        if step.how == "sysfs":
            device.write(step.path, step.text.encode())
            return 0
        is_direct = step.how == "direct"
        fd = os.open(step.path, os.O_RDWR | (os.O_DIRECT if is_direct else 0))
        try:
            return self._direct(fd, step) if is_direct else self._passthrough(fd, step)
        finally:
            os.close(fd)


def main() -> None:
    """Print the results as a JSON list."""
    memory.set_up()
    runner = Runner(sys.argv[1])
    print(json.dumps([runner.run(Step(*fields)) for fields in json.loads(sys.argv[2])]))


if __name__ == "__main__":
    main()
