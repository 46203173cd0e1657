# SPDX-License-Identifier: GPL-2.0
"""Reading commands out of a guest's submission queues.

QEMU ignores fields such as FUA, so its trace cannot show them. This needs a
machine without an IOMMU, and one controller, with dbcs=off.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lab.guest import Guest
from lab.trace import Event

CREATE_SQ = "pci_nvme_create_sq"
DOORBELL = "pci_nvme_mmio_doorbell_sq"
IO_COMMAND = "pci_nvme_io_cmd"

_ENTRY = struct.Struct("<BBxxI32x6I")


@dataclass(frozen=True)
class Command:
    """A submission queue entry without its id and addresses, which differ from run to run."""

    opcode: int
    flags: int
    nsid: int
    cdw10: int
    cdw11: int
    cdw12: int
    cdw13: int
    cdw14: int
    cdw15: int

    @property
    def blocks(self) -> range:
        """The logical blocks that it reads or writes."""
        first = self.cdw11 << 32 | self.cdw10
        return range(first, first + (self.cdw12 & 0xFFFF) + 1)

    @property
    def fua(self) -> bool:
        """Force Unit Access."""
        return bool(self.cdw12 >> 30 & 1)

    @property
    def limited_retry(self) -> bool:
        """Limited Retry: the controller should limit its error recovery."""
        return bool(self.cdw12 >> 31)

    @property
    def speculative(self) -> bool:
        """Whether the Access Frequency hint is "speculative read"."""
        return self.cdw13 & 0xF == 7


class Rings:
    """The I/O submission queues whose creation was traced."""

    def __init__(self, guest: Guest, creations: list[Event]) -> None:
        self._guest = guest
        #: The guest-physical address and the number of entries of each queue, by SQID.
        self._queues = {event["sqid"]: (event["addr"], event["qsize"] + 1) for event in creations}

    def _newest(self, sqid: int, tail: int, count: int) -> list[Command]:
        """Return the `count` entries before a queue's tail."""
        address, entries = self._queues[sqid]
        if count > entries:
            raise ValueError(f"queue {sqid} no longer holds all of its {count} commands")
        dump = self._guest.folder / "ring"
        self._guest.vm.qmp("pmemsave", val=address, size=entries * _ENTRY.size, filename=str(dump))
        ring = [Command(*fields) for fields in _ENTRY.iter_unpack(dump.read_bytes())]
        return [ring[slot % entries] for slot in range(tail - count, tail)]

    @contextmanager
    def record(self) -> Iterator[list[Command]]:
        """Record commands, queue by queue. The list is filled when the block ends."""
        commands: list[Command] = []
        with self._guest.vm.trace(DOORBELL, IO_COMMAND) as events:
            yield commands
        tails = {event["sqid"]: event["new_tail"] for event in events if event.name == DOORBELL}
        fetched = Counter(event["sqid"] for event in events if event.name == IO_COMMAND)
        for sqid, count in sorted(fetched.items()):
            commands += self._newest(sqid, tails[sqid], count)
