# SPDX-License-Identifier: GPL-2.0
"""Computes the difference between the two sides in each cell, with a confidence interval."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats

from benchmark.preset import Cell
from benchmark.results import Measurement, Results


@dataclass(frozen=True)
class Difference:
    """How a mean differs from the baseline's, as a fraction of the baseline's."""

    mean: float
    #: Half the width of the confidence interval.
    margin: float

    @classmethod
    def of(cls, baseline: Sequence[float], other: Sequence[float], level: float) -> "Difference":
        """Compute the paired Student's t interval at a confidence level such as 0.95.

        The two samples of a pair were taken close together, so slow drift cancels out.
        """
        differences = [new - base for base, new in zip(baseline, other, strict=True)]
        standard_error = statistics.stdev(differences) / math.sqrt(len(differences))
        margin = float(stats.t.ppf((1 + level) / 2, len(differences) - 1)) * standard_error
        scale = statistics.fmean(baseline)
        return cls(statistics.fmean(differences) / scale, margin / scale)

    @property
    def verdict(self) -> str:
        """Either "faster" or "slower", or "tie" if the interval contains zero."""
        if abs(self.mean) <= self.margin:
            return "tie"
        return "faster" if self.mean > 0 else "slower"


@dataclass(frozen=True)
class Row:
    """The comparison for one cell in one set-up of one results file."""

    #: Names the file and the set-up. It is empty for the default set-up of a single file.
    series: str
    cell: Cell
    #: Each side's samples, in the same order of rounds.
    sides: tuple[list[Measurement], list[Measurement]]
    difference: Difference

    def mean_iops(self, side: int) -> float:
        """Return the mean IOPS of one side."""
        return statistics.fmean(sample.iops for sample in self.sides[side])


def _series(files: Sequence[Results], index: int, setup: str) -> str:
    kernel = f"{index + 1}: {files[index].machines[setup].get('kernel')}" if len(files) > 1 else ""
    return ", ".join(filter(None, (kernel, "" if setup == "default" else setup)))


def rows(files: Sequence[Results], level: float) -> list[Row]:
    """Compare every cell that has samples from both sides in at least two rounds."""
    found = []
    for index, results in enumerate(files):
        # The samples by set-up and cell, then by round, then by side.
        cells: dict[tuple[str, Cell], dict[int, dict[int, Measurement]]] = defaultdict(dict)
        for key, measured in results.samples.items():
            cells[key.setup, key.cell].setdefault(key.round, {})[key.side] = measured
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


def false_positive_limit(cells: int, level: float) -> int:
    """Return how many of `cells` may differ by chance at this level, if the drivers are equal."""
    return int(stats.binom.ppf(level, cells, 1 - level))
