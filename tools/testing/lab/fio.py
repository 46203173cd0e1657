# SPDX-License-Identifier: GPL-2.0
"""Running fio in a guest."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lab.guest import Guest, Job
from lab.vm import GuestError

#: fio's options; True stands for one that takes no value.
Options = Mapping[str, object]

#: Write blocks with checksums, then read them back.
VERIFY: Options = {"verify": "crc32c", "verify_fatal": 1, "verify_state_save": 0}


@dataclass(frozen=True)
class Totals:
    """What one job did in one direction."""

    ios: int
    size: int
    iops: float


@dataclass(frozen=True)
class Report:
    """What one job did."""

    name: str
    read: Totals
    write: Totals
    #: Errors that continue_on_error let pass.
    errors: int


def _section(name: str, options: Options) -> str:
    lines = (key if value is True else f"{key}={value}" for key, value in options.items())
    return "\n".join([f"[{name}]", *lines, ""])


def _totals(side: Mapping[str, Any]) -> Totals:
    return Totals(side["total_ios"], side["io_bytes"], side["iops"])


def _report(job: Mapping[str, Any]) -> Report:
    return Report(
        job["jobname"], _totals(job["read"]), _totals(job["write"]), job.get("total_err", 0)
    )


def start_file(guest: Guest, job_file: str, *options: str) -> Job:
    """Start a job file that is in the guest."""
    return guest.start("fio", "--output-format=json", "--eta=never", *options, job_file)


def start(guest: Guest, jobs: Mapping[str, Options], **common: object) -> Job:
    """Start jobs by name. They run side by side unless they say stonewall."""
    # Threads start much faster than processes in an emulator.
    sections = {"global": {"thread": True, "direct": 1, "disk_util": 0, **common}, **jobs}
    text = "".join(_section(name, options) for name, options in sections.items())
    path = f"/tmp/{abs(hash(text))}.fio"
    guest.write(path, text)
    return start_file(guest, path)


def finish(job: Job) -> list[Report]:
    """Wait for fio. Raise unless it succeeded and every job did some I/O."""
    result = job.wait(check=False)
    notes, brace, rest = result.stdout.partition("{")
    jobs = json.JSONDecoder().raw_decode(brace + rest)[0]["jobs"] if brace else []
    idle = [
        each["jobname"]
        for each in jobs
        if not any(each[side]["total_ios"] for side in ("read", "write", "trim"))
    ]
    if result.status or idle or not jobs:
        raise GuestError(
            f"fio: status {result.status}, idle jobs {idle}:\n{notes}{result.stderr[:4000]}"
        )
    return [_report(each) for each in jobs]


def run(guest: Guest, jobs: Mapping[str, Options], **common: object) -> list[Report]:
    """Run jobs to their end."""
    return finish(start(guest, jobs, **common))
