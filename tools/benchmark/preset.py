# SPDX-License-Identifier: GPL-2.0
"""Reads and validates a preset file, and expands its tables into cells."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import tomllib

from common.cli import ToolError

SHIPPED = Path(__file__).with_name("presets")
MAX_CELLS = 10_000
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

PAGE_SIZES = {"4k": 4 * KIB, "2m": 2 * MIB, "1g": GIB}
_SIZES = {"512": 512} | {f"{1 << n}k": KIB << n for n in range(10)} | {"1m": MIB}
# The allowed values of Cell's string fields, and the limits of its numeric ones.
_CHOICES = {
    "pattern": ("randread", "read", "randwrite", "write"),
    "engine": ("psync", "libaio", "io_uring", "polled", "sqpoll", "io_uring_cmd"),
    "size": tuple(_SIZES),
    "pages": tuple(PAGE_SIZES),
}
_MAXIMA = {"depth": 4096, "jobs": 4096, "drives": 64}
_JOBS_PER_CPU = {"n": 1, "2n": 2, "4n": 4}


@dataclass(frozen=True, order=True)
class Cell:
    """One fio workload. The fields and their defaults are those of a [[cells]] table."""

    pattern: str = "randread"
    engine: str = "io_uring"
    size: str = "4k"
    depth: int = 32
    #: The number of jobs on each drive.
    jobs: int = 1
    drives: int = 1
    #: The size of the pages that hold the I/O buffers.
    pages: str = "4k"

    @property
    def writes(self) -> bool:
        """Whether the workload writes, and so destroys data."""
        return self.pattern.endswith("write")

    @property
    def bytes(self) -> int:
        """The size of each I/O in bytes."""
        return _SIZES[self.size]

    def label(self, without: str = "") -> str:
        """Describe the cell, leaving out the field `without` and default jobs, drives and pages."""
        parts = {
            "pattern": self.pattern,
            "size": self.size,
            "engine": self.engine,
            "depth": f"depth {self.depth}",
            "jobs": f"{self.jobs} jobs" if self.jobs != 1 else "",
            "drives": f"{self.drives} drives" if self.drives != 1 else "",
            "pages": f"{self.pages} pages" if self.pages != "4k" else "",
        }
        return ", ".join(text for name, text in parts.items() if text and name != without)


@dataclass(frozen=True)
class Setup:
    """A configuration of the drivers and the machine, from a [setups.NAME] table."""

    name: str
    #: Module parameters for both drivers.
    parameters: Mapping[str, int] = field(default_factory=dict)
    #: Module parameters for rnvme alone.
    rnvme_parameters: Mapping[str, int] = field(default_factory=dict)
    #: The settings of the lab's guest. On a real machine, the user must boot to match them.
    lab: Mapping[str, Any] = field(default_factory=dict)


def _check_table(value: object, allowed: list[str], where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ToolError(f"{where} must be a table")
    if unknown := set(value).difference(allowed):
        raise ToolError(f"{where} has {min(unknown)!r}, which is not one of {allowed}")
    return value


def _is_within(value: object, kinds: tuple[type, ...], minimum: float, maximum: float) -> bool:
    # The type must match exactly, since isinstance() would accept a bool as an int.
    return type(value) in kinds and isinstance(value, int | float) and minimum <= value <= maximum


def _field_values(name: str, given: object, cpus: int) -> Iterator[Any]:
    """Yield the validated values of one field of a [[cells]] table, given one or a list."""
    for value in given if isinstance(given, list) else [given]:
        word = str(value).strip().lower()
        if name in _CHOICES:
            if word not in _CHOICES[name]:
                raise ToolError(f"{name} is {value!r}, which is not one of {_CHOICES[name]}")
            yield word
        elif name == "jobs" and word in _JOBS_PER_CPU:
            yield _JOBS_PER_CPU[word] * cpus
        elif _is_within(value, (int,), 1, _MAXIMA[name]):
            yield value
        else:
            raise ToolError(f"{name} is {value!r}, and must be from 1 to {_MAXIMA[name]}")


def _parse_setup(name: str, given: object) -> Setup:
    table = _check_table(given, ["parameters", "rnvme_parameters", "lab"], f"the set-up {name!r}")
    for key, values in table.items():
        if not isinstance(values, dict):
            raise ToolError(f"{key} of {name!r} must be a table")
        # A parameter's name becomes part of a path in sysfs, so it must be a plain identifier.
        if key != "lab" and not all(k.isidentifier() and type(v) is int for k, v in values.items()):
            raise ToolError(f"{key} of {name!r} must be names with whole numbers")
    return Setup(name, **table)


class Preset:
    """A validated preset. The constructor raises if the parsed TOML in `data` is not one."""

    def __init__(self, data: dict[str, Any]) -> None:
        keys = ["samples", "seconds", "warm_up", "cells", "setups"]
        self.data = _check_table(data, keys, "a preset")
        self.samples = int(self._number("samples", (int,), 2, 1000))
        self.seconds = self._number("seconds", (int, float), 0.5, 3600)
        self.warm_up = self._number("warm_up", (int, float), 0, 3600)
        setups = data.get("setups", {"default": {}})
        if not isinstance(setups, dict) or not isinstance(data.get("cells"), list):
            raise ToolError("a preset needs [[cells]], and its set-ups are [setups.NAME]")
        self.setups = [_parse_setup(name, given) for name, given in setups.items()]
        # Expanding the cells also validates them.
        if not self.setups or not all(self.cells(setup, cpus=1) for setup in self.setups):
            raise ToolError("each set-up needs a cell")

    @classmethod
    def load(cls, name: str) -> "Preset":
        """Load a preset by its name in the folder presets, or else from a path."""
        shipped = {path.stem: path for path in SHIPPED.glob("*.toml")}
        try:
            path = shipped.get(name.strip().lower(), Path(name))
            return cls(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError:
            raise ToolError(f"{name!r} is no file, nor one of {sorted(shipped)}") from None
        except (OSError, ValueError, ToolError) as error:
            raise ToolError(f"{name}: {error}") from None

    def _number(self, key: str, kinds: tuple[type, ...], minimum: float, maximum: float) -> float:
        if not _is_within(self.data.get(key), kinds, minimum, maximum):
            raise ToolError(f"{key} must be a number from {minimum} to {maximum}")
        return float(self.data[key])

    def cells(self, setup: Setup, cpus: int) -> list[Cell]:
        """Return each combination of values in the set-up's [[cells]] tables, once."""
        cells: set[Cell] = set()
        names = [each.name for each in self.setups]
        for group in self.data["cells"]:
            given = dict(
                _check_table(group, ["setups", *(f.name for f in fields(Cell))], "[[cells]]")
            )
            chosen = given.pop("setups", names)
            if not isinstance(chosen, list) or not all(name in names for name in chosen):
                raise ToolError(f"setups of [[cells]] must be a list from {names}")
            if setup.name not in chosen:
                continue
            lists = [set(_field_values(name, value, cpus)) for name, value in given.items()]
            for values in itertools.product(*lists):
                cell = Cell(**dict(zip(given, values, strict=True)))
                # A synchronous engine has one I/O in flight, whatever the depth says.
                cells.add(replace(cell, depth=1) if cell.engine == "psync" else cell)
                if len(cells) > MAX_CELLS:
                    raise ToolError(f"there are more than {MAX_CELLS} cells")
        return sorted(cells)

    def choose(self, names: list[str]) -> list[Setup]:
        """Return the set-ups with these names. Raise if one is unknown."""
        known = {setup.name: setup for setup in self.setups}
        if unknown := set(names).difference(known):
            raise ToolError(f"the set-up {min(unknown)!r} is not one of {list(known)}")
        return [known[name] for name in names]
