# SPDX-License-Identifier: GPL-2.0
"""The events that a model records, and queries on them."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """One recorded event. Its kind says which of the other fields are set.

    read, write:  A register access, with offset and value.
    tail, head:   A doorbell write, with queue and value.
    command:      A fetched command, with number, queue, priority and dwords. Executing it adds
                  segments, lists, data and in_cmb. A security command also gets the name
                  "protocols", "discovery", "response", "start session", "lock", "unlock",
                  "end session" or "refused".
    completion:   A posted entry, with queue, id, status, value (dword 0) and number.
    interrupt:    A raised interrupt, with vector and the name "msix", "msi" or "pin".
    state:        A change of state, with the name "ready", "idle" (CSTS.RDY has cleared),
                  "shut down", "master on" or "master off" (bus mastering), "function reset",
                  "subsystem reset", "paused" or "resumed" (firmware activation).
    """

    kind: str
    #: Seconds since the model's process started.
    time: float
    name: str = ""
    offset: int = 0
    value: int = 0
    queue: int = 0
    #: The QPRIO of the command's queue, even if the arbitration mechanism ignores it.
    priority: int = 0
    #: The command's position in the order of fetching. A spurious or repeated completion has none.
    number: int | None = None
    dwords: Sequence[int] = ()
    #: The bus address and the length of each contiguous part of the data.
    segments: Sequence[Sequence[int]] = ()
    #: The same for each PRP list or SGL segment.
    lists: Sequence[Sequence[int]] = ()
    #: The data that the host sent, if it is at most 4 KiB and the command is not a Write.
    data: bytes = b""
    #: Whether Create SQ placed its queue in the controller memory buffer.
    in_cmb: bool = False
    id: int = 0
    status: int = 0
    vector: int = 0

    @property
    def opcode(self) -> int:
        """A command's opcode."""
        return self.dwords[0] & 0xFF

    @property
    def uses_sgl(self) -> bool:
        """Whether a command's data pointer is an SGL."""
        return bool(self.dwords[0] & 0xC000)

    @property
    def nsid(self) -> int:
        """A command's namespace."""
        return self.dwords[1]

    @property
    def selector(self) -> int:
        """An admin command's CNS, feature, log page or queue."""
        return self.dwords[10] & 0xFF

    @property
    def lba(self) -> int:
        """An I/O command's first block."""
        return self.dwords[10] | self.dwords[11] << 32

    @property
    def blocks(self) -> int:
        """An I/O command's number of blocks."""
        return (self.dwords[12] & 0xFFFF) + 1

    @property
    def dsm(self) -> int:
        """The Dataset Management byte of a Read or a Write, which holds its access hints."""
        return self.dwords[13] & 0xFF


class Record(list[Event]):
    """Events, oldest first. Commands are in the order in which they were fetched."""

    def of(self, *kinds: str) -> list[Event]:
        """Return the events of some kinds."""
        return [event for event in self if event.kind in kinds]

    def admin(self, opcode: int | None = None, selector: int | None = None) -> list[Event]:
        """Return admin commands."""
        return [
            event
            for event in self.of("command")
            if not event.queue and opcode in (None, event.opcode)
            if selector in (None, event.selector)
        ]

    def io(self, opcode: int | None = None, *, lba: int | None = None) -> list[Event]:
        """Return I/O commands."""
        return [
            event
            for event in self.of("command")
            if event.queue and opcode in (None, event.opcode) and lba in (None, event.lba)
        ]

    def writes(self, offset: int) -> list[Event]:
        """Return the writes to a register."""
        return [event for event in self.of("write") if event.offset == offset]

    def states(self, name: str) -> list[Event]:
        """Return the events in which the controller entered a state."""
        return [event for event in self.of("state") if event.name == name]

    def completion(self, command: Event) -> Event | None:
        """Return a command's completion."""
        return next((e for e in self.of("completion") if e.number == command.number), None)
