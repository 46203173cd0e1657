# SPDX-License-Identifier: GPL-2.0
"""Holding two drivers' facts against a list of accepted differences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from parity import Facts

ABSENT = "<absent>"


@dataclass(frozen=True)
class Mismatch:
    """A fact on which the drivers disagree."""

    name: str
    ours: str
    theirs: str

    def __str__(self) -> str:
        return f"{self.name}: {self.ours!r}, but in C {self.theirs!r}"


@dataclass(frozen=True)
class Difference:
    """Mismatches that are accepted. The patterns must match in full."""

    reason: str
    names: Sequence[str]
    ours: str = ".*"
    theirs: str = ".*"

    def covers(self, name: str, mismatch: Mismatch) -> bool:
        """Whether one of the patterns in names accepts a mismatch."""
        pairs = ((name, mismatch.name), (self.ours, mismatch.ours), (self.theirs, mismatch.theirs))
        return all(re.fullmatch(pattern, text, re.DOTALL) for pattern, text in pairs)


def mismatches(ours: Facts, theirs: Facts) -> list[Mismatch]:
    """Return every disagreement, sorted."""
    names = sorted(ours.keys() | theirs.keys())
    pairs = (Mismatch(name, ours.get(name, ABSENT), theirs.get(name, ABSENT)) for name in names)
    return [pair for pair in pairs if pair.ours != pair.theirs]


def unexplained(found: Sequence[Mismatch], accepted: Sequence[Difference]) -> list[str]:
    """Return the mismatches that no difference covers."""
    return [
        str(mismatch)
        for mismatch in found
        if not any(each.covers(name, mismatch) for each in accepted for name in each.names)
    ]


def outdated(found: Sequence[Mismatch], accepted: Sequence[Difference]) -> list[str]:
    """Return the patterns that cover nothing."""
    return [
        f"no longer differs: {name}"
        for each in accepted
        for name in each.names
        if not any(each.covers(name, mismatch) for mismatch in found)
    ]
