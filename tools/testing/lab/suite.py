# SPDX-License-Identifier: GPL-2.0
"""The linters, cargo's tests and pytest's as one run with one count."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lab import cache, cargo, kernel, lint, module
from lab.model import process
from lab.results import Counts, cargo_counts, junit_counts

# A guest has a few virtual CPUs and a gigabyte or two.
_WORKERS = min(len(os.sched_getaffinity(0)), 8)


def _cargo() -> Counts:
    argv = cargo.command("test", "--quiet", "--no-fail-fast")
    result = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False)
    print(result.stdout, end="", flush=True)
    return cargo_counts(result.stdout).with_exit_status(result.returncode)


def _pytest(arguments: list[str]) -> Counts:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = [f"--junitxml={report}", "-o", f"cache_dir={cache.scratch('pytest')}"]
        status = subprocess.call([sys.executable, "-m", "pytest", *options, *arguments])
        return (junit_counts(report.read_text()) if report.exists() else Counts()).with_exit_status(
            status
        )


def _finish(tally: Counts) -> int:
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
    return _finish(tally + Counts(failed=len(failed_linters)))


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
