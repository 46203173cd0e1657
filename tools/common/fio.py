# SPDX-License-Identifier: GPL-2.0
"""Writes fio's job files and reads its JSON output. The caller decides where fio runs."""

import json
from collections.abc import Mapping
from typing import Any

#: fio's options by name. The value True stands for an option that takes no value.
Options = Mapping[str, object]

#: The start of a command line whose output parse_output() can read.
COMMAND = ("fio", "--output-format=json", "--eta=never")


def job_file(shared: Options, jobs: Mapping[str, Options]) -> str:
    """Return the text of a job file, given the options of all jobs and those of each by name."""
    # Jobs are threads. Those start faster than processes, and cannot outlive a killed fio.
    sections = {"global": {"thread": True, "disk_util": 0, **shared}, **jobs}
    lines = []
    for name, options in sections.items():
        lines.append(f"[{name}]")
        lines += (key if value is True else f"{key}={value}" for key, value in options.items())
    return "\n".join([*lines, ""])


def parse_output(output: str) -> tuple[str, list[dict[str, Any]]]:
    """Return the messages that fio printed before its JSON report, and the report of each job.

    The list is empty if fio ended without a report.
    """
    messages, brace, rest = output.partition("{")
    if not brace:
        return messages, []
    report, _ = json.JSONDecoder().raw_decode(brace + rest)
    return messages, report["jobs"]
