# SPDX-License-Identifier: GPL-2.0
"""Draws the README's plot from the times of `make rate`."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from cost.timed_cases import Pair

_TITLES = {
    "passthru-32": "4 KiB passthrough, polled",
    "passthru": "4 KiB passthrough",
    "polled": "4 KiB read, polled",
    "read-512": "512 B read",
    "read-16k": "16 KiB read",
    "read-128k": "128 KiB read",
}
_SIDES = (("C driver", "#8a8f98", -0.2), ("rnvme", "#c8501e", 0.2))


def draw(path: Path, times: Mapping[str, Pair]) -> None:
    """Write a bar chart of IOPS per core."""
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    rows = range(len(_TITLES))
    for side, (label, colour, offset) in enumerate(_SIDES):
        millions = [1e3 / times[name][side] for name in _TITLES]
        bars = axes.barh([row + offset for row in rows], millions, 0.38, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(rows, _TITLES.values())
    axes.invert_yaxis()
    axes.set_xlabel("Million IOPS per core, with a controller that takes no time")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
