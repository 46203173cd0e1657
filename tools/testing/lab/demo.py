# SPDX-License-Identifier: GPL-2.0
"""`make run`: verifies data on ext4 with each driver in turn, and compares the two."""

import shlex

from lab import fio, module, progress, qemu
from lab.drivers import Driver
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import GIB, MIB, Controller, Machine, Namespace

_MACHINE = Machine([Controller(namespaces=[Namespace(size=GIB)])])
_JOBS = "/opt/samples/fio"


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
        reads = _fio(guest, "read.fio", f"--filename={disk.path}")
        rows = {
            "disk": disk.path,
            "I/O queues": str(len(guest.glob(f"{disk.sysfs}/mq/*"))),
            "largest request, KiB": guest.read(f"{disk.sysfs}/queue/max_hw_sectors_kb"),
            "verified on ext4, MiB": str(sum(job.read.size for job in verified) // MIB),
            **{f"{job.name}, IOPS": f"{job.read.iops:,.0f}" for job in reads},
        }
        print(f"guest# rmmod {driver.name}", flush=True)
    guest.check_log()
    return rows


def main() -> int:
    """Run the demonstration and print its table."""
    progress.say("building the module and booting a guest")
    with Guest(_MACHINE) as guest:
        ours = _exercise(Driver(guest))
        theirs = _exercise(Driver(guest, module.C_DRIVER))
    print(f"\n{'':32}{module.driver_under_test():>14}{'nvme (C)':>14}")
    for row, value in ours.items():
        print(f"{row:32}{value:>14}{theirs[row]:>14}")
    how = "KVM" if qemu.uses_kvm(_MACHINE) else "an emulated CPU"
    print(
        f"\nIOPS on {how} with an emulated drive are mostly noise; 'make cost' counts instructions."
    )
    return 0
