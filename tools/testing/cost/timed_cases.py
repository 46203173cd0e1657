# SPDX-License-Identifier: GPL-2.0
"""What `make rate` times: the guest's commands for each case, and how to read their output.

The commands run after init.sh. They find the two sides' disks in $first and $second.
"""

import statistics
from dataclasses import dataclass

from common import fio
from cost.cases import CASES as COUNTED
from cost.cases import KIB, Case
from lab.errors import LabError

#: A time in nanoseconds for either side.
Pair = tuple[float, float]

# A system call takes microseconds in User-Mode Linux, so each has to carry many I/Os.
_BATCH, _BATCH_BYTES = 256, 8192 * KIB
_RUNS = 40


@dataclass(frozen=True)
class StopwatchCase:
    """A job of job.h. Its result is the median of many short runs."""

    counted: Case
    #: The highest ratio to the C driver's time that passes. Without one, a tie passes too.
    limit: float | None = None

    @property
    def name(self) -> str:
        """The name that `make cost` uses."""
        return self.counted.name

    @property
    def commands(self) -> str:
        """The guest's commands."""
        case = self.counted
        node = "/dev/ng" if case.operation == "passthrough" else "/dev/nvme"
        suffix = "_shared" if case.platform.is_shared else ""
        batch = max(case.batch, min(_BATCH, _BATCH_BYTES // case.size))
        is_linked = case.batch == 1 and case.operation != "pread"
        options = " polled" * case.polled + " linked" * is_linked
        rounds = 1 if case.batch == 1 else 8
        disks = f"{node}$first{suffix} {node}$second{suffix}"
        return f"./stopwatch {_RUNS} {disks} {case.operation} {case.size} {batch} {rounds}{options}"

    def parse(self, output: str) -> Pair:
        """Return the time of one I/O."""
        times = [float(word) for word in output.split()]
        return statistics.median(times[::2]), statistics.median(times[1::2])


@dataclass(frozen=True)
class FioCase:
    """Random reads by fio, polled and with registered buffers. Each side's best run counts."""

    name: str
    size: int
    is_passthrough: bool = False
    limit: float | None = None

    @property
    def commands(self) -> str:
        """The guest's commands."""
        depth = min(_BATCH, _BATCH_BYTES // self.size)
        shared = {
            "ioengine": "io_uring_cmd" if self.is_passthrough else "io_uring",
            "direct": int(not self.is_passthrough),
            "rw": "randread",
            "bs": self.size,
            "runtime": "50ms",
            "gtod_reduce": 1,
            "clocksource": "cpu",
            **dict.fromkeys(("iodepth", "iodepth_batch", "iodepth_batch_complete_min"), depth),
            **dict.fromkeys(("hipri", "fixedbufs", "registerfiles", "norandommap"), True),
            **dict.fromkeys(("time_based", "stonewall"), True),
        }
        node = "/dev/ng" if self.is_passthrough else "/dev/nvme"
        order = ("first", "second", "second", "first")
        jobs = {f"{side} {n}": {"filename": f"{node}${side}"} for n, side in enumerate(order)}
        return f'echo "{fio.job_file(shared, jobs)}" | {" ".join(fio.COMMAND)} -'

    def parse(self, output: str) -> Pair:
        """Return the time of one I/O."""
        messages, jobs = fio.parse_output(output)
        if not jobs or any(job["error"] or not job["read"]["iops"] for job in jobs):
            raise LabError(f"fio failed in {self.name}: {messages}")
        first, second = (
            max(job["read"]["iops"] for job in jobs if job["jobname"].startswith(side))
            for side in ("first", "second")
        )
        return 1e9 / first, 1e9 / second


@dataclass(frozen=True)
class StartUpCase:
    """The time from loading a driver until its disks exist. Each side needs a boot of its own."""

    name: str = "start-up"
    limit: float | None = 0.50
    disks: int = 256
    latency_us: int = 1000

    def script(self, driver: str) -> str:
        """Return the guest's whole script."""
        return f"""
            insmod null_controller.ko shared=0 namespaces={self.disks} latency_us={self.latency_us}
            echo {driver} >"$(function_of 0)/driver_override"
            # The host provides each page when it is first touched, which a real machine need not.
            head -c 150M /dev/zero >/tmp/pages && rm /tmp/pages
            start=$(date +%s%N)
            load {driver}
            echo $(($(date +%s%N) - start)) >out/{self.name}
            [ "$(echo /sys/block/nvme* | wc -w)" = {self.disks} ]
        """

    def parse(self, output: str) -> Pair:
        """Return the whole time, given the output of both boots."""
        first, second = map(float, output.split())
        return first, second


TimedCase = StopwatchCase | FioCase | StartUpCase

_LIMITS = {"read-512": 0.95, "polled": 0.95, "read-128k": 0.68, "passthru": 0.50}
_LIMITS |= {"passthru-32": 0.50}

CASES: tuple[TimedCase, ...] = (
    *(StopwatchCase(case, _LIMITS.get(case.name)) for case in COUNTED if case.can_be_timed),
    FioCase("fio-512", 512),
    FioCase("fio-128k", 128 * KIB),
    FioCase("fio-passthru", 4 * KIB, is_passthrough=True),
    StartUpCase(),
)
