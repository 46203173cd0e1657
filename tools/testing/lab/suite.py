# SPDX-License-Identifier: GPL-2.0
"""`make check`, `make test` and `make test-all`: linters, cargo's tests and pytest's in one run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lab import cache, cargo, kernel, lint, module, paths, progress
from lab.errors import LabError
from lab.model import process
from lab.results import Counts, cargo_counts, junit_counts

_CORES = len(os.sched_getaffinity(0))
# Guests spend part of their time waiting for timeouts, so one more worker than there are cores
# keeps the cores busy. The limit bounds the memory that the guests take.
_PARALLEL = f"--numprocesses={min(_CORES + 1, 8)}"

#: The kernels that `make test` lints for, and that most of its tests boot.
_USUAL_KERNELS = ("fast", "debug")
_TESTED_KERNELS = tuple(name for name in kernel.FLAVOURS if name not in kernel.FOR_TOOLS)
_TESTS = paths.CHECKOUT / "tools/testing/tests"


@dataclass(frozen=True)
class Part:
    """A part of `make test-all` that pytest runs."""

    #: Patterns below tools/testing/tests. A file belongs to the first part that matches it.
    patterns: tuple[str, ...]
    #: Built beforehand, where the progress shows. A test builds any other kernel that it needs.
    kernels: tuple[str, ...]
    #: Run the guest tests of `make test` again, with this kernel in the place of the fast one.
    fast_kernel: str | None = None


#: The guest tests of the lab's own tools and measurements, and those that fail allocations.
_LAB_ONLY = ("allocations", "benchmark", "cost", "fuzz", "getting_started", "lab", "suites")

_LINT = "lint"
PARTS = {
    "host": Part(("host/test_*.py",), (*_USUAL_KERNELS, "arm64")),
    "proofs": Part(("proofs/test_*.py",), ()),
    "model": Part(("guest/test_model_*.py",), _USUAL_KERNELS),
    "stress": Part(
        ("guest/test_stress.py", "guest/test_soak.py", "guest/test_fuzz.py"),
        (*_USUAL_KERNELS, "dma-debug"),
    ),
    "kernels": Part(("guest/test_kernels.py", "guest/test_allocations.py"), _TESTED_KERNELS),
    "install": Part(
        tuple(
            f"guest/test_{name}.py"
            for name in ("debian", "dkms", "own_kernel", "patched_kernel", "root")
        ),
        ("fast",),
    ),
    "guest": Part(("**/test_*.py",), (*_USUAL_KERNELS, "dma-debug")),
    **{name: Part((), (name,), fast_kernel=name) for name in kernel.DEBIAN},
}


def files_of_parts() -> dict[str, list[Path]]:
    """Return the test files of each part that has its own."""
    taken: set[Path] = set()
    files = {}
    for name, part in PARTS.items():
        if part.fast_kernel:
            continue
        matches = {path for pattern in part.patterns for path in _TESTS.glob(pattern)}
        files[name] = sorted(matches - taken)
        taken |= matches
    return files


def _build(flavours: Sequence[str]) -> None:
    """Build the kernels and the controller model."""
    # Two at a time, so that one build uses the cores that the other's serial steps leave idle.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(kernel.ensure, flavours))
    process.program()


def _cargo_test() -> Counts:
    argv = cargo.command("test", "--quiet", "--no-fail-fast")
    result = subprocess.run(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    print(result.stdout, end="", flush=True)
    return cargo_counts(result.stdout).with_exit_status(result.returncode)


def _lint_and_cargo_test(flavours: Sequence[str]) -> tuple[Counts, list[str]]:
    """Return the counts, in which each failed linter is one failure, and those linters' names."""
    linters = lint.linters(*(flavours if module.driver_under_test() == module.RNVME else ()))
    with ThreadPoolExecutor(_CORES) as pool:
        cargo_tests = pool.submit(_cargo_test)
        passed = pool.map(lint.run, linters, linters.values())
        failed = [name for name, ok in zip(linters, passed, strict=True) if not ok]
    return cargo_tests.result() + Counts(failed=len(failed)), failed


def _pytest(name: str, arguments: Sequence[str], fast_kernel: str | None = None) -> Counts:
    """Run pytest, and keep its JUnit report, which has each test's time, as <name>.xml."""
    report = cache.scratch("reports") / f"{name}.xml"
    options = ["-o", f"cache_dir={cache.scratch('pytest')}"]
    # Another run in this checkout may want the same name, so the report is renamed when it is done.
    with tempfile.TemporaryDirectory(dir=report.parent) as folder:
        fresh = Path(folder, report.name)
        status = subprocess.call(
            [sys.executable, "-m", "pytest", f"--junitxml={fresh}", *options, *arguments],
            env=os.environ | ({"LAB_FAST_KERNEL": fast_kernel} if fast_kernel else {}),
        )
        if not fresh.exists():
            return Counts().with_exit_status(status)
        counts = junit_counts(fresh.read_text())
        fresh.replace(report)
    progress.say(f"each test's time is in {paths.on_host(report)}")
    return counts.with_exit_status(status)


def _finish(counts: Counts, failed: Sequence[str] = ()) -> int:
    """Print the last lines of a run, and return its exit status."""
    for name in failed:
        print(f"FAILED {name}")
    print(counts, flush=True)
    return 1 if counts.failed else 0


def _run(name: str, flavours: Sequence[str], arguments: list[str]) -> int:
    _build(flavours)
    counts, failed_linters = _lint_and_cargo_test(flavours)
    return _finish(counts + _pytest(name, [_PARALLEL, *arguments]), failed_linters)


def check(arguments: list[str]) -> int:
    """Run what needs no guest and only the fast kernel."""
    return _run("check", ("fast",), ["-m", "not guest and not slow and not proof", *arguments])


def test(arguments: list[str]) -> int:
    """Run all but the tests marked `full`."""
    _build((*_USUAL_KERNELS, "distribution"))
    return _run("test", _USUAL_KERNELS, arguments)


def prove(arguments: list[str]) -> int:
    """Run the tests marked `proof` at full size, and print a line for each."""
    return _finish(_pytest("prove", ["--full", "-m", "proof", "--verbose", *arguments]))


def pytest(arguments: list[str]) -> int:
    """Run pytest alone, in one process unless told otherwise."""
    return _finish(_pytest("pytest", arguments))


def _lint_part(state: Path) -> Counts:
    """Run the linters and cargo's tests, unless they have passed on this tree."""
    stamp = state / _LINT
    if stamp.exists():
        return Counts(passed=int(stamp.read_text()))
    _build(_USUAL_KERNELS)
    counts, _ = _lint_and_cargo_test(_USUAL_KERNELS)
    if not counts.failed:
        stamp.write_text(str(counts.passed))
    return counts


def _pytest_part(name: str, state: Path, arguments: list[str]) -> Counts:
    """Run those of a part's tests that have not passed on this tree."""
    passed = state / name
    passed.touch()
    earlier = Counts(passed=len(set(passed.read_text().splitlines())))
    part = PARTS[name]
    _build(part.kernels)
    options = [_PARALLEL, "-p", "lab.resume", f"--resume={passed}"]
    if part.fast_kernel:
        options += ["-m", "guest", *(f"--ignore={_TESTS}/guest/test_{it}.py" for it in _LAB_ONLY)]
    else:
        options += ["--full", *map(str, files_of_parts()[name])]
    return earlier + _pytest(f"test-all-{name}", [*options, *arguments], part.fast_kernel)


def test_all(arguments: list[str]) -> int:
    """Run every test at full length, or the parts that LAB_PARTS names.

    What has passed is not run again until the tree changes, or LAB_RERUN is set.
    """
    known = [_LINT, *PARTS]
    names = os.environ.get("LAB_PARTS", "").split() or known
    if unknown := [name for name in names if name not in known]:
        raise LabError(f"there is no part {unknown[0]}; choose from {', '.join(known)}.")
    tree, linux = cache.content_digest(paths.CHECKOUT), os.environ["LAB_SOURCE_IDENTITY"]
    # A file for each part lists what has passed.
    state = cache.scratch(f"test-all/{cache.digest(tree, linux, module.driver_under_test())}")
    results = {}
    for name in names:
        progress.say(f"part {name}")
        if os.environ.get("LAB_RERUN", "") not in ("", "0"):
            (state / name).unlink(missing_ok=True)
        results[name] = _lint_part(state) if name == _LINT else _pytest_part(name, state, arguments)
    for name, counts in results.items():
        print(f"{name:8} {counts}")
    return _finish(sum(results.values(), Counts()))
