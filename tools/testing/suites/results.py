# SPDX-License-Identifier: GPL-2.0
"""Saves each result of one driver at once, so that an interrupted run can be resumed."""

import json
from dataclasses import dataclass
from pathlib import Path

from suites.suite import Case, Verdict


@dataclass(frozen=True)
class Result:
    """The verdict of one case, its duration, and the output of the suite and the lab."""

    verdict: Verdict
    seconds: float
    output: str


@dataclass(frozen=True)
class Results:
    """A folder with a result and a log for each case."""

    folder: Path

    def _path(self, case: Case, suffix: str) -> Path:
        return self.folder / case.variant / f"{case.test}.{suffix}"

    def get(self, case: Case) -> Result | None:
        """Return a case's result, or None if its file is missing or truncated."""
        try:
            saved = json.loads(self._path(case, "json").read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return Result(Verdict(saved["verdict"]), saved["seconds"], saved["output"])

    def put(self, case: Case, result: Result, log: str) -> None:
        """Save a case's result and its log."""
        self._path(case, "log").parent.mkdir(parents=True, exist_ok=True)
        self._path(case, "log").write_text(log)
        saved = {**vars(result), "verdict": result.verdict.value}
        self._path(case, "json").write_text(json.dumps(saved))

    def forget(self, case: Case) -> None:
        """Delete a case's result, so that it runs again."""
        self._path(case, "json").unlink(missing_ok=True)

    def needs_run(self, case: Case, seconds: float) -> bool:
        """Return whether a case has no result, or timed out with a limit below `seconds`."""
        result = self.get(case)
        return not result or (result.verdict == Verdict.TIMEOUT and result.seconds < seconds)
