# SPDX-License-Identifier: GPL-2.0
"""Taking CPUs and memory away."""

import re

from lab import fio
from lab.machine import KIB, MIB
from stress import resets, traffic
from stress.rig import Rig

_CPUS = "/sys/devices/system/cpu"
_HUGE_PAGES = "/proc/sys/vm/nr_hugepages"
_HUGE_PAGE = 2 * MIB
_MIN_FREE = "/proc/sys/vm/min_free_kbytes"
# kswapd takes its swap tables from this reserve, and warns if I/O in flight has used half of it.
_RESERVE = 32 * MIB
_LEFT_FREE = 32 * MIB
# MemAvailable is an estimate, so a file that is only somewhat larger may still fit.
_OVERDRAFTS = (16 * MIB, 64 * MIB, 256 * MIB)
_OOM_DUMP = "/proc/sys/vm/oom_dump_tasks"
# Each child offers itself to the OOM killer, and takes memory until that comes.
_HOG = """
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


def cpu_hotplug(rig: Rig) -> None:
    """Take every CPU but the first offline, and bring them back."""
    guest, count = rig.guest, rig.guest.machine.cpus
    guest.expect_log(r"IRQ ?\d+: .*affinity", "NOHZ tick-stop")
    for online, expected in ((0, "0"), (1, f"0-{count - 1}")):
        with rig.unnoticed(), rig.resets("", 0):
            for cpu in rig.random.sample(range(1, count), count - 1):
                guest.write(f"{_CPUS}/cpu{cpu}/online", str(online))
        assert guest.read(f"{_CPUS}/online") == expected


def _counter(rig: Rig, file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:? +(\d+)", rig.guest.read(file), re.MULTILINE)[0])


def swap(rig: Rig) -> None:
    """Verify more data than fits in memory, with swap on the drive, and reset it meanwhile."""
    guest, spare = rig.guest, rig.spare().path

    def available() -> int:
        return _counter(rig, "/proc/meminfo", "MemAvailable") * KIB

    def pages(direction: str) -> int:
        return _counter(rig, "/proc/vmstat", f"pswp{direction}")

    def outgrow(size: int) -> None:
        hog = {"filename": "/tmp/hog", "size": size, "direct": 0, "bs": "64k"}
        job = fio.start(guest, {"hog": hog}, rw="write", fallocate="none", **traffic.VERIFY)
        guest.vm.wait_until(lambda: pages("out") > written, "swapping")
        resets.reset(rig)
        fio.finish(job)

    rig.traffic()
    guest.run("sh", "-c", 'mkswap "$0" && swapon "$0"', spare)
    written, read = pages("out"), pages("in")
    # Reserving huge pages uses memory up without the time that it takes to touch it.
    with (
        rig.setting(_MIN_FREE, _RESERVE // KIB),
        rig.setting(_HUGE_PAGES, (available() - _LEFT_FREE) // _HUGE_PAGE),
    ):
        room = available()
        for overdraft in _OVERDRAFTS:
            outgrow(room + overdraft)
            if pages("in") > read:
                break
    assert pages("in") > read, "nothing came back from swap"
    guest.run("sh", "-c", 'rm /tmp/hog && swapoff "$0"', spare)


def out_of_memory(rig: Rig) -> None:
    """Move the disks to other queues and back, while programs keep running into the OOM killer."""
    guest = rig.guest
    # Whoever misses memory may say so. Bug reports still fail the test.
    guest.expect_log("")
    schedulers = [f"{disk.sysfs}/queue/scheduler" for disk in rig.driver.disks().values()]
    rig.traffic()
    for path in schedulers:
        guest.write(path, "mq-deadline")
    spare = _counter(rig, "/proc/meminfo", "MemAvailable") * KIB - 2 * _LEFT_FREE
    with rig.setting(_HUGE_PAGES, spare // _HUGE_PAGE), rig.setting(_OOM_DUMP, 0):
        kills = _counter(rig, "/proc/vmstat", "oom_kill")
        hog = guest.start("python3", "-I", "-S", "-c", _HOG)
        guest.vm.wait_until(lambda: _counter(rig, "/proc/vmstat", "oom_kill") > kills, "a kill")
        with rig.setting(rig.driver.parameter_path("write_queues"), 1):
            _reset_in_want(rig)
        _reset_in_want(rig)
        hog.signal()
        hog.wait(check=False)
    for path in schedulers:
        guest.write(path, "none")
    rig.traffic()


def _reset_in_want(rig: Rig) -> None:
    """Unlike `resets.reset`, this allows a bring-up to take several attempts."""
    rig.guest.write(f"{rig.driver.controller()}/reset_controller", "1")
    assert rig.guest.read(f"{rig.driver.controller()}/state") == "live"
