# SPDX-License-Identifier: GPL-2.0
"""Compares two drivers' observations, and checks the mismatches against an accepted list."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from parity import Observations

#: The value of an observation that only the other driver has.
ABSENT = "<absent>"


@dataclass(frozen=True)
class Mismatch:
    """An observation that differs between rnvme (ours) and the C driver (theirs)."""

    name: str
    ours: str
    theirs: str

    def __str__(self) -> str:
        return f"{self.name}: {self.ours!r}, but in C {self.theirs!r}"


@dataclass(frozen=True)
class AcceptedDifference:
    """A group of accepted mismatches. Each regular expression must match a whole string."""

    reason: str
    #: Patterns for the names of the observations. Each must match at least one mismatch.
    names: Sequence[str]
    #: Patterns for rnvme's value and for the C driver's.
    ours: str = ".*"
    theirs: str = ".*"

    def covers(self, name: str, mismatch: Mismatch) -> bool:
        """Return whether a mismatch matches `name`, which is one of `names`, and both values."""
        pairs = ((name, mismatch.name), (self.ours, mismatch.ours), (self.theirs, mismatch.theirs))
        return all(re.fullmatch(pattern, text, re.DOTALL) for pattern, text in pairs)


def mismatches(ours: Observations, theirs: Observations) -> list[Mismatch]:
    """Return every observation that differs, sorted by name."""
    names = sorted(ours.keys() | theirs.keys())
    pairs = (Mismatch(name, ours.get(name, ABSENT), theirs.get(name, ABSENT)) for name in names)
    return [pair for pair in pairs if pair.ours != pair.theirs]


def unexplained(found: Sequence[Mismatch], accepted: Sequence[AcceptedDifference]) -> list[str]:
    """Return a line for each mismatch that no accepted difference covers."""
    return [
        str(mismatch)
        for mismatch in found
        if not any(each.covers(name, mismatch) for each in accepted for name in each.names)
    ]


def outdated(found: Sequence[Mismatch], accepted: Sequence[AcceptedDifference]) -> list[str]:
    """Return a line for each accepted name pattern that covers no mismatch."""
    return [
        f"no longer differs: {name}"
        for each in accepted
        for name in each.names
        if not any(each.covers(name, mismatch) for mismatch in found)
    ]
