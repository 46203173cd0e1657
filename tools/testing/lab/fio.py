# SPDX-License-Identifier: GPL-2.0
"""Runs fio in a guest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from common.fio import COMMAND, job_file, parse_output
from common.fio import Options as Options  # noqa: PLC0414
from lab.guest import Guest, Job
from lab.vm import GuestError

#: Options that make a job write blocks with checksums, and then read them back.
VERIFY: Options = {"verify": "crc32c", "verify_fatal": 1, "verify_state_save": 0}


@dataclass(frozen=True)
class Totals:
    """The reads or the writes of one job."""

    ios: int
    #: In bytes.
    size: int
    iops: float


@dataclass(frozen=True)
class Report:
    """The results of one job."""

    name: str
    read: Totals
    write: Totals
    #: The number of errors that the job has ignored because of continue_on_error.
    errors: int


def _report(job: Mapping[str, Any]) -> Report:
    read, write = (
        Totals(side["total_ios"], side["io_bytes"], side["iops"])
        for side in (job["read"], job["write"])
    )
    return Report(job["jobname"], read, write, job.get("total_err", 0))


def start_file(guest: Guest, path: str, *options: str) -> Job:
    """Start fio on a job file that is already in the guest."""
    return guest.start(*COMMAND, *options, path)


def start(guest: Guest, jobs: Mapping[str, Options], **shared: object) -> Job:
    """Start jobs, given by name, with direct I/O by default. They run in parallel."""
    text = job_file({"direct": 1, **shared}, jobs)
    path = f"/tmp/{abs(hash(text))}.fio"
    guest.write(path, text)
    return start_file(guest, path)


def finish(job: Job) -> list[Report]:
    """Wait for fio. Raise unless it succeeded and every job did some I/O."""
    result = job.wait(check=False)
    messages, jobs = parse_output(result.stdout)
    idle = [
        each["jobname"]
        for each in jobs
        if not any(each[side]["total_ios"] for side in ("read", "write", "trim"))
    ]
    if result.status or idle or not jobs:
        raise GuestError(
            f"fio: status {result.status}, idle jobs {idle}:\n{messages}{result.stderr[:4000]}"
        )
    return [_report(each) for each in jobs]


def run(guest: Guest, jobs: Mapping[str, Options], **shared: object) -> list[Report]:
    """Start jobs as start() does, and wait for them as finish() does."""
    return finish(start(guest, jobs, **shared))
