# SPDX-License-Identifier: GPL-2.0
"""What to measure: a preset file, and the cells that it stands for."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import tomllib

from benchmark import BenchmarkError

SHIPPED = Path(__file__).with_name("presets")
MAX_CELLS = 10_000
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

PAGE_SIZES = {"4k": 4 * KIB, "2m": 2 * MIB, "1g": GIB}
_SIZES = {"512": 512} | {f"{1 << n}k": KIB << n for n in range(10)} | {"1m": MIB}
_WORDS = {
    "pattern": ("randread", "read", "randwrite", "write"),
    "engine": ("psync", "libaio", "io_uring", "polled", "sqpoll", "io_uring_cmd"),
    "size": tuple(_SIZES),
    "pages": tuple(PAGE_SIZES),
}
_MAXIMA = {"depth": 4096, "jobs": 4096, "drives": 64}
_PER_CPU = {"n": 1, "2n": 2, "4n": 4}


@dataclass(frozen=True, order=True)
class Cell:
    """One workload."""

    pattern: str = "randread"
    engine: str = "io_uring"
    size: str = "4k"
    depth: int = 32
    #: On each drive.
    jobs: int = 1
    drives: int = 1
    pages: str = "4k"

    @property
    def writes(self) -> bool:
        """Whether it destroys data."""
        return self.pattern.endswith("write")

    @property
    def bytes(self) -> int:
        """The size of each I/O."""
        return _SIZES[self.size]

    def label(self, without: str = "") -> str:
        """Name it, but for one axis and for what is usual."""
        parts = {
            "pattern": self.pattern,
            "size": self.size,
            "engine": self.engine,
            "depth": f"depth {self.depth}",
            "jobs": f"{self.jobs} jobs" * (self.jobs != 1),
            "drives": f"{self.drives} drives" * (self.drives != 1),
            "pages": f"{self.pages} pages" * (self.pages != "4k"),
        }
        return ", ".join(text for axis, text in parts.items() if text and axis != without)


@dataclass(frozen=True)
class Setup:
    """What stays the same while a set of cells is measured."""

    name: str
    #: Module parameters that both drivers have, and those of rnvme alone.
    parameters: Mapping[str, int] = field(default_factory=dict)
    rnvme_parameters: Mapping[str, int] = field(default_factory=dict)
    #: How the lab builds its guest. On a real machine that is up to the user.
    lab: Mapping[str, Any] = field(default_factory=dict)


def _table(value: object, allowed: list[str], where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BenchmarkError(f"{where} must be a table")
    if unknown := set(value).difference(allowed):
        raise BenchmarkError(f"{where} has {min(unknown)!r}, which is not one of {allowed}")
    return value


def _is_within(value: object, kinds: tuple[type, ...], least: float, most: float) -> bool:
    return type(value) in kinds and isinstance(value, int | float) and least <= value <= most


def _axis(name: str, given: object, cpus: int) -> Iterator[Any]:
    for value in given if isinstance(given, list) else [given]:
        word = str(value).strip().lower()
        if name in _WORDS:
            if word not in _WORDS[name]:
                raise BenchmarkError(f"{name} is {value!r}, which is not one of {_WORDS[name]}")
            yield word
        elif name == "jobs" and word in _PER_CPU:
            yield _PER_CPU[word] * cpus
        elif _is_within(value, (int,), 1, _MAXIMA[name]):
            yield value
        else:
            raise BenchmarkError(f"{name} is {value!r}, and must be from 1 to {_MAXIMA[name]}")


def _setup(name: str, given: object) -> Setup:
    table = _table(given, ["parameters", "rnvme_parameters", "lab"], f"the set-up {name!r}")
    for key, values in table.items():
        if not isinstance(values, dict):
            raise BenchmarkError(f"{key} of {name!r} must be a table")
        # These become paths and their contents.
        if key != "lab" and not all(k.isidentifier() and type(v) is int for k, v in values.items()):
            raise BenchmarkError(f"{key} of {name!r} must be names with whole numbers")
    return Setup(name, **table)


class Preset:
    """A preset that has been checked."""

    def __init__(self, data: dict[str, Any]) -> None:
        keys = ["samples", "seconds", "warm_up", "cells", "setups"]
        self.data = _table(data, keys, "a preset")
        self.samples = int(self._number("samples", (int,), 2, 1000))
        self.seconds = self._number("seconds", (int, float), 0.5, 3600)
        self.warm_up = self._number("warm_up", (int, float), 0, 3600)
        setups = data.get("setups", {"default": {}})
        if not isinstance(setups, dict) or not isinstance(data.get("cells"), list):
            raise BenchmarkError("a preset needs [[cells]], and its set-ups are [setups.NAME]")
        self.setups = [_setup(name, given) for name, given in setups.items()]
        if not all([self.setups, *(self.cells(setup, cpus=1) for setup in self.setups)]):
            raise BenchmarkError("each set-up needs a cell")

    @classmethod
    def load(cls, name: str) -> "Preset":
        """Read a file, or one of those that are shipped."""
        shipped = {path.stem: path for path in SHIPPED.glob("*.toml")}
        try:
            path = shipped.get(name.strip().lower(), Path(name))
            return cls(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError:
            raise BenchmarkError(f"{name!r} is no file, nor one of {sorted(shipped)}") from None
        except (OSError, ValueError, BenchmarkError) as error:
            raise BenchmarkError(f"{name}: {error}") from None

    def _number(self, key: str, kinds: tuple[type, ...], least: float, most: float) -> float:
        if not _is_within(self.data.get(key), kinds, least, most):
            raise BenchmarkError(f"{key} must be a number from {least} to {most}")
        return float(self.data[key])

    def cells(self, setup: Setup, cpus: int) -> list[Cell]:
        """Return each combination that a [[cells]] table of this set-up has, once."""
        cells: set[Cell] = set()
        names = [each.name for each in self.setups]
        for group in self.data["cells"]:
            axes = dict(_table(group, ["setups", *(f.name for f in fields(Cell))], "[[cells]]"))
            chosen = axes.pop("setups", names)
            if not isinstance(chosen, list) or not all(name in names for name in chosen):
                raise BenchmarkError(f"setups of [[cells]] must be a list from {names}")
            if setup.name not in chosen:
                continue
            lists = [set(_axis(name, given, cpus)) for name, given in axes.items()]
            for values in itertools.product(*lists):
                cell = Cell(**dict(zip(axes, values, strict=True)))
                cells.add(replace(cell, depth=1) if cell.engine == "psync" else cell)
                if len(cells) > MAX_CELLS:
                    raise BenchmarkError(f"there are more than {MAX_CELLS} cells")
        return sorted(cells)

    def choose(self, names: list[str]) -> list[Setup]:
        """Return set-ups by name."""
        known = {setup.name: setup for setup in self.setups}
        if unknown := set(names).difference(known):
            raise BenchmarkError(f"the set-up {min(unknown)!r} is not one of {list(known)}")
        return [known[name] for name in names]
