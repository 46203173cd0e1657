# SPDX-License-Identifier: GPL-2.0
"""The interface that the runner needs from an external test suite."""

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
from lab.machine import Machine

#: The folders in the guest that hold the suite and its result files.
IN_GUEST, RESULTS = "/opt/suite", "/run/results"


class Verdict(Enum):
    """How a test ended."""

    PASS = "pass"
    SKIP = "skip"
    FAIL = "fail"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Case:
    """A test in one configuration."""

    #: The namespace format or file system that the test runs on.
    variant: str
    test: str

    def __str__(self) -> str:
        return f"{self.test} ({self.variant})"


class Suite(ABC):
    """A suite that is run by a script named check, which starts a line with each test's name."""

    name: str
    #: A file that exists only once the suite has been built.
    built_file: str
    #: For each variant, the tests and groups that run if the user names none.
    defaults: Mapping[str, Sequence[str]]
    #: The cases that `make test` runs.
    quick: Sequence[Case]
    #: The tests that rnvme need not pass even if the C driver does, each with the reason.
    known_failures: Mapping[str, str]

    @abstractmethod
    def groups(self) -> dict[str, set[str]]:
        """Return each test that the lab can run, with the groups that it is in."""

    @abstractmethod
    def machine(self, variant: str) -> Machine:
        """Return a machine with the drives and the CPUs of a variant."""

    @abstractmethod
    def prepare(self, driver: Driver, variant: str) -> list[str]:
        """Load the driver, set the guest up, and return the command that takes the tests' names."""

    @abstractmethod
    def verdict(self, output: str) -> Verdict:
        """Return the verdict in the suite's output for one test."""

    @property
    def folder(self) -> Path:
        """The user's copy of the suite, as the sandbox has mounted it."""
        return paths.SANDBOX_SUITES / self.name

    def missing_reason(self) -> str | None:
        """Return why the suite cannot run, or None if it can."""
        if (self.folder / "check").exists() and (self.folder / self.built_file).exists():
            return None
        variable, usual = self.name.upper(), paths.SUITES[self.name]
        return f"there is no built copy of {self.name} at {variable}=DIR, or else at {usual}"

    @functools.cached_property
    def image(self) -> Path:
        """An EROFS image of the suite, for a guest to mount."""

        def pack(folder: Path) -> None:
            options = ("--all-root", "--exclude-path=.git", "--exclude-path=results")
            argv: progress.Argv = ["mkfs.erofs", *options, folder / "suite.img", self.folder]
            progress.step(f"packing {self.name}", argv, folder / "log")

        return cache.Stage.of(self.name, cache.fingerprint(self.folder)).ensure(pack) / "suite.img"

    def select(self, words: Sequence[str], variants: Sequence[str]) -> list[Case]:
        """Return the cases for these tests and groups, or the default cases if none is named."""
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


def split_by_test(output: str, tests: Sequence[str]) -> dict[str, str]:
    """Return the output so far of each test that has started, in the order of their starts."""
    _, *parts = re.split(rf"^({'|'.join(map(re.escape, tests))})\b", output, flags=re.MULTILINE)
    texts: dict[str, str] = {}
    for test, text in zip(parts[::2], parts[1::2], strict=True):
        texts[test] = texts.get(test, "") + test + text
    return texts
