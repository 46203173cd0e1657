# SPDX-License-Identifier: GPL-2.0
"""Profiles as text, and the targets that they miss."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cost.cases import Case, Column
from cost.profile import Profile
from cost.symbols import Symbol

_CELL = 7
_NOTES = {"*": "has a target", "~": "varies with how often the task sleeps"}


class Run(NamedTuple):
    """One driver's profiles. Of two runs, the first is the baseline."""

    driver: str
    profiles: Mapping[Case, Profile]


def ratio(runs: Sequence[Run], case: Case, column: Column) -> float:
    """Return the second run's cost as a multiple of the baseline's."""
    baseline, other = (run.profiles[case].per_io(column) for run in runs)
    return other / baseline


def misses(runs: Sequence[Run]) -> list[str]:
    """Return a sentence for each target that the second of two runs misses."""
    return [
        f"{case.title}, {case.judged_by.value}: {found:.4f} times C, "
        f"and the target is {case.limit:.2f}."
        for case in runs[0].profiles
        if (found := ratio(runs, case, case.judged_by)) > case.limit
    ]


def _block(runs: Sequence[Run], column: Column) -> list[str]:
    """Return the lines of one column of figures, with its two lines of heading."""
    compared = len(runs) == 2 and column is not Column.LOCKED
    decimals = 1 if column is Column.LOCKED else 0
    names = [run.driver for run in runs] + ["ratio"] * compared
    width = max(len(column.value), _CELL * len(names))
    lines = [column.value.rjust(width), "".join(name.rjust(_CELL) for name in names).rjust(width)]
    for case in runs[0].profiles:
        about = "" if case.repeats(column) else "~"
        cells = [f"{about}{run.profiles[case].per_io(column):,.{decimals}f}" for run in runs]
        if compared:
            cells.append("-" if about else f"{ratio(runs, case, column):.3f}")
        mark = "*" if compared and column is case.judged_by else ""
        lines.append("".join(cell.rjust(_CELL) for cell in cells).rjust(width) + mark)
    return [line.ljust(width + 1) for line in lines]


def table(runs: Sequence[Run]) -> str:
    """Return a row for each case."""
    titles = ["Instructions per I/O", "", *(case.title for case in runs[0].profiles)]
    width = max(map(len, titles))
    blocks = [[title.ljust(width) for title in titles], *(_block(runs, c) for c in Column)]
    lines = ["  ".join(row).rstrip() for row in zip(*blocks, strict=True)]
    notes = [f"{sign} {note}" for sign, note in _NOTES.items() if sign in "".join(lines)]
    return "\n".join([*lines, *notes])


def _functions(title: str, counts: Counter[Symbol], ios: int, smallest: float) -> Iterator[str]:
    yield f"{counts.total() / ios:9.2f}  {title}"
    hidden = 0
    for function, count in counts.most_common():
        if count / ios < smallest:
            hidden += count
        else:
            module = f" [{function.module}]" if function.module else ""
            yield f"{count / ios:13.2f}  {function.name}{module}"
    if hidden:
        yield f"{hidden / ios:13.2f}  (others)"


def breakdown(driver: str, case: Case, profile: Profile) -> str:
    """Return a profile's functions, the dearest first."""
    # Without a lower bound, timer ticks bring in hundreds of functions.
    return "\n".join(
        [
            f"{case.title}: {driver}",
            *_functions(Column.DRIVER.value, profile.driver, profile.ios, 0.1),
            *_functions("rest of the kernel", profile.rest, profile.ios, 1),
            *_functions(Column.LOCKED.value, profile.locked, profile.ios, 0.02),
        ]
    )
