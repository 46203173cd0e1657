# SPDX-License-Identifier: GPL-2.0
"""Measure the memory of a controller with 64 queues, and what 256 namespaces cost in time."""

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

_QUEUES, _NAMESPACES, _SAMPLES = 64, 256, 15
_PAGE_KIB = 4

# Figures, by their titles.
Sample = dict[str, float]

# Both drivers make a queue for each CPU, even if it is offline.
_MANY_QUEUES = Machine(cpus=_QUEUES, cmdline=["maxcpus=1"])
_MANY_DISKS = Machine(
    [Controller(namespaces=[Namespace(n + 1, MIB, null=True) for n in range(_NAMESPACES)])]
)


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
        if (queues := len(guest.glob(f"{driver.wait_for_disk().sysfs}/mq/[0-9]*"))) != _QUEUES:
            raise LabError(f"{driver.name} made {queues} queues.")
        return {f"KiB for a controller with {_QUEUES} queues": before - _free_kib(guest)}


def _longest_read(driver: Driver, nsid: int, action: str, *options: str) -> float:
    script = ("python3", "-I", "-S", "/opt/lab/longest_read.py")
    bystander = driver.wait_for_disk(nsid=nsid).path
    output = driver.guest.run(*script, bystander, "nvme", action, "/dev/nvme0", *options)
    return float(output.stdout) * 1000


def _times(driver: Driver) -> Sample:
    driver.guest.expect_log("resetting controller")
    start = time.monotonic()
    with driver.loaded():
        while len(driver.guest.glob("/dev/nvme*n*")) < _NAMESPACES:
            time.sleep(0.01)
        return {
            f"ms from modprobe to {_NAMESPACES} disks": (time.monotonic() - start) * 1000,
            # A driver that goes from disk to disk freezes the first one longest,
            "ms that a read waits while another of them is formatted": _longest_read(
                driver, 2, "format", "--namespace-id=1", "--lbaf=4", "--force"
            ),
            # and starts the last one latest.
            "ms that a read waits in a reset": _longest_read(driver, _NAMESPACES, "reset"),
        }


def _report(title: str, samples: dict[str, list[Sample]]) -> bool:
    """Print the medians and ranges, and return whether rnvme needs no more than C."""
    print(title)
    medians = []
    # The first of each fills caches, the emulator's among them.
    for name, (_, *rest) in samples.items():
        values = [sample[title] for sample in rest]
        medians.append(statistics.median(values))
        print(f"  {name:6}{medians[-1]:9,.0f}  ({min(values):,.0f} to {max(values):,.0f})")
    print(f"  {'ratio':6}{medians[1] / medians[0]:9.2f}", flush=True)
    return medians[1] <= medians[0]


def _compare(machine: Machine, measure: Callable[[Driver], Sample]) -> list[bool]:
    samples: dict[str, list[Sample]] = {C_DRIVER: [], RNVME: []}
    with Guest(machine) as guest:
        for _ in range(1 + _SAMPLES):
            for name in random.sample(list(samples), len(samples)):
                guest.allow(DEFAULT_SECONDS)
                samples[name].append(measure(Driver(guest, name)))
    return [_report(title, samples) for title in samples[RNVME][0]]


if __name__ == "__main__":
    try:
        met = _compare(_MANY_QUEUES, _memory) + _compare(_MANY_DISKS, _times)
    except LabError as error:
        progress.say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
    sys.exit(0 if all(met) else 1)
