# SPDX-License-Identifier: GPL-2.0
"""The plots of a report."""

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
from benchmark.results import PERCENTILES, Figures

_MOST_PANELS, _COLUMNS, _MOST_FUNCTIONS = 12, 3, 14
_WIDTH = 10
_SIDE_COLOURS, _SIDE_LINES = ("#767676", "#c8501e"), ("--", "-")
_VERDICT_COLOURS = {"tie": "#767676", "faster": "#1b7a3d", "slower": "#c0262d"}
_STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "benchmark",
    # Names come from users and from devices.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _name(row: Row) -> str:
    return " | ".join(filter(None, (row.cell.label(), row.series)))


def _list_figure(names: Sequence[str], label: str) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, 1.2 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.3)
    return figure, axes


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    count = min(len(titles), _MOST_PANELS)
    columns = min(count, _COLUMNS)
    lines = math.ceil(count / columns)
    figure = Figure((_WIDTH, 0.6 + 2.5 * lines), layout="constrained")
    panels = [figure.add_subplot(lines, columns, index + 1) for index in range(count)]
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(title, fontsize=8)
        axes.grid(alpha=0.3)
    return figure, panels


def _legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _fairness(sample: Figures) -> float:
    return min(sample.job_iops) / (max(sample.job_iops) or 1)


@dataclass(frozen=True)
class Plotter:
    """Draws rows, whose sides have these names."""

    rows: Sequence[Row]
    names: tuple[str, str]

    def _line(self, axes: Axes, series: str, side: int, points: Mapping[float, float]) -> None:
        every = list(dict.fromkeys(row.series for row in self.rows))
        colour = f"C{every.index(series) % 10}" if len(every) > 1 else _SIDE_COLOURS[side]
        label = " | ".join(filter(None, (self.names[side], series)))
        style = f"o{_SIDE_LINES[side]}"
        axes.plot(list(points), list(points.values()), style, color=colour, label=label, ms=3)

    def _groups(self, without: str = "") -> dict[str, list[Row]]:
        groups = defaultdict(list)
        for row in self.rows:
            groups[row.cell.label(without)].append(row)
        return groups

    def difference(self) -> Figure:
        """Relative difference, with error bars."""
        label = f"IOPS of {self.names[1]} against {self.names[0]}, %"
        figure, axes = _list_figure([_name(row) for row in self.rows], label)
        axes.axvline(0, color="black", linewidth=0.8)
        for place, row in enumerate(self.rows):
            gap, colour = row.difference, _VERDICT_COLOURS[row.difference.verdict]
            axes.errorbar(100 * gap.mean, place, xerr=100 * gap.margin, fmt="o", color=colour, ms=4)
        return figure

    def sweep(self, axis: str) -> Figure | None:
        """IOPS against one axis of the cells, wherever nothing else varies."""
        groups = {
            title: rows
            for title, rows in self._groups(axis).items()
            if len({row.cell for row in rows}) > 1
        }
        if not groups:
            return None
        figure, panels = _panels(list(groups))
        for axes, rows in zip(panels, groups.values(), strict=False):
            ticks = {getattr(row.cell, axis.replace("size", "bytes")): row for row in rows}
            for series, side in dict.fromkeys((row.series, s) for row in rows for s in (0, 1)):
                points = {
                    getattr(row.cell, axis.replace("size", "bytes")): row.mean(side, "iops")
                    for row in rows
                    if row.series == series
                }
                self._line(axes, series, side, points)
            axes.set(xscale="log", xlabel=axis, ylabel="IOPS", ylim=(0, None))
            axes.set_xticks(list(ticks), [str(getattr(row.cell, axis)) for row in ticks.values()])
            axes.minorticks_off()
        return _legend(figure)

    def _by_cell(self, points: Callable[[list[Figures]], Mapping[float, float]]) -> Figure:
        groups = list(self._groups().items())
        # Spread the panels over the cells, which are sorted by kind.
        chosen = dict(groups[:: math.ceil(len(groups) / _MOST_PANELS)])
        figure, panels = _panels(list(chosen))
        for axes, rows in zip(panels, chosen.values(), strict=True):
            for row in rows:
                for side, samples in enumerate(row.sides):
                    self._line(axes, row.series, side, points(samples))
        return _legend(figure)

    def time(self) -> Figure:
        """IOPS in the course of a sample."""

        def points(samples: list[Figures]) -> dict[float, float]:
            moments = zip(*(sample.timeline for sample in samples), strict=False)
            return {index + 1: statistics.fmean(rates) for index, rates in enumerate(moments)}

        figure = self._by_cell(points)
        for axes in figure.axes:
            axes.set(xlabel="tenth of the sample", ylabel="IOPS", ylim=(0, None))
        return figure

    def latency(self) -> Figure:
        """The median of each percentile."""

        def points(samples: list[Figures]) -> dict[float, float]:
            columns = zip(*(sample.latency_us for sample in samples), strict=True)
            return {index: statistics.median(values) for index, values in enumerate(columns)}

        figure = self._by_cell(points)
        for axes in figure.axes:
            axes.set(xlabel="percentile", ylabel="latency, µs", ylim=(0, None))
            axes.set_xticks(range(len(PERCENTILES)), list(map(str, PERCENTILES)))
        return figure

    def bars(self, rows: Sequence[Row], label: str, value: Callable[[Figures], float]) -> Figure:
        """Each side's mean of some figure."""
        figure, axes = _list_figure([_name(row) for row in rows], label)
        for side, name in enumerate(self.names):
            means = [statistics.fmean(map(value, row.sides[side])) for row in rows]
            places = [place - 0.2 + 0.4 * side for place in range(len(rows))]
            axes.barh(places, means, 0.4, color=_SIDE_COLOURS[side], label=name)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return figure


def _functions(case: str, drivers: Mapping[str, Mapping[str, float]]) -> Figure:
    figure = Figure((_WIDTH, 3.6), layout="constrained")
    figure.suptitle(f"{case}: instructions per I/O in the driver and its calls")
    panels = figure.subplots(1, len(drivers), sharex=True, squeeze=False)[0]
    for axes, colour, (driver, counts) in zip(panels, _SIDE_COLOURS, drivers.items(), strict=False):
        dearest = dict(sorted(counts.items(), key=lambda item: -item[1])[:_MOST_FUNCTIONS])
        axes.bar_label(axes.barh(list(dearest), list(dearest.values()), color=colour), fmt="%.0f")
        axes.set(title=f"{driver}: {sum(counts.values()):,.0f}", ylim=(_MOST_FUNCTIONS, -1))
    return figure


def _figures(
    plotter: Plotter, instructions: Mapping[str, Mapping[str, Mapping[str, float]]]
) -> Iterator[tuple[str, Figure | None]]:
    yield "difference", plotter.difference()
    for axis in ("depth", "jobs", "size"):
        yield f"iops-by-{axis}", plotter.sweep(axis)
    yield "iops-by-time", plotter.time()
    yield "latency", plotter.latency()
    yield "cpu", plotter.bars(plotter.rows, "CPU time per I/O, µs", lambda it: it.cpu_us)
    if several := [row for row in plotter.rows if row.cell.jobs * row.cell.drives > 1]:
        yield "fairness", plotter.bars(several, "slowest job's IOPS / fastest job's", _fairness)
    for number, (case, drivers) in enumerate(instructions.items(), 1):
        yield f"instructions-{number}", _functions(case, drivers)


def draw(
    plotter: Plotter, instructions: Mapping[str, Mapping[str, Mapping[str, float]]]
) -> dict[str, bytes]:
    """Return each plot that there are samples for, as SVG."""
    drawn = {}
    with matplotlib.rc_context(_STYLE):
        for name, figure in _figures(plotter, instructions):
            if figure:
                file = io.BytesIO()
                figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
                drawn[name] = file.getvalue()
    return drawn
