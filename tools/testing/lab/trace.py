# SPDX-License-Identifier: GPL-2.0
"""QEMU's trace events: what the controller saw, as a witness to what the driver did."""

import re
from dataclasses import dataclass

_EVENT = re.compile(r"(?:\S+:)?(?:\S+Z )?(\w+) ?(.*)")


@dataclass(frozen=True)
class Event:
    """One event. QEMU's hw/nvme/trace-events lists the fields of each."""

    name: str
    text: str

    def __getitem__(self, field: str) -> int:
        """Return the number that follows a field's name."""
        match = re.search(rf"\b{re.escape(field)}[ =:]+(0x[0-9a-f]+|\d+)", self.text)
        if not match:
            raise KeyError(f"no {field} in '{self.name} {self.text}'")
        return int(match[1], 0)


def parse(log: str) -> list[Event]:
    """Return the events in a piece of QEMU's log."""
    return [Event(match[1], match[2]) for match in map(_EVENT.match, log.splitlines()) if match]
