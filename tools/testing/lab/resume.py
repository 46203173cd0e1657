# SPDX-License-Identifier: GPL-2.0
"""A pytest plugin. With --resume=FILE, it records the tests that pass and skips those recorded."""

from pathlib import Path

import pytest


def read(path: Path) -> set[str]:
    """Return the ids of the tests that have passed."""
    return set(path.read_text().splitlines()) if path.exists() else set()


class _Recorder:
    """Appends a test's id to the file as soon as the test and its teardown have passed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._awaiting_teardown: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self._awaiting_teardown.add(report.nodeid)
        elif (
            report.when == "teardown" and report.passed and report.nodeid in self._awaiting_teardown
        ):
            with self._path.open("a") as file:
                print(report.nodeid, file=file)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # It is no failure if every test has passed before.
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and read(self._path):
            session.exitstatus = pytest.ExitCode.OK


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--resume", type=Path, required=True, help="the list of tests that passed")


def pytest_configure(config: pytest.Config) -> None:
    # The workers of pytest-xdist send their reports to the main process, which records them.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Recorder(Path(config.getoption("resume"))))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    passed = read(Path(config.getoption("resume")))
    config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
    items[:] = [item for item in items if item.nodeid not in passed]
