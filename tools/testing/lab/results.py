# SPDX-License-Identifier: GPL-2.0
"""Counting the results of cargo's tests and pytest's."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree


@dataclass(frozen=True)
class Counts:
    """How many tests passed, failed and were skipped."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.passed + other.passed, self.failed + other.failed, self.skipped + other.skipped
        )

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"

    def with_exit_status(self, status: int) -> "Counts":
        """Count one failure if the runner failed without naming a test that did."""
        return self + Counts(failed=1) if status and not self.failed else self


def cargo_counts(output: str) -> Counts:
    """Add up the result lines of cargo's test programs."""
    results = re.findall(
        r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", output, re.MULTILINE
    )
    return sum((Counts(*map(int, result)) for result in results), Counts())


def junit_counts(report: str) -> Counts:
    """Count the test cases of a JUnit report."""
    total = Counts()
    for case in ElementTree.fromstring(report).iter("testcase"):
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            total += Counts(failed=1)
        elif "skipped" in tags:
            total += Counts(skipped=1)
        else:
            total += Counts(passed=1)
    return total
