# SPDX-License-Identifier: GPL-2.0
"""Draws the plots of a report with matplotlib."""

import io
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmark.comparison import Row
from benchmark.results import PERCENTILES, Instructions, Measurement

_MAX_PANELS, _COLUMNS, _MAX_FUNCTIONS = 12, 3, 14
_WIDTH = 10
_SIDE_COLOURS, _SIDE_LINES = ("#767676", "#c8501e"), ("--", "-")
_VERDICT_COLOURS = {"tie": "#767676", "faster": "#1b7a3d", "slower": "#c0262d"}
_STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "benchmark",
    # Labels come from users and from devices, so a $ in one must not start a formula.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _row_label(row: Row) -> str:
    return " | ".join(filter(None, (row.cell.label(), row.series)))


def _horizontal_figure(names: Sequence[str], label: str) -> tuple[Figure, Axes]:
    """Return an empty figure with a line for each name, and values along the x axis."""
    figure = Figure((_WIDTH, 1.2 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.3)
    return figure, axes


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of empty panels, for at most the first _MAX_PANELS titles."""
    count = min(len(titles), _MAX_PANELS)
    columns = min(count, _COLUMNS)
    lines = math.ceil(count / columns)
    figure = Figure((_WIDTH, 0.6 + 2.5 * lines), layout="constrained")
    panels = [figure.add_subplot(lines, columns, index + 1) for index in range(count)]
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(title, fontsize=8)
        axes.grid(alpha=0.3)
    return figure, panels


def _add_legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _fairness(sample: Measurement) -> float:
    return min(sample.job_iops) / (max(sample.job_iops) or 1)


@dataclass(frozen=True)
class Plotter:
    """Draws figures from the rows of a comparison."""

    rows: Sequence[Row]
    #: The name of each side.
    names: tuple[str, str]

    def _line(self, axes: Axes, series: str, side: int, points: Mapping[float, float]) -> None:
        all_series = list(dict.fromkeys(row.series for row in self.rows))
        colour = f"C{all_series.index(series) % 10}" if len(all_series) > 1 else _SIDE_COLOURS[side]
        label = " | ".join(filter(None, (self.names[side], series)))
        style = f"o{_SIDE_LINES[side]}"
        axes.plot(list(points), list(points.values()), style, color=colour, label=label, ms=3)

    def _groups(self, without: str = "") -> dict[str, list[Row]]:
        """Group the rows whose cells are equal, apart from the field `without`."""
        groups = defaultdict(list)
        for row in self.rows:
            groups[row.cell.label(without)].append(row)
        return groups

    def difference(self) -> Figure:
        """Plot the relative difference in each row, with its confidence interval."""
        label = f"IOPS of {self.names[1]} against {self.names[0]}, %"
        figure, axes = _horizontal_figure([_row_label(row) for row in self.rows], label)
        axes.axvline(0, color="black", linewidth=0.8)
        for place, row in enumerate(self.rows):
            gap, colour = row.difference, _VERDICT_COLOURS[row.difference.verdict]
            axes.errorbar(100 * gap.mean, place, xerr=100 * gap.margin, fmt="o", color=colour, ms=4)
        return figure

    def sweep(self, axis: str) -> Figure | None:
        """Plot IOPS against one field of Cell, with a panel for cells that differ only in it."""
        groups = {
            title: rows
            for title, rows in self._groups(axis).items()
            if len({row.cell for row in rows}) > 1
        }
        if not groups:
            return None
        figure, panels = _panels(list(groups))
        numeric = "bytes" if axis == "size" else axis
        for axes, rows in zip(panels, groups.values(), strict=False):
            ticks = {getattr(row.cell, numeric): row for row in rows}
            for series, side in dict.fromkeys((row.series, s) for row in rows for s in (0, 1)):
                points = {
                    getattr(row.cell, numeric): row.mean_iops(side)
                    for row in rows
                    if row.series == series
                }
                self._line(axes, series, side, points)
            axes.set(xscale="log", xlabel=axis, ylabel="IOPS", ylim=(0, None))
            axes.set_xticks(list(ticks), [str(getattr(row.cell, axis)) for row in ticks.values()])
            axes.minorticks_off()
        return _add_legend(figure)

    def _by_cell(self, points: Callable[[list[Measurement]], Mapping[float, float]]) -> Figure:
        """Plot a panel for each cell, with a line through the points of each side's samples."""
        groups = list(self._groups().items())
        # If there are too many cells, take every nth. They are sorted, so each kind is shown.
        chosen = dict(groups[:: math.ceil(len(groups) / _MAX_PANELS)])
        figure, panels = _panels(list(chosen))
        for axes, rows in zip(panels, chosen.values(), strict=True):
            for row in rows:
                for side, samples in enumerate(row.sides):
                    self._line(axes, row.series, side, points(samples))
        return _add_legend(figure)

    def time(self) -> Figure:
        """Plot how IOPS change during a sample."""

        def points(samples: list[Measurement]) -> dict[float, float]:
            moments = zip(*(sample.timeline for sample in samples), strict=False)
            return {index + 1: statistics.fmean(rates) for index, rates in enumerate(moments)}

        figure = self._by_cell(points)
        for axes in figure.axes:
            axes.set(xlabel="tenth of the sample", ylabel="IOPS", ylim=(0, None))
        return figure

    def latency(self) -> Figure:
        """Plot each latency percentile, as its median over the samples."""

        def points(samples: list[Measurement]) -> dict[float, float]:
            columns = zip(*(sample.latency_us for sample in samples), strict=True)
            return {index: statistics.median(values) for index, values in enumerate(columns)}

        figure = self._by_cell(points)
        for axes in figure.axes:
            axes.set(xlabel="percentile", ylabel="latency, µs", ylim=(0, None))
            axes.set_xticks(range(len(PERCENTILES)), list(map(str, PERCENTILES)))
        return figure

    def bars(
        self, rows: Sequence[Row], label: str, value: Callable[[Measurement], float]
    ) -> Figure:
        """Plot the mean of `value` over each side's samples, as a pair of bars for each row."""
        figure, axes = _horizontal_figure([_row_label(row) for row in rows], label)
        for side, name in enumerate(self.names):
            means = [statistics.fmean(map(value, row.sides[side])) for row in rows]
            places = [place - 0.2 + 0.4 * side for place in range(len(rows))]
            axes.barh(places, means, 0.4, color=_SIDE_COLOURS[side], label=name)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return figure


def _instruction_figure(case: str, drivers: Mapping[str, Mapping[str, float]]) -> Figure:
    figure = Figure((_WIDTH, 3.6), layout="constrained")
    figure.suptitle(f"{case}: instructions per I/O in the driver and its calls")
    panels = figure.subplots(1, len(drivers), sharex=True, squeeze=False)[0]
    for axes, colour, (driver, counts) in zip(panels, _SIDE_COLOURS, drivers.items(), strict=False):
        largest = dict(sorted(counts.items(), key=lambda item: -item[1])[:_MAX_FUNCTIONS])
        axes.bar_label(axes.barh(list(largest), list(largest.values()), color=colour), fmt="%.0f")
        axes.set(title=f"{driver}: {sum(counts.values()):,.0f}", ylim=(_MAX_FUNCTIONS, -1))
    return figure


def _figures(plotter: Plotter, instructions: Instructions) -> Iterator[tuple[str, Figure | None]]:
    yield "difference", plotter.difference()
    for axis in ("depth", "jobs", "size"):
        yield f"iops-by-{axis}", plotter.sweep(axis)
    yield "iops-by-time", plotter.time()
    yield "latency", plotter.latency()
    yield "cpu", plotter.bars(plotter.rows, "CPU time per I/O, µs", lambda each: each.cpu_us)
    if several := [row for row in plotter.rows if row.cell.jobs * row.cell.drives > 1]:
        yield "fairness", plotter.bars(several, "slowest job's IOPS / fastest job's", _fairness)
    for number, (case, drivers) in enumerate(instructions.items(), 1):
        yield f"instructions-{number}", _instruction_figure(case, drivers)


def draw(plotter: Plotter, instructions: Instructions) -> dict[str, bytes]:
    """Return the SVG of each plot that has data, by the plot's name."""
    drawn = {}
    with matplotlib.rc_context(_STYLE):
        for name, figure in _figures(plotter, instructions):
            if figure:
                file = io.BytesIO()
                figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
                drawn[name] = file.getvalue()
    return drawn
