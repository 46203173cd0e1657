# SPDX-License-Identifier: GPL-2.0
"""From samples to differences, and whether those are more than chance."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats

from benchmark.preset import Cell
from benchmark.results import Figures, Results


@dataclass(frozen=True)
class Difference:
    """(R - C) / C, and half the width of its confidence interval."""

    mean: float
    margin: float

    @classmethod
    def of(cls, baseline: Sequence[float], other: Sequence[float], level: float) -> "Difference":
        """Compare pairs of samples. Each pair was taken close together, so drift cancels out."""
        gaps = [new - base for base, new in zip(baseline, other, strict=True)]
        error = statistics.stdev(gaps) / math.sqrt(len(gaps))
        margin = float(stats.t.ppf((1 + level) / 2, len(gaps) - 1)) * error
        scale = statistics.fmean(baseline)
        return cls(statistics.fmean(gaps) / scale, margin / scale)

    @property
    def verdict(self) -> str:
        """What it says about a rate."""
        if abs(self.mean) <= self.margin:
            return "tie"
        return "faster" if self.mean > 0 else "slower"


@dataclass(frozen=True)
class Row:
    """One cell in one set-up of one file."""

    series: str
    cell: Cell
    #: Each side's samples, by round.
    sides: tuple[list[Figures], list[Figures]]
    difference: Difference

    def mean(self, side: int, figure: str) -> float:
        """Return the mean of one of the Figures."""
        return statistics.fmean(getattr(sample, figure) for sample in self.sides[side])


def _series(files: Sequence[Results], index: int, setup: str) -> str:
    kernel = f"{index + 1}: {files[index].facts[setup].get('kernel')}" if len(files) > 1 else ""
    return ", ".join(filter(None, (kernel, "" if setup == "default" else setup)))


def rows(files: Sequence[Results], level: float) -> list[Row]:
    """Compare every cell that has at least two whole rounds."""
    found = []
    for index, results in enumerate(files):
        cells: dict[tuple[str, Cell], dict[int, dict[int, Figures]]] = defaultdict(dict)
        for slot, figures in results.samples.items():
            cells[slot.setup, slot.cell].setdefault(slot.round, {})[slot.side] = figures
        for (setup, cell), rounds in cells.items():
            pairs = [pair for pair in rounds.values() if len(pair) == 2]
            if len(pairs) >= 2:
                sides = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
                rates = [[sample.iops for sample in side] for side in sides]
                difference = Difference.of(rates[0], rates[1], level)
                found.append(Row(_series(files, index, setup), cell, sides, difference))

    def order(row: Row) -> tuple[object, ...]:
        return row.cell.pattern, row.cell.engine, row.cell.bytes, row.cell

    return sorted(found, key=order)


def by_chance(cells: int, level: float) -> int:
    """Return the most cells that would differ, at this level, between two equal drivers."""
    return int(stats.binom.ppf(level, cells, 1 - level))
