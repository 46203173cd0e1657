# SPDX-License-Identifier: GPL-2.0
"""Disturbances that take CPUs offline or put memory under pressure."""

import re

from lab import fio
from lab.machine import KIB, MIB
from stress import resets, traffic
from stress.harness import Harness

_CPUS = "/sys/devices/system/cpu"
_HUGE_PAGES = "/proc/sys/vm/nr_hugepages"
_HUGE_PAGE = 2 * MIB
_MIN_FREE = "/proc/sys/vm/min_free_kbytes"
# The value for min_free_kbytes. kswapd allocates its swap tables from this reserve, and warns if
# I/O in flight has already used half of it.
_RESERVE = 32 * MIB
# How much memory stays available once huge pages have taken the rest.
_LEFT_FREE = 32 * MIB
# By how much the test file exceeds MemAvailable, in successive tries. That figure is an estimate,
# so a slightly larger file may still fit in memory.
_EXCESS_SIZES = (16 * MIB, 64 * MIB, 256 * MIB)
_OOM_DUMP = "/proc/sys/vm/oom_dump_tasks"
# Each child makes itself the OOM killer's first choice, and allocates until it is killed.
_MEMORY_HOG = """
import os
while True:
    if not os.fork():
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
        held = []
        while True:
            held.append(b"x" * 200_000)
    os.wait()
"""


def cpu_hotplug(harness: Harness) -> None:
    """Take every CPU but the first offline, and bring them back."""
    guest, count = harness.guest, harness.guest.machine.cpus
    guest.allow_warnings(r"IRQ ?\d+: .*affinity", "NOHZ tick-stop")
    for online, expected in ((0, "0"), (1, f"0-{count - 1}")):
        with harness.expect_io_continues(), harness.expect_no_reset():
            for cpu in harness.random.sample(range(1, count), count - 1):
                guest.write(f"{_CPUS}/cpu{cpu}/online", str(online))
        assert guest.read(f"{_CPUS}/online") == expected


def _read_counter(harness: Harness, file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:? +(\d+)", harness.guest.read(file), re.MULTILINE)[0])


def swap(harness: Harness) -> None:
    """Write and verify a tmpfs file that overflows into swap on the drive, during a reset."""
    guest, swap_disk = harness.guest, harness.idle_disk().path

    def available() -> int:
        return _read_counter(harness, "/proc/meminfo", "MemAvailable") * KIB

    def pages(direction: str) -> int:
        return _read_counter(harness, "/proc/vmstat", f"pswp{direction}")

    def write_and_verify(size: int) -> None:
        hog = {"filename": "/tmp/hog", "size": size, "direct": 0, "bs": "64k"}
        job = fio.start(guest, {"hog": hog}, rw="write", fallocate="none", **traffic.VERIFY)
        # A file that fits in memory after all causes no swapping.
        open_files = f"/proc/{job.pid}/fd/*"
        guest.vm.wait_until(
            lambda: pages("out") > written or not guest.glob(open_files), "swapping"
        )
        resets.reset(harness)
        fio.finish(job)

    harness.ensure_traffic()
    guest.run("sh", "-c", 'mkswap "$0" && swapon "$0"', swap_disk)
    written, read = pages("out"), pages("in")
    # Reserving huge pages uses memory up without the time that it takes to touch it.
    with (
        harness.override(_MIN_FREE, _RESERVE // KIB),
        harness.override(_HUGE_PAGES, (available() - _LEFT_FREE) // _HUGE_PAGE),
    ):
        room = available()
        for excess in _EXCESS_SIZES:
            write_and_verify(room + excess)
            if pages("in") > read:
                break
    assert pages("in") > read, "nothing came back from swap"
    guest.run("sh", "-c", 'rm /tmp/hog && swapoff "$0"', swap_disk)


def out_of_memory(harness: Harness) -> None:
    """Change the number of queues in a reset, and change it back, while the OOM killer is busy."""
    guest = harness.guest
    # Any part of the kernel may warn of a failed allocation. A bug report still fails the test.
    guest.allow_warnings("")
    schedulers = [f"{folder}/queue/scheduler" for folder in harness.mq_folders()]
    harness.ensure_traffic()
    for path in schedulers:
        guest.write(path, "mq-deadline")
    surplus = _read_counter(harness, "/proc/meminfo", "MemAvailable") * KIB - 2 * _LEFT_FREE
    with harness.override(_HUGE_PAGES, surplus // _HUGE_PAGE), harness.override(_OOM_DUMP, 0):
        kills = _read_counter(harness, "/proc/vmstat", "oom_kill")
        hog = guest.start("python3", "-I", "-S", "-c", _MEMORY_HOG)
        guest.vm.wait_until(
            lambda: _read_counter(harness, "/proc/vmstat", "oom_kill") > kills, "a kill"
        )
        with harness.override(harness.driver.parameter_path("write_queues"), 1):
            _reset_without_memory(harness)
        _reset_without_memory(harness)
        hog.signal()
        hog.wait(check=False)
    for path in schedulers:
        guest.write(path, "none")
    harness.ensure_traffic()


def _reset_without_memory(harness: Harness) -> None:
    """Reset the controller. Unlike resets.reset(), this lets the driver take several attempts."""
    harness.guest.write(f"{harness.driver.controller()}/reset_controller", "1")
    assert harness.guest.read(f"{harness.driver.controller()}/state") == "live"
