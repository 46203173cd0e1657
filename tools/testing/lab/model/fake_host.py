# SPDX-License-Identifier: GPL-2.0
"""A minimal NVMe host that talks vfio-user to a model, without QEMU or a guest.

Tests use it to break the model's rules on purpose. Its memory is one shared file, mapped at bus
address 0, so an offset into `FakeHost.memory` is also a DMA address.
"""

import itertools
import json
import mmap
import os
import socket
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.model.drive import Drive
from lab.model.process import Model, socket_path
from lab.model.spec import Admin, Feature, Register

PAGE = 4096
MEMORY = 16 << 20
#: CC with entry sizes of 64 and 16 bytes, and with EN clear.
CC = 6 << 16 | 4 << 20
#: The default size of a queue.
SLOTS = 16

# vfio-user commands.
_VERSION, _DMA_MAP, _DMA_UNMAP, _REGION_READ, _REGION_WRITE = 1, 2, 3, 9, 10
_CONFIG_REGION = 7
_HEADER = struct.Struct("<HHIII")
_SECONDS = 30


@dataclass
class QueuePair:
    """The addresses of a submission queue and its completion queue, and the host's positions."""

    sq: int
    cq: int
    slots: int = SLOTS
    tail: int = 0
    #: The number of completions that the host has consumed. It gives the head and the phase.
    consumed: int = 0


class FakeHost:
    """Starts a model and maps memory for it. With default arguments, no method breaks a rule."""

    def __init__(self, drive: Drive, folder: Path, running: Mapping[str, Model] = {}) -> None:
        self.model = Model(drive, folder, running)
        self.pairs: dict[int, QueuePair] = {}
        self._ids = itertools.count()
        self._free = PAGE
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(socket_path(folder, drive.serial)))
        self._request(_VERSION, bytes(4) + json.dumps({"capabilities": {}}).encode() + b"\0")
        with os.fdopen(os.memfd_create("memory"), "r+b") as file:
            file.truncate(MEMORY)
            self.memory = mmap.mmap(file.fileno(), MEMORY)
            self._request(_DMA_MAP, struct.pack("<IIQQQ", 32, 3, 0, 0, MEMORY), [file.fileno()])
        self.set_bus_master(on=True)

    def close(self) -> None:
        """Disconnect, and end the model's process."""
        self._socket.close()
        self.model.close()

    def _request(self, command: int, body: bytes, fds: Sequence[int] = ()) -> bytes:
        header = _HEADER.pack(0, command, _HEADER.size + len(body), 0, 0)
        socket.send_fds(self._socket, [header + body], fds)
        size = _HEADER.unpack(self._socket.recv(_HEADER.size, socket.MSG_WAITALL))[2] - _HEADER.size
        return self._socket.recv(size, socket.MSG_WAITALL) if size else b""

    def read(self, offset: int, size: int = 4) -> int:
        """Read a register."""
        reply = self._request(_REGION_READ, struct.pack("<QII", offset, 0, size))
        return int.from_bytes(reply[16:], "little")

    def write(self, offset: int, value: int, size: int = 4, region: int = 0) -> None:
        """Write a register, or an offset in another VFIO region."""
        access = struct.pack("<QII", offset, region, size)
        self._request(_REGION_WRITE, access + value.to_bytes(size, "little"))

    def set_bus_master(self, *, on: bool) -> None:
        """Set or clear Bus Master Enable in the PCI Command register."""
        self.write(4, 6 if on else 2, 2, _CONFIG_REGION)

    def unmap(self, address: int) -> None:
        """Remove the DMA mapping of one page."""
        self._request(_DMA_UNMAP, struct.pack("<IIQQ", 24, 0, address, PAGE))

    def allocate(self, data: bytes = b"", pages: int = 1) -> int:
        """Allocate pages, copy the data to their start, and return their address."""
        address, self._free = self._free, self._free + pages * PAGE
        self.memory[address : address + len(data)] = data
        return address

    def wait(self, condition: Callable[[], object]) -> None:
        """Poll a condition, with a sleep between tries, until it holds."""
        deadline = time.monotonic() + _SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(self.model.violations())
            time.sleep(0.002)

    def prepare(self, cc: int = CC) -> None:
        """Set up the admin queue and CC, and read CAP: all that must precede setting CC.EN."""
        pair = self.pairs[0] = QueuePair(self.allocate(), self.allocate())
        self.write(Register.AQA, (SLOTS - 1) * 0x10001)
        for register, address in ((Register.ASQ, pair.sq), (Register.ACQ, pair.cq)):
            self.write(register, address)
            self.write(register + 4, 0)
        self.write(Register.CC, cc)
        self.read(Register.CAP)
        self.read(Register.CAP + 4)

    def enable(self, cc: int = CC) -> None:
        """Enable the controller, and wait for CSTS.RDY."""
        self.prepare(cc)
        self.write(Register.CC, cc | 1)
        self.wait(lambda: self.read(Register.CSTS) & 1)

    def disable(self) -> None:
        """Clear CC.EN, and wait until CSTS.RDY is clear."""
        self.write(Register.CC, CC)
        self.wait(lambda: not self.read(Register.CSTS) & 1)

    def doorbell(self, queue: int, *, head: bool = False) -> int:
        """Return a doorbell's offset."""
        return Register.DOORBELLS + (2 * queue + head) * (4 << self.model.drive.cap.dstrd)

    def entry(self, opcode: int, **fields: int) -> bytes:
        """Build a command from the fields flags, cid, nsid, dw2, mptr, prp1, prp2 and dw10-15."""
        fields = {"cid": next(self._ids)} | fields
        names = ("flags", "cid", "nsid", "dw2", "mptr", "prp1", "prp2")
        values = [fields.pop(name, 0) for name in (*names, *(f"dw{n}" for n in range(10, 16)))]
        assert not fields, fields
        return struct.pack("<BBHIQQQQ6I", opcode, *values)

    def submit(self, queue: int, opcode: int, **fields: int) -> None:
        """Submit a command. The model has fetched it when this returns."""
        pair = self.pairs[queue]
        slot = pair.sq + 64 * pair.tail
        self.memory[slot : slot + 64] = self.entry(opcode, **fields)
        pair.tail = (pair.tail + 1) % pair.slots
        self.write(self.doorbell(queue), pair.tail)

    def reap(self, queue: int) -> tuple[int, int] | None:
        """Consume a completion and return its status and dword 0, or None if there is none."""
        pair = self.pairs[queue]
        lap, head = divmod(pair.consumed, pair.slots)
        result, _, _, _, status = struct.unpack_from("<IIIHH", self.memory, pair.cq + 16 * head)
        if status & 1 == lap % 2:
            return None
        pair.consumed += 1
        self.write(self.doorbell(queue, head=True), pair.consumed % pair.slots)
        return status >> 1, result

    def run(self, queue: int, opcode: int, **fields: int) -> tuple[int, int] | None:
        """Submit a command, and return what `reap` then returns."""
        self.submit(queue, opcode, **fields)
        return self.reap(queue)

    def set_feature(self, feature: int, value: int, **fields: int) -> tuple[int, int] | None:
        """Run Set Features."""
        return self.run(0, Admin.SET_FEATURES, dw10=feature, dw11=value, **fields)

    def create_pair(self, queue: int = 1, slots: int = SLOTS, sq: int | None = None) -> None:
        """Create a polled I/O queue pair. `sq` is the submission queue's address, if given."""
        pair = self.pairs[queue] = QueuePair(sq or self.allocate(), self.allocate(), slots)
        size = (slots - 1) << 16 | queue
        self.run(0, Admin.CREATE_CQ, prp1=pair.cq, dw10=size, dw11=1)
        self.run(0, Admin.CREATE_SQ, prp1=pair.sq, dw10=size, dw11=queue << 16 | 1)

    def add_submission_queue(self, queue: int, cq: int, priority: int = 0) -> None:
        """Create another submission queue for a pair's completion queue."""
        pair = self.pairs[queue] = QueuePair(self.allocate(), self.pairs[cq].cq)
        size = (pair.slots - 1) << 16 | queue
        self.run(0, Admin.CREATE_SQ, prp1=pair.sq, dw10=size, dw11=cq << 16 | priority << 1 | 1)

    def bring_up(self, cc: int = CC) -> None:
        """Enable the controller, agree on four I/O queues, and create the first."""
        self.enable(cc)
        self.set_feature(Feature.NUMBER_OF_QUEUES, 0x30003)
        self.create_pair()
