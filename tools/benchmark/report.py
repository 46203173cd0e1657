# SPDX-License-Identifier: GPL-2.0
"""Writes the report: a self-contained HTML page, its plots as SVG, and text for the terminal."""

import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from benchmark import comparison, machine, plots
from benchmark.comparison import Row
from benchmark.results import Results
from common.cli import ToolError, format_table
from common.drive import C_DRIVER

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>rnvme benchmark</title>
<style>
body { font: 15px/1.4 sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% }
table { border-collapse: collapse }
th, td { padding: .15em .7em; border-bottom: 1px solid #ddd; text-align: left }
td { overflow-wrap: anywhere }
.warning { background: #fff1c2; padding: .7em; font-weight: bold }
</style>"""
# The warning to show for an entry in the description of a machine.
_WARNINGS = {
    (machine.VIRTUAL, "yes"): "This ran in an emulator or a virtual machine. "
    "Emulated IOPS say little about a drive.",
    (
        machine.FILLED,
        "no",
    ): "The drive was only read. Blocks that were never written read too fast.",
}


def _warnings(files: Sequence[Results]) -> list[str]:
    machines = [info for results in files for info in results.machines.values()]
    entries = {entry for info in machines for entry in info.items()}
    return [text for entry, text in _WARNINGS.items() if entry in entries]


def _summary(rows: Sequence[Row], names: tuple[str, str], level: float) -> str:
    counts = Counter(row.difference.verdict for row in rows)
    return (
        f"At {level:.0%} confidence, {names[1]} is faster than {names[0]} in {counts['faster']} "
        f"of {len(rows)} cells, slower in {counts['slower']} and tied in {counts['tie']}. "
        f"By chance alone, up to {comparison.false_positive_limit(len(rows), level)} would differ."
    )


def _table_rows(rows: Sequence[Row], names: tuple[str, str]) -> Iterator[list[str]]:
    yield ["cell", "set-up", "samples", *(f"{name} IOPS" for name in names), "difference", ""]
    for row in rows:
        gap = row.difference
        yield [
            *(row.cell.label(), row.series, str(len(row.sides[0]))),
            *(f"{row.mean_iops(side):,.0f}" for side in (0, 1)),
            *(f"{gap.mean:+.1%} ± {gap.margin:.1%}", gap.verdict),
        ]


def _html_table(lines: Iterable[Sequence[str]]) -> Iterator[str]:
    yield "<table>"
    for number, line in enumerate(lines):
        tag = "td" if number else "th"
        yield "<tr>" + "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in line) + "</tr>"
    yield "</table>"


def _machines(files: Sequence[Results]) -> Iterator[str]:
    for number, results in enumerate(files, 1):
        yield f"<h2>Run {number}</h2><p>Seed {results.seed}, and this preset:</p>"
        yield f"<p><code>{escape(json.dumps(results.preset))}</code></p>"
        for setup, info in results.machines.items():
            yield f"<details><summary>The machine in the set-up {escape(setup)}</summary>"
            yield from _html_table([("fact", "value"), *info.items()])
            yield "</details>"


def write(files: Sequence[Results], folder: Path, level: float) -> str:
    """Write report.html and the plots into a folder, and return the results as text."""
    if len({results.drivers for results in files}) > 1:
        raise ToolError("these files do not compare the same drivers")
    if not (rows := comparison.rows(files, level)):
        raise ToolError("no cell has two samples of each driver yet")
    other = files[0].drivers[1]
    names = ("C", "C again" if other == C_DRIVER else other)
    instructions = {
        f"{number}: {case}" if len(files) > 1 else case: drivers
        for number, results in enumerate(files, 1)
        for case, drivers in results.instructions.items()
    }
    table, summary = list(_table_rows(rows, names)), _summary(rows, names, level)

    page = [_HEAD, *(f'<p class="warning">{text}</p>' for text in _warnings(files))]
    page += [f"<h1>{escape(names[1])} against C</h1>", f"<p>{escape(summary)}</p>"]
    folder.mkdir(parents=True, exist_ok=True)
    for name, svg in plots.draw(plots.Plotter(rows, names), instructions).items():
        (folder / f"{name}.svg").write_bytes(svg)
        title = name.replace("-", " ").capitalize().replace("Iops", "IOPS").replace("Cpu", "CPU")
        source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        page.append(f'<h2>{title}</h2><img alt="{title}" src="{source}">')
    page += ["<h2>All cells</h2>", *_html_table(table), *_machines(files), "</html>\n"]
    (folder / "report.html").write_text("\n".join(page), encoding="utf-8")
    return "\n".join([*_warnings(files), format_table(table), summary])
