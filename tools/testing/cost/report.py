# SPDX-License-Identifier: GPL-2.0
"""Formats profiles as the table of `make cost`, and as its breakdown by function."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cost.cases import Case, Column
from cost.profile import Profile, Run, ratio
from cost.symbols import Symbol

_CELL_WIDTH = 7
# These columns are shown with decimals, and without a ratio.
_DECIMALS = {Column.LINES: 1, Column.LOCKED: 1, Column.MMIO: 2, Column.INTERRUPTS: 2}
_NOTES = {"*": "has a target", "~": "varies with the host's timing"}


def _column_lines(runs: Sequence[Run], column: Column) -> list[str]:
    """Return one column of the table: two lines of heading, and a line for each case."""
    compared = len(runs) == 2 and column not in _DECIMALS
    decimals = _DECIMALS.get(column, 0)
    names = [run.driver for run in runs] + (["ratio"] if compared else [])
    width = max(len(column.value), _CELL_WIDTH * len(names))
    lines = [
        column.value.rjust(width),
        "".join(name.rjust(_CELL_WIDTH) for name in names).rjust(width),
    ]
    for case in runs[0].profiles:
        about = "" if case.is_repeatable(column) else "~"
        cells = [f"{about}{run.profiles[case].per_io(column):,.{decimals}f}" for run in runs]
        if compared:
            cells.append("-" if about else f"{ratio(runs[0], runs[1], case, column):.3f}")
        mark = "*" if compared and column is case.target_column else ""
        lines.append("".join(cell.rjust(_CELL_WIDTH) for cell in cells).rjust(width) + mark)
    return [line.ljust(width + 1) for line in lines]


def table(runs: Sequence[Run]) -> str:
    """Return a row for each case. Of two runs, the first is the baseline."""
    titles = ["Per I/O", "", *(case.name for case in runs[0].profiles)]
    width = max(map(len, titles))
    blocks = [[title.ljust(width) for title in titles], *(_column_lines(runs, c) for c in Column)]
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
    """Return a profile's counts by function, the largest first."""
    # Small counts are summed as "(others)", since timer ticks bring in hundreds of functions.
    return "\n".join(
        [
            f"{case.name}: {driver}",
            *_functions(Column.DRIVER.value, profile.driver, profile.ios, 0.1),
            *_functions("rest of the kernel", profile.rest, profile.ios, 1),
            *_functions(Column.LOCKED.value, profile.locked, profile.ios, 0.02),
            *_functions(Column.LINES.value, profile.lines, profile.ios, 0.5),
        ]
    )
