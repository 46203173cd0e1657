# SPDX-License-Identifier: GPL-2.0
"""Reads and appends to samples.jsonl, the file of raw results.

Each line is a JSON object. The first is a header. Each later one has the key "facts" (a
MachineInfo), "figures" (a Measurement) or "instructions". A line is written as soon as it is
known, so that an interrupted run can be resumed.
"""

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmark.preset import Cell
from common.cli import ToolError

#: The version of the file format.
FORMAT = 1
PERCENTILES = (50, 90, 99, 99.9, 99.99)

#: The description of a machine, as machine.describe() returns it.
MachineInfo = dict[str, str]
#: Instructions per I/O, by case of `make cost`, then by driver, then by function.
Instructions = dict[str, dict[str, dict[str, float]]]


@dataclass(frozen=True)
class Measurement:
    """The result of one sample. The names of the fields are part of the file format."""

    iops: float
    #: User and system time of the jobs, per I/O.
    cpu_us: float
    #: The latency at each of PERCENTILES.
    latency_us: list[float]
    #: The mean IOPS of each job.
    job_iops: list[float]
    #: The total IOPS in successive equal intervals of the sample.
    timeline: list[int]


@dataclass(frozen=True)
class SampleKey:
    """Identifies a sample. The names of the fields are part of the file format."""

    setup: str
    cell: Cell
    #: An index into Results.drivers: 0 for the baseline, and 1 for the driver compared with it.
    side: int
    round: int


def _is_complete(line: str) -> bool:
    # A truncated JSON object never parses, because it lacks its closing brace.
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
    """The contents of one file, which the add_*() methods keep up to date."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.samples: dict[SampleKey, Measurement] = {}
        #: The machine on which each set-up ran, by the set-up's name.
        self.machines: dict[str, MachineInfo] = {}
        self.instructions: Instructions = {}
        try:
            self._read()
        except UnicodeError as error:
            raise ToolError(f"{path} is no file of samples in UTF-8 ({error})") from None

    def _read(self) -> None:
        *lines, last = self.path.read_text(encoding="utf-8-sig").split("\n")
        #: The length of an incomplete last line, left by an interrupted run. _append() drops it.
        self._truncated_bytes = 0 if _is_complete(last) else len(last.encode())
        if not self._truncated_bytes:
            lines.append(last)
        elif last.strip():
            print(f"{self.path}: line {len(lines) + 1} is cut short, and left out", file=sys.stderr)
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        if not numbered:
            raise ToolError(f"{self.path} is no file of samples (it has no whole line)")
        for index, (number, line) in enumerate(numbered):
            load = self._load_record if index else self._load_header
            try:
                load(json.loads(line))
            except (ValueError, TypeError, KeyError) as error:
                reason = f"line {number}: {_describe(error)}"
                raise ToolError(f"{self.path} is no file of samples ({reason})") from None

    @classmethod
    def resume(
        cls, path: Path, preset: dict[str, Any], drivers: tuple[str, str], seed: int
    ) -> "Results":
        """Create a file, or open one with the same preset and drivers, which keeps its own seed."""
        if not path.exists():
            header = {"format": FORMAT, "preset": preset, "drivers": drivers, "seed": seed}
            path.write_text(f"{json.dumps(header)}\n")
        results = cls(path)
        if (results.preset, results.drivers) != (preset, drivers):
            raise ToolError(f"{path} has samples of another preset or other drivers")
        return results

    def _load_header(self, header: dict[str, Any]) -> None:
        if header["format"] != FORMAT:
            raise ToolError(f"{self.path} has format {header['format']!r}, not {FORMAT}")
        self.preset: dict[str, Any] = dict(header["preset"])
        baseline, other = map(str, header["drivers"])
        self.drivers, self.seed = (baseline, other), int(header["seed"])

    def _load_record(self, record: dict[str, Any]) -> None:
        if "facts" in record:
            self.machines[record["setup"]] = dict(record["facts"])
        elif "instructions" in record:
            self.instructions = dict(record["instructions"])
        else:
            key = SampleKey(
                record["setup"], Cell(**record["cell"]), record["side"], record["round"]
            )
            self.samples[key] = Measurement(**record["figures"])

    def _append(self, record: dict[str, Any]) -> None:
        line = f"{json.dumps(record)}\n".encode()
        with self.path.open("r+b") as file:
            # Go to the last byte that stays. An editor may have removed the final newline.
            file.seek(-self._truncated_bytes - 1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
            file.write(line)
            file.truncate()
        self._truncated_bytes = 0
        self._load_record(record)

    def add_machine(self, setup: str, info: MachineInfo) -> None:
        """Record the machine of a set-up. Raise if the file has a different one for it."""
        if setup not in self.machines:
            self._append({"setup": setup, "facts": info})
        elif changed := {key for key, _ in info.items() ^ self.machines[setup].items()}:
            raise ToolError(f"{self.path} was begun with a different {min(changed)}")

    def add_sample(self, key: SampleKey, measured: Measurement) -> None:
        """Record one sample."""
        self._append({**asdict(key), "figures": asdict(measured)})

    def add_instructions(self, instructions: Instructions) -> None:
        """Record the instruction counts, which only the lab can measure."""
        self._append({"instructions": instructions})
