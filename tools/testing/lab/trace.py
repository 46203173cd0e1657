# SPDX-License-Identifier: GPL-2.0
"""Parsing QEMU's trace events, which show what the emulated controller saw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch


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


def parse(log: str, patterns: Sequence[str]) -> list[Event]:
    """Return the events in a piece of QEMU's log whose names match."""
    lines = (line.partition(" ") for line in log.splitlines())
    return [Event(name, text) for name, _, text in lines if any(fnmatch(name, p) for p in patterns)]
