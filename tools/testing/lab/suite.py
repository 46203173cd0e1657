# SPDX-License-Identifier: GPL-2.0
"""The linters, cargo's tests and pytest's as one run with one count."""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from lab import cache, cargo, kernel, lint, module
from lab.model import process

# A guest has a few virtual CPUs and a gigabyte or two.
_WORKERS = min(len(os.sched_getaffinity(0)), 8)


@dataclass(frozen=True)
class Tally:
    """How many tests ended in which way."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.passed + other.passed, self.failed + other.failed, self.skipped + other.skipped
        )

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"

    def given(self, status: int) -> "Tally":
        """Count a runner that broke down without naming a test as one failure."""
        return self + Tally(failed=1) if status and not self.failed else self


def cargo_tally(output: str) -> Tally:
    """Add up the result lines of cargo's test programs."""
    results = re.findall(
        r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", output, re.MULTILINE
    )
    return sum((Tally(*map(int, result)) for result in results), Tally())


def junit_tally(report: str) -> Tally:
    """Count the cases of a JUnit report."""
    total = Tally()
    for case in ElementTree.fromstring(report).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            total += Tally(failed=1)
        else:
            total += Tally(skipped=1) if "skipped" in tags else Tally(passed=1)
    return total


def _cargo() -> Tally:
    argv = cargo.command("test", "--quiet", "--no-fail-fast")
    result = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False)
    print(result.stdout, end="", flush=True)
    return cargo_tally(result.stdout).given(result.returncode)


def _pytest(arguments: list[str]) -> Tally:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = [f"--junitxml={report}", "-o", f"cache_dir={cache.scratch('pytest')}"]
        status = subprocess.call([sys.executable, "-m", "pytest", *options, *arguments])
        return (junit_tally(report.read_text()) if report.exists() else Tally()).given(status)


def _finish(tally: Tally) -> int:
    print(tally, flush=True)
    return 1 if tally.failed else 0


def _everything(flavours: tuple[str, ...], arguments: list[str]) -> int:
    # Build here, where the progress shows, and not inside the first test.
    for flavour in flavours:
        kernel.ensure(flavour)
    process.program()
    # Only these two differ in a way that the module's source can see.
    linted = flavours[:2] if module.driver_under_test() == module.RNVME else ()
    failed_linters = lint.run(*linted)
    tally = _cargo() + _pytest([f"--numprocesses={_WORKERS}", *arguments])
    for name in failed_linters:
        print(f"FAILED {name}")
    return _finish(tally + Tally(failed=len(failed_linters)))


def check(arguments: list[str]) -> int:
    """Run what needs no guest and only the fast kernel."""
    return _everything(("fast",), ["-m", "not guest and not slow", *arguments])


def test(arguments: list[str]) -> int:
    """Run all but the long tests."""
    return _everything(("fast", "debug"), arguments)


def test_all(arguments: list[str]) -> int:
    """Run all tests, at full length."""
    return _everything(tuple(kernel.FLAVOURS), ["--full", *arguments])


def pytest(arguments: list[str]) -> int:
    """Run pytest alone, in one process unless told otherwise."""
    return _finish(_pytest(arguments))
