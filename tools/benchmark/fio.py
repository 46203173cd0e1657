# SPDX-License-Identifier: GPL-2.0
"""One run of fio, and what is kept of it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from benchmark import BenchmarkError
from benchmark.drives import Disk
from benchmark.preset import PAGE_SIZES, Cell, Preset
from benchmark.results import PERCENTILES, Figures
from benchmark.system import System

_POINTS_IN_TIME = 10
_ENGINES = {
    "psync": ["ioengine=psync"],
    "libaio": ["ioengine=libaio"],
    "io_uring": ["ioengine=io_uring", "fixedbufs", "registerfiles"],
    "polled": ["ioengine=io_uring", "fixedbufs", "registerfiles", "hipri"],
    "sqpoll": ["ioengine=io_uring", "fixedbufs", "registerfiles", "sqthread_poll=1"],
    "io_uring_cmd": ["ioengine=io_uring_cmd", "cmd_type=nvme", "fixedbufs", "registerfiles"],
}
_MOUNT_OPTIONS = {"2m": "pagesize=2M", "1g": "pagesize=1024M"}


def obstacle(cell: Cell, disks: Sequence[Disk]) -> str | None:
    """Say why these disks cannot run a cell, if they cannot."""
    if cell.drives > len(disks):
        return "there are too few drives"
    for disk in disks[: cell.drives]:
        if cell.bytes % disk.block_size:
            return "the drive's blocks are larger"
        if cell.engine == "io_uring_cmd" and cell.bytes > disk.max_transfer:
            return "one command cannot be so long"
    return None


@dataclass(frozen=True)
class Fio:
    """fio on a machine, with a folder there for its logs."""

    system: System
    folder: str
    preset: Preset

    @classmethod
    @contextmanager
    def of(cls, system: System, preset: Preset) -> Iterator["Fio"]:
        """Have a temporary folder for a block."""
        folder = system.run("mktemp", "--directory").strip()
        try:
            yield cls(system, folder, preset)
        finally:
            system.run("rm", "-r", folder)

    def fill(self, disk: Disk) -> None:
        """Write all of a disk, since a drive reads blocks that were never written too fast."""
        options = ("rw=write", "bs=1m", "iodepth=8", "ioengine=libaio", "direct=1", "end_fsync=1")
        # As a process of its own, the job would outlive an interrupted fio.
        words = (
            "name=fill",
            "thread",
            f"filename=/dev/{disk.name}",
            "allow_file_create=0",
            *options,
        )
        self.system.run("fio", *(f"--{word}" for word in words))

    def memory(self, pages: str) -> list[str]:
        """Return the options for buffers in such pages. Raise if the machine has none."""
        if pages not in _MOUNT_OPTIONS:
            return []
        pattern = rf"^\S+ ([^\s\\:]+) hugetlbfs \S*\b{_MOUNT_OPTIONS[pages]}\b"
        mount = re.search(pattern, self.system.read("/proc/mounts"), re.MULTILINE)
        if not mount:
            raise BenchmarkError(
                f"cells with {pages} pages need a hugetlbfs: "
                f"mount --mkdir -t hugetlbfs -o {_MOUNT_OPTIONS[pages]} none /run/pages-{pages}"
            )
        return [f"iomem=mmaphuge:{mount[1]}/benchmark", f"hugepage-size={PAGE_SIZES[pages]}"]

    def _options(self, cell: Cell, disks: Sequence[Disk], seed: int) -> list[str]:
        milliseconds = round(self.preset.seconds * 1000)
        is_passthrough = cell.engine == "io_uring_cmd"
        options = [
            *("output-format=json", "eta=never", "thread", "group_reporting", "disk_util=0"),
            *([] if cell.writes else ["readonly"]),
            *("allow_file_create=0", f"direct={int(not is_passthrough)}"),
            *("norandommap", f"randseed={seed}", "time_based", f"runtime={milliseconds}ms"),
            f"ramp_time={round(self.preset.warm_up * 1000)}ms",
            *("lat_percentiles=1", f"percentile_list={':'.join(map(str, PERCENTILES))}"),
            f"write_iops_log={self.folder}/job",
            f"log_avg_msec={milliseconds // _POINTS_IN_TIME}",
            *(f"rw={cell.pattern}", f"bs={cell.bytes}", f"iodepth={cell.depth}"),
            *(f"numjobs={cell.jobs}", *_ENGINES[cell.engine], *self.memory(cell.pages)),
        ]
        if not cell.pattern.startswith("rand"):
            # Sequential jobs would otherwise all go over the same blocks.
            options += [f"offset_increment={100 // cell.jobs}%", "offset_align=1m"]
        for disk in disks:
            node = disk.name.replace("nvme", "ng") if is_passthrough else disk.name
            options += [f"name={disk.name}", f"filename=/dev/{node}"]
        return [f"--{option}" for option in options]

    def _log(self, job: int) -> list[int]:
        lines = self.system.read(f"{self.folder}/job_iops.{job}.log").splitlines()
        return [int(line.split(",")[1]) for line in lines]

    def measure(self, cell: Cell, disks: Sequence[Disk], seed: int) -> Figures:
        """Take one sample. Before writing, this discards all that the disks hold."""
        disks = disks[: cell.drives]
        for disk in disks if cell.writes else ():
            self.system.run("blkdiscard", "--force", f"/dev/{disk.name}")
        output = self.system.run("fio", *self._options(cell, disks, seed))
        # fio puts its notes before the report.
        (group,) = json.JSONDecoder().raw_decode(output[output.find("{") :])[0]["jobs"]
        totals = group["write" if cell.writes else "read"]
        if not totals["total_ios"]:
            raise BenchmarkError(f"fio did no I/O in {cell.label()}")

        logs = [self._log(job + 1) for job in range(cell.jobs * cell.drives)]
        timeline: Counter[int] = Counter()
        for log in logs:
            timeline.update(dict(enumerate(log[: min(map(len, logs))])))
        busy_us = (group["usr_cpu"] + group["sys_cpu"]) / 100 * group["job_runtime"] * 1000
        latencies = totals["lat_ns"]["percentile"]
        return Figures(
            iops=totals["iops"],
            cpu_us=busy_us / totals["total_ios"],
            latency_us=[latencies[f"{each:f}"] / 1000 for each in PERCENTILES],
            job_iops=[sum(log) / max(len(log), 1) for log in logs],
            timeline=list(timeline.values()),
        )
