# SPDX-License-Identifier: GPL-2.0
"""Turns a cell into a run of fio, and that run's output into a measurement."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benchmark.drives import Disk
from benchmark.preset import PAGE_SIZES, Cell, Preset
from benchmark.results import PERCENTILES, Measurement
from common.cli import ToolError
from common.fio import COMMAND, Options, job_file, parse_output
from common.system import System

# fio logs the IOPS this many times during a sample.
_TIMELINE_POINTS = 10
_REGISTERED = {"fixedbufs": True, "registerfiles": True}
_ENGINES: dict[str, Options] = {
    "psync": {"ioengine": "psync"},
    "libaio": {"ioengine": "libaio"},
    "io_uring": {"ioengine": "io_uring", **_REGISTERED},
    "polled": {"ioengine": "io_uring", **_REGISTERED, "hipri": True},
    "sqpoll": {"ioengine": "io_uring", **_REGISTERED, "sqthread_poll": 1},
    "io_uring_cmd": {"ioengine": "io_uring_cmd", "cmd_type": "nvme", **_REGISTERED},
}
# How /proc/mounts shows a hugetlbfs with each size of page.
_MOUNT_OPTIONS = {"2m": "pagesize=2M", "1g": "pagesize=1024M"}


def unsupported_reason(cell: Cell, disks: Sequence[Disk]) -> str | None:
    """Return why these disks cannot run a cell, or None if they can."""
    if cell.drives > len(disks):
        return "there are too few drives"
    for disk in disks[: cell.drives]:
        if cell.bytes % disk.block_size:
            return "the drive's blocks are larger"
        # The block layer does not split a passthrough command.
        if cell.engine == "io_uring_cmd" and cell.bytes > disk.max_transfer:
            return "one command cannot be so long"
    return None


@dataclass(frozen=True)
class Fio:
    """Runs fio on the machine that has the drives."""

    system: System
    #: A folder on that machine for the job file and fio's logs.
    folder: str
    preset: Preset

    @classmethod
    @contextmanager
    def in_temporary_folder(cls, system: System, preset: Preset) -> Iterator["Fio"]:
        """Yield an instance whose folder is deleted after the with block."""
        folder = system.run("mktemp", "--directory")
        try:
            yield cls(system, folder, preset)
        finally:
            system.run("rm", "-r", folder)

    def _run(
        self, shared: Options, jobs: Mapping[str, Options], *, writes: bool
    ) -> list[dict[str, Any]]:
        path = f"{self.folder}/job.fio"
        # If a node has vanished, fio must not create a plain file in /dev.
        self.system.write(path, job_file({"allow_file_create": 0, **shared}, jobs))
        safety = [] if writes else ["--readonly"]
        _, reports = parse_output(self.system.run(*COMMAND, *safety, path))
        return reports

    def fill(self, disk: Disk) -> None:
        """Write a whole disk. A drive reads unwritten blocks faster, without touching its media."""
        options = {"ioengine": "libaio", "direct": 1, "rw": "write", "bs": "1m", "iodepth": 8}
        self._run(options, {"fill": {"filename": f"/dev/{disk.name}", "end_fsync": 1}}, writes=True)

    def hugetlbfs(self, pages: str) -> str | None:
        """Return where a hugetlbfs with this page size is mounted, or raise. 4k needs none."""
        if pages not in _MOUNT_OPTIONS:
            return None
        # Skip mount points with characters that are special in /proc/mounts or in a job file.
        pattern = rf"^\S+ ([^\s\\:;#$]+) hugetlbfs \S*\b{_MOUNT_OPTIONS[pages]}\b"
        mount = re.search(pattern, self.system.read("/proc/mounts"), re.MULTILINE)
        if not mount:
            raise ToolError(
                f"cells with {pages} pages need a hugetlbfs: "
                f"mount --mkdir -t hugetlbfs -o {_MOUNT_OPTIONS[pages]} none /run/pages-{pages}"
            )
        return mount[1]

    def jobs(self, cell: Cell, disks: Sequence[Disk]) -> dict[str, Options]:
        """Return the options that differ between a cell's jobs, by the name of the job."""
        hugetlbfs = self.hugetlbfs(cell.pages)
        jobs: dict[str, Options] = {}
        for disk, index in itertools.product(disks, range(cell.jobs)):
            name = f"{disk.name}-{index}"
            node = disk.name.replace("nvme", "ng") if cell.engine == "io_uring_cmd" else disk.name
            options: dict[str, object] = {"filename": f"/dev/{node}"}
            if not cell.pattern.startswith("rand"):
                # Sequential jobs would otherwise all access the same blocks.
                options |= {"offset": f"{100 // cell.jobs * index}%", "offset_align": "1m"}
            if hugetlbfs:
                # Each job needs its own file. fio 3.39 crashes if threads share this option.
                options["iomem"] = f"mmaphuge:{hugetlbfs}/benchmark-{name}"
                options["hugepage-size"] = PAGE_SIZES[cell.pages]
            jobs[name] = options
        return jobs

    def _shared_options(self, cell: Cell, seed: int) -> Options:
        milliseconds = round(self.preset.seconds * 1000)
        return {
            **_ENGINES[cell.engine],
            # A generic node is a character device, which cannot be opened with O_DIRECT.
            "direct": int(cell.engine != "io_uring_cmd"),
            "rw": cell.pattern,
            "bs": cell.bytes,
            "iodepth": cell.depth,
            "norandommap": True,
            "randseed": seed,
            "time_based": True,
            "runtime": f"{milliseconds}ms",
            "ramp_time": f"{round(self.preset.warm_up * 1000)}ms",
            "group_reporting": True,
            "lat_percentiles": 1,
            "percentile_list": ":".join(map(str, PERCENTILES)),
            "write_iops_log": f"{self.folder}/job",
            "log_avg_msec": milliseconds // _TIMELINE_POINTS,
        }

    def _iops_log(self, job: int) -> list[int]:
        """Return the IOPS that a job has logged over time. fio numbers its jobs from 1."""
        lines = self.system.read(f"{self.folder}/job_iops.{job}.log").splitlines()
        return [int(line.split(",")[1]) for line in lines]

    def measure(self, cell: Cell, disks: Sequence[Disk], seed: int) -> Measurement:
        """Take one sample. For a cell that writes, this first discards all of each disk."""
        disks = disks[: cell.drives]
        if cell.writes:
            for disk in disks:
                self.system.run("blkdiscard", "--force", f"/dev/{disk.name}")
        jobs = self.jobs(cell, disks)
        # With group_reporting, there is one report for all jobs.
        (group,) = self._run(self._shared_options(cell, seed), jobs, writes=cell.writes)
        totals = group["write" if cell.writes else "read"]
        if not totals["total_ios"]:
            raise ToolError(f"fio did no I/O in {cell.label()}")

        logs = [self._iops_log(job + 1) for job in range(len(jobs))]
        # fio gives CPU time in percent of job_runtime, which is the sum over all jobs in ms.
        busy_us = (group["usr_cpu"] + group["sys_cpu"]) / 100 * group["job_runtime"] * 1000
        latencies_ns = totals["lat_ns"]["percentile"]
        return Measurement(
            iops=totals["iops"],
            cpu_us=busy_us / totals["total_ios"],
            latency_us=[latencies_ns[f"{percentile:f}"] / 1000 for percentile in PERCENTILES],
            job_iops=[sum(log) / max(len(log), 1) for log in logs],
            timeline=[sum(point) for point in zip(*logs, strict=False)],
        )
