# SPDX-License-Identifier: GPL-2.0
"""`make run`: verifies data on ext4 with each driver in turn, and compares the two."""

import shlex
from collections import defaultdict

from benchmark.comparison import Difference
from lab import fio, module, progress, qemu
from lab.drivers import Driver
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import GIB, MIB, Controller, Machine, Namespace

_MACHINE = Machine([Controller(namespaces=[Namespace(size=GIB)])])
_JOBS = "/opt/samples/fio"
_ROUNDS = 6
#: The probability that no difference is reported between drivers that are equal.
_CONFIDENCE = 0.95


def _show(guest: Guest, *argv: str) -> None:
    print(f"guest# {shlex.join(argv)}", flush=True)
    guest.run(*argv)


def _fio(guest: Guest, job_file: str, target: str) -> list[fio.Report]:
    print(f"guest# fio {target} {_JOBS}/{job_file}", flush=True)
    return fio.finish(fio.start_file(guest, f"{_JOBS}/{job_file}", target))


def _exercise(driver: Driver) -> dict[str, str]:
    guest = driver.guest
    guest.set_timeout(DEFAULT_SECONDS)
    print(f"\nguest# modprobe {driver.name}", flush=True)
    with driver.loaded():
        disk = driver.disk()
        print(*(f"  {line}" for line in guest.log()), sep="\n")
        _show(guest, "mkfs.ext4", "-q", "-F", disk.path)
        _show(guest, "mount", disk.path, "/mnt")
        verified = _fio(guest, "verify.fio", "--directory=/mnt")
        _show(guest, "umount", "/mnt")
        _show(guest, "fsck.ext4", "-f", "-n", disk.path)
        rows = {
            "disk": disk.path,
            "I/O queues": str(len(guest.glob(f"{disk.sysfs}/mq/*"))),
            "largest request, KiB": guest.read(f"{disk.sysfs}/queue/max_hw_sectors_kb"),
            "verified on ext4, MiB": str(sum(job.read.size for job in verified) // MIB),
        }
        print(f"guest# rmmod {driver.name}", flush=True)
    guest.check_log()
    return rows


def _compare_reads(guest: Guest, ours: Driver, theirs: Driver) -> dict[str, Difference]:
    """Run the read jobs in rounds. The drivers take turns to go first, since the host drifts."""
    print(f"\nguest# fio --filename=DISK {_JOBS}/read.fio   ({_ROUNDS} times with each driver)")
    jobs = guest.read(f"{_JOBS}/read.fio").replace("runtime=2", "runtime=300ms")
    guest.write("/tmp/read.fio", jobs)
    iops: dict[str, dict[Driver, list[float]]] = defaultdict(lambda: {ours: [], theirs: []})
    for number in range(_ROUNDS):
        for driver in (ours, theirs) if number % 2 else (theirs, ours):
            guest.set_timeout(DEFAULT_SECONDS)
            with driver.loaded():
                job = fio.start_file(guest, "/tmp/read.fio", f"--filename={driver.disk().path}")
                for report in fio.finish(job):
                    iops[report.name][driver].append(report.read.iops)
    guest.check_log()
    level = 1 - (1 - _CONFIDENCE) / len(iops)
    return {name: Difference.of(it[theirs], it[ours], level) for name, it in iops.items()}


def main() -> int:
    """Run the demonstration and print its table."""
    progress.say("building the module and booting a guest")
    with Guest(_MACHINE) as guest:
        drivers = Driver(guest), Driver(guest, module.C_DRIVER)
        ours, theirs = map(_exercise, drivers)
        differences = _compare_reads(guest, *drivers)
    print(f"\n{'':32}{module.driver_under_test():>14}{'nvme (C)':>14}")
    for row, value in ours.items():
        print(f"{row:32}{value:>14}{theirs[row]:>14}")
    for name, difference in differences.items():
        figure = f"{difference.mean:+.0%} IOPS, to within {difference.margin:.0%}"
        print(f"{name:32}{'no clear difference' if difference.verdict == 'tie' else figure:>28}")
    how = "KVM" if qemu.uses_kvm(_MACHINE) else "an emulated CPU"
    print(f"\nOn {how}, the emulated drive takes most of the time. 'make rate' times the drivers.")
    return 0
