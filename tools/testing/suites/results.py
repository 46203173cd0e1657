# SPDX-License-Identifier: GPL-2.0
"""One driver's results, saved as they come so that an interrupted run can go on."""

import json
from dataclasses import dataclass
from pathlib import Path

from suites.suite import Case, Verdict


@dataclass(frozen=True)
class Result:
    """How a case ended, and what the suite or the lab said about it."""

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
        """Return a case's result, if it has a whole one."""
        try:
            saved = json.loads(self._path(case, "json").read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return Result(Verdict(saved["verdict"]), saved["seconds"], saved["output"])

    def put(self, case: Case, result: Result, log: str) -> None:
        """Save a case's result."""
        self._path(case, "log").parent.mkdir(parents=True, exist_ok=True)
        self._path(case, "log").write_text(log)
        saved = {**vars(result), "verdict": result.verdict.value}
        self._path(case, "json").write_text(json.dumps(saved))

    def forget(self, case: Case) -> None:
        """Have a case run again."""
        self._path(case, "json").unlink(missing_ok=True)

    def is_due(self, case: Case, seconds: float) -> bool:
        """Whether a case has yet to run, or ran out of less time than it would get now."""
        result = self.get(case)
        return not result or (result.verdict == Verdict.TIMEOUT and result.seconds < seconds)
