# SPDX-License-Identifier: GPL-2.0
"""What the runner needs to know about a suite."""

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from lab import cache, paths, progress
from lab.drivers import Driver
from lab.errors import LabError
from lab.machine import Controller

#: Where a guest has the suite, and where the suite leaves its files.
IN_GUEST, RESULTS = "/opt/suite", "/run/results"


class Verdict(Enum):
    """How a test ended."""

    PASS = "pass"
    SKIP = "skip"
    FAIL = "fail"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Case:
    """A test, and the disk or file system that it runs on."""

    variant: str
    test: str

    def __str__(self) -> str:
        return f"{self.test} ({self.variant})"


class Suite(ABC):
    """A suite with a script named check, whose output names each test at the start of a line."""

    name: str
    #: A file that only a built copy has.
    witness: str
    #: For each variant, the tests and groups that a run has by default.
    defaults: Mapping[str, Sequence[str]]
    #: What `make test` runs.
    quick: Sequence[Case]
    cpus: int
    #: Tests that C may pass and rnvme not, with the reason.
    excused: Mapping[str, str]

    @abstractmethod
    def groups(self) -> dict[str, set[str]]:
        """Return each test that takes a drive, with the groups that it is in."""

    @abstractmethod
    def controllers(self, variant: str) -> list[Controller]:
        """Return the drives of a variant."""

    @abstractmethod
    def prepare(self, driver: Driver, variant: str) -> list[str]:
        """Set a guest up, and return the command that takes the names of tests."""

    @abstractmethod
    def verdict(self, output: str) -> Verdict:
        """Judge what the suite printed for one test."""

    @property
    def folder(self) -> Path:
        """The user's copy."""
        return paths.SANDBOX_SUITES / self.name

    def absence(self) -> str | None:
        """Say why the suite cannot run, if it cannot."""
        if (self.folder / "check").exists() and (self.folder / self.witness).exists():
            return None
        variable, usual = self.name.upper(), paths.SUITES[self.name]
        return f"there is no built copy of {self.name} at {variable}=DIR, or else at {usual}"

    @functools.cached_property
    def image(self) -> Path:
        """The copy as a file system for a guest."""

        def pack(folder: Path) -> None:
            options = ("--all-root", "--exclude-path=.git", "--exclude-path=results")
            argv: progress.Argv = ["mkfs.erofs", *options, folder / "suite.img", self.folder]
            progress.step(f"packing {self.name}", argv, folder / "log")

        return cache.Stage.of(self.name, cache.fingerprint(self.folder)).ensure(pack) / "suite.img"

    def select(self, words: Sequence[str], variants: Sequence[str]) -> list[Case]:
        """Return the cases that tests and groups stand for. No words mean the default."""
        groups = {test: {test, *names} for test, names in self.groups().items()}
        if unknown := set(words).difference(*groups.values()):
            raise LabError(f"{self.name} has no test or group for a drive called {min(unknown)}.")
        if unknown := set(variants).difference(self.defaults):
            raise LabError(f"{min(unknown)} is not one of {', '.join(self.defaults)}.")
        return [
            Case(variant, test)
            for variant in variants or self.defaults
            for test in sorted(groups)
            if groups[test].intersection(words or self.defaults[variant])
        ]


def split(output: str, tests: Sequence[str]) -> dict[str, str]:
    """Return what has been printed for each test that has started, in order."""
    _, *parts = re.split(rf"^({'|'.join(map(re.escape, tests))})\b", output, flags=re.MULTILINE)
    texts: dict[str, str] = {}
    for test, text in zip(parts[::2], parts[1::2], strict=True):
        texts[test] = texts.get(test, "") + test + text
    return texts
