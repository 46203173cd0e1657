# SPDX-License-Identifier: GPL-2.0
"""Checks rnvme's counts against the C driver's in the same run, and against the manual."""

import re
from collections.abc import Iterator, Mapping

from cost.cases import Case, Column
from cost.profile import Run, ratio
from lab import paths

#: The factor by which a count may exceed the manual's figure, or that of its smaller case.
TOLERANCE = 1.02

_MANUAL = paths.CHECKOUT / "Documentation/performance.rst"
_ROW = re.compile(r"^``([\w-]+)`` .*?\*\*(\d\.\d+)\*\*", re.MULTILINE)
# By how much these counts per I/O may exceed the C driver's. Depending on the host's timing, QEMU
# completes a batch in several parts, each with its own interrupt and doorbell write. Timer ticks
# add locked instructions.
_NOISE = {Column.MMIO: 0.1, Column.INTERRUPTS: 0.1, Column.LOCKED: 0.5}


def recorded() -> dict[str, float]:
    """Return the ratios that the manual has in bold, by case."""
    return {name: float(figure) for name, figure in _ROW.findall(_MANUAL.read_text())}


def _check_instructions(
    c: Run, ours: Run, case: Case, record: Mapping[str, float]
) -> Iterator[str]:
    found = ratio(c, ours, case, case.target_column)
    figure = f"{case.target_column.value}: {found:.4f} times C"
    if found > case.limit:
        yield f"{figure}, and the target is {case.limit:.2f}"
    if case.name not in record:
        yield f"{figure}, and the manual has no ratio"
    elif found > record[case.name] * TOLERANCE:
        yield f"{figure}, and the manual has {record[case.name]}"


def _check_expensive_operations(c: Run, ours: Run, case: Case) -> Iterator[str]:
    for column in filter(case.is_repeatable, _NOISE):
        allowed, found = (run.profiles[case].per_io(column) for run in (c, ours))
        if column is Column.LOCKED:
            # rnvme locks the completion queue in each interrupt. C does so only when it polls.
            allowed += ours.profiles[case].per_io(Column.INTERRUPTS)
        if found > allowed + _NOISE[column]:
            yield f"{column.value}: {found:.2f}, and the target is {allowed:.2f}"


def _check_scaling(ours: Run, case: Case) -> Iterator[str]:
    costs = {each.name: profile.per_io(Column.DRIVER) for each, profile in ours.profiles.items()}
    smaller = case.smaller_case
    if smaller in costs and costs[case.name] > costs[smaller] * TOLERANCE:
        yield f"{costs[case.name]:.0f} in the driver, and {costs[smaller]:.0f} in {smaller}"


def misses(c: Run, ours: Run, record: Mapping[str, float]) -> list[str]:
    """Return a sentence for each target that rnvme misses."""
    return [
        f"{case.name}, {miss}."
        for case in ours.profiles
        for miss in (
            *_check_instructions(c, ours, case, record),
            *_check_expensive_operations(c, ours, case),
            *_check_scaling(ours, case),
        )
    ]
