# SPDX-License-Identifier: GPL-2.0
"""What rnvme's counts are held to: C's in the same run, and the ratios in the manual."""

import re
from collections.abc import Iterator, Mapping

from cost.cases import Case, Column
from cost.profile import Run, ratio
from lab import paths

#: How far a figure may rise above the one that it should equal.
SLIP = 1.02

_MANUAL = paths.CHECKOUT / "Documentation/performance.rst"
_ROW = re.compile(r"^``([\w-]+)`` .*?\*\*(\d\.\d+)\*\*", re.MULTILINE)
# The host decides whether QEMU completes a batch in one piece, and each piece has an interrupt
# and a doorbell. Timer ticks bring locked instructions.
_NOISE = {Column.MMIO: 0.1, Column.INTERRUPTS: 0.1, Column.LOCKED: 0.5}


def recorded() -> dict[str, float]:
    """Return the ratios that the manual has in bold, by case."""
    return {name: float(figure) for name, figure in _ROW.findall(_MANUAL.read_text())}


def _instructions(c: Run, ours: Run, case: Case, record: Mapping[str, float]) -> Iterator[str]:
    found = ratio(c, ours, case, case.judged_by)
    figure = f"{case.judged_by.value}: {found:.4f} times C"
    if found > case.limit:
        yield f"{figure}, and the target is {case.limit:.2f}"
    if case.name not in record:
        yield f"{figure}, and the manual has no ratio"
    elif found > record[case.name] * SLIP:
        yield f"{figure}, and the manual has {record[case.name]}"


def _dear_instructions(c: Run, ours: Run, case: Case) -> Iterator[str]:
    for column in filter(case.repeats, _NOISE):
        allowed, found = (run.profiles[case].per_io(column) for run in (c, ours))
        if column is Column.LOCKED:
            # The reap lock, which C takes only to poll.
            allowed += ours.profiles[case].per_io(Column.INTERRUPTS)
        if found > allowed + _NOISE[column]:
            yield f"{column.value}: {found:.2f}, and the target is {allowed:.2f}"


def _growth(ours: Run, case: Case) -> Iterator[str]:
    costs = {each.name: profile.per_io(Column.DRIVER) for each, profile in ours.profiles.items()}
    if case.scales in costs and costs[case.name] > costs[case.scales] * SLIP:
        yield f"{costs[case.name]:.0f} in the driver, and {costs[case.scales]:.0f} in {case.scales}"


def misses(c: Run, ours: Run, record: Mapping[str, float]) -> list[str]:
    """Return a sentence for each target that rnvme misses."""
    return [
        f"{case.name}, {miss}."
        for case in ours.profiles
        for miss in (
            *_instructions(c, ours, case, record),
            *_dear_instructions(c, ours, case),
            *_growth(ours, case),
        )
    ]
