# SPDX-License-Identifier: GPL-2.0
"""`make footprint`: the memory of a controller with 64 queues, and pauses with 256 namespaces.

The times are taken by a guest whose clock advances with the instructions that it executes, so they
do not depend on the speed or the load of the host. The host's delays enter only while the whole
guest waits for the drive. They can only lengthen a sample, so the shortest sample counts.
"""

import random
import re
import statistics
import sys
import time
from collections.abc import Callable

from lab import progress
from lab.drivers import Driver
from lab.errors import LabError
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER, RNVME

_QUEUES, _NAMESPACES = 64, 256
_MEMORY_SAMPLES, _TIME_SAMPLES = 15, 7
_PAGE_KIB = 4

#: The figures of one measurement, by their titles.
Sample = dict[str, float]
#: Turns a figure's samples into the one value that is compared.
Summary = Callable[[list[float]], float]

# Both drivers make a queue for each CPU, even if it is offline.
_MANY_QUEUES = Machine(kernel="distribution", cpus=_QUEUES, cmdline=["maxcpus=1"])
_MANY_DISKS = Machine(
    [Controller(namespaces=[Namespace(n + 1, MIB, null=True) for n in range(_NAMESPACES)])],
    kernel="distribution",
    icount=True,
    # At 16 ns for an instruction, the guest's own work far outweighs the host's delays.
    icount_shift=4,
)

_PYTHON = ("python3", "-I", "-S")


def _free_kib(guest: Guest) -> int:
    # Some memory is freed only after a grace period, or by a work item.
    time.sleep(1)
    guest.write("/proc/sys/vm/drop_caches", "3")
    # Free pages are in the zones, and in each CPU's lists.
    counts = re.findall(r"(?:pages free|count:) +(\d+)", guest.read("/proc/zoneinfo"))
    return sum(map(int, counts)) * _PAGE_KIB


def _memory(driver: Driver) -> Sample:
    guest, address = driver.guest, driver.guest.address_of()
    with driver.loaded():
        driver.unbind(address)
        before = _free_kib(guest)
        driver.bind(address)
        queues = len(guest.glob(f"{driver.wait_for_disk().sysfs}/mq/[0-9]*"))
        if queues != _QUEUES:
            raise LabError(f"{driver.name} made {queues} queues.")
        return {f"KiB for a controller with {_QUEUES} queues": before - _free_kib(guest)}


def _longest_read_ms(driver: Driver, disk: str, action: str, *options: str) -> float:
    """Return the longest wait for a read of a disk while nvme-cli acts on the controller."""
    command = ("nvme", action, "/dev/nvme0", *options)
    return (
        float(driver.guest.run(*_PYTHON, "/opt/lab/longest_read.py", disk, *command).stdout) * 1e3
    )


def _times(driver: Driver) -> Sample:
    guest = driver.guest
    guest.allow_warnings("resetting controller")
    driver.load()
    # A driver that goes from disk to disk freezes the first one longest in a Format, and restarts
    # the last one latest after a reset.
    first, last = (driver.wait_for_disk(nsid=nsid).path for nsid in (2, _NAMESPACES))
    in_format = _longest_read_ms(driver, first, "format", "--namespace-id=1", "--lbaf=4", "--force")
    in_reset = _longest_read_ms(driver, last, "reset")
    driver.unload()
    return {
        "ms that a read waits while another disk is formatted": in_format,
        "ms that a read waits in a reset": in_reset,
    }


def _report(title: str, samples: dict[str, list[Sample]], summary: Summary) -> bool:
    """Print a figure and its range for each driver. Return whether rnvme needs no more than C."""
    print(title)
    figures = {}
    for name, taken in samples.items():
        values = [sample[title] for sample in taken]
        figures[name] = summary(values)
        print(f"  {name:6}{figures[name]:9,.0f}  ({min(values):,.0f} to {max(values):,.0f})")
    print(f"  {'ratio':6}{figures[RNVME] / figures[C_DRIVER]:9.2f}", flush=True)
    return figures[RNVME] <= figures[C_DRIVER]


def _compare(
    machine: Machine, measure: Callable[[Driver], Sample], count: int, summary: Summary
) -> list[bool]:
    """Take `count` samples from each driver in random order, and report each figure."""
    samples: dict[str, list[Sample]] = {C_DRIVER: [], RNVME: []}
    with Guest(machine) as guest:
        for round_number in range(1 + count):
            for name in random.sample(list(samples), len(samples)):
                guest.set_timeout(DEFAULT_SECONDS)
                sample = measure(Driver(guest, name))
                # The first round only fills the guest's caches.
                if round_number:
                    samples[name].append(sample)
    return [_report(title, samples, summary) for title in samples[RNVME][0]]


if __name__ == "__main__":
    try:
        met = _compare(_MANY_QUEUES, _memory, _MEMORY_SAMPLES, statistics.median)
        met += _compare(_MANY_DISKS, _times, _TIME_SAMPLES, min)
    except LabError as error:
        progress.say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
    sys.exit(0 if all(met) else 1)
