# SPDX-License-Identifier: GPL-2.0
"""What a model saw."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """One thing that happened. Its kind says which fields have a meaning.

    read, write:  offset, value
    tail, head:   queue, value
    command:      number, queue, priority, dwords, and once it has run pieces, lists, data and
                  in_cmb. A security command gets the name "protocols", "discovery", "response",
                  "start session", "lock", "unlock", "end session" or "refused"
    completion:   queue, id, status, value, and the command's number unless it is a stray
    interrupt:    vector, and the name "msix", "msi" or "pin"
    state:        the name "ready", "idle", "shut down", "master on", "master off",
                  "function reset", "subsystem reset", "paused" or "resumed"
    """

    kind: str
    #: Seconds on the model's clock.
    time: float
    name: str = ""
    offset: int = 0
    value: int = 0
    queue: int = 0
    #: The QPRIO with which the queue was created, whether the arbitration heeds it or not.
    priority: int = 0
    number: int | None = None
    dwords: Sequence[int] = ()
    #: The bus address and the length of each piece of the data, and of each list.
    segments: Sequence[Sequence[int]] = ()
    lists: Sequence[Sequence[int]] = ()
    #: What the host sent, up to 4 KiB, except for a write.
    data: bytes = b""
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
        """The dataset management byte of a read or a write."""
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
        """Return each time that the controller entered a state."""
        return [event for event in self.of("state") if event.name == name]

    def completion(self, command: Event) -> Event | None:
        """Return a command's completion."""
        return next((e for e in self.of("completion") if e.number == command.number), None)
