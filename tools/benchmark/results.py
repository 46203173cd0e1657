# SPDX-License-Identifier: GPL-2.0
"""The file of raw samples: a JSON object on each line, added as it is measured."""

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmark import BenchmarkError
from benchmark.preset import Cell

FORMAT = 1
PERCENTILES = (50, 90, 99, 99.9, 99.99)

Facts = dict[str, str]


@dataclass(frozen=True)
class Figures:
    """What one run of fio showed."""

    iops: float
    #: User and system time of the jobs, per I/O.
    cpu_us: float
    #: At each of PERCENTILES.
    latency_us: list[float]
    job_iops: list[float]
    #: IOPS in equal parts of the run.
    timeline: list[int]


@dataclass(frozen=True)
class Slot:
    """A sample's place in a run."""

    setup: str
    cell: Cell
    #: 0 for the baseline, and 1 for what is compared with it.
    side: int
    round: int


def _is_whole(line: str) -> bool:
    # No JSON object is the start of a longer one.
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _describe(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg} at column {error.colno}"
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


class Results:
    """The contents of one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.samples: dict[Slot, Figures] = {}
        #: By set-up.
        self.facts: dict[str, Facts] = {}
        #: By case, driver and function.
        self.instructions: dict[str, dict[str, dict[str, float]]] = {}
        try:
            self._read()
        except UnicodeError as error:
            raise BenchmarkError(f"{path} is no file of samples in UTF-8 ({error})") from None

    def _read(self) -> None:
        *lines, last = self.path.read_text(encoding="utf-8-sig").split("\n")
        #: The bytes of a last line that an interrupted run has cut short.
        self._cut_short = 0 if _is_whole(last) else len(last.encode())
        if not self._cut_short:
            lines.append(last)
        elif last.strip():
            print(f"{self.path}: line {len(lines) + 1} is cut short, and left out", file=sys.stderr)
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        if not numbered:
            raise BenchmarkError(f"{self.path} is no file of samples (it has no whole line)")
        for index, (number, line) in enumerate(numbered):
            take = self._take if index else self._take_head
            try:
                take(json.loads(line))
            except (ValueError, TypeError, KeyError) as error:
                fault = f"line {number}: {_describe(error)}"
                raise BenchmarkError(f"{self.path} is no file of samples ({fault})") from None

    @classmethod
    def resume(
        cls, path: Path, preset: dict[str, Any], drivers: tuple[str, str], seed: int
    ) -> "Results":
        """Start a file, or go on with one that has the same plan. That keeps its own seed."""
        if not path.exists():
            head = {"format": FORMAT, "preset": preset, "drivers": drivers, "seed": seed}
            path.write_text(f"{json.dumps(head)}\n")
        results = cls(path)
        if (results.preset, results.drivers) != (preset, drivers):
            raise BenchmarkError(f"{path} has samples of another preset or other drivers")
        return results

    def _take_head(self, head: dict[str, Any]) -> None:
        if head["format"] != FORMAT:
            raise BenchmarkError(f"{self.path} has format {head['format']!r}, not {FORMAT}")
        self.preset: dict[str, Any] = dict(head["preset"])
        baseline, other = map(str, head["drivers"])
        self.drivers, self.seed = (baseline, other), int(head["seed"])

    def _take(self, record: dict[str, Any]) -> None:
        if "facts" in record:
            self.facts[record["setup"]] = dict(record["facts"])
        elif "instructions" in record:
            self.instructions = dict(record["instructions"])
        else:
            slot = Slot(record["setup"], Cell(**record["cell"]), record["side"], record["round"])
            self.samples[slot] = Figures(**record["figures"])

    def _add(self, record: dict[str, Any]) -> None:
        line = f"{json.dumps(record)}\n".encode()
        with self.path.open("r+b") as file:
            file.seek(-self._cut_short - 1, os.SEEK_END)
            lacks_newline = file.read(1) != b"\n"
            file.write(b"\n" * lacks_newline + line)
            file.truncate()
        self._cut_short = 0
        self._take(record)

    def add_facts(self, setup: str, facts: Facts) -> None:
        """Record the machine of a set-up, which must not have changed if it has samples."""
        if setup not in self.facts:
            self._add({"setup": setup, "facts": facts})
        elif changed := {key for key, _ in facts.items() ^ self.facts[setup].items()}:
            raise BenchmarkError(f"{self.path} was begun with a different {min(changed)}")

    def add_sample(self, slot: Slot, figures: Figures) -> None:
        """Record a run of fio."""
        self._add({**asdict(slot), "figures": asdict(figures)})

    def add_instructions(self, instructions: dict[str, dict[str, dict[str, float]]]) -> None:
        """Record what the lab has counted."""
        self._add({"instructions": instructions})
