# SPDX-License-Identifier: GPL-2.0
"""Measure the memory of a controller with 64 queues, and what 256 namespaces cost in time."""

import functools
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


def _memory(driver: Driver) -> float:
    guest, address = driver.guest, driver.guest.address_of()
    with driver.loaded():
        driver.unbind(address)
        before = _free_kib(guest)
        driver.bind(address)
        if (queues := len(guest.glob(f"{driver.wait_for_disk().sysfs}/mq/[0-9]*"))) != _QUEUES:
            raise LabError(f"{driver.name} made {queues} queues.")
        return before - _free_kib(guest)


def _time_to_disks(driver: Driver) -> float:
    start = time.monotonic()
    with driver.loaded():
        while len(driver.guest.glob("/dev/nvme*n*")) < _NAMESPACES:
            time.sleep(0.01)
        return (time.monotonic() - start) * 1000


def _pause(action: str, driver: Driver) -> float:
    with driver.loaded():
        driver.guest.vm.wait_until(lambda: len(driver.disks()) == _NAMESPACES, "the disks")
        script = ("python3", "-I", "-S", "/opt/lab/longest_read.py")
        bystander = driver.wait_for_disk(nsid=_NAMESPACES).path
        options = ("--namespace-id=1", "--lbaf=4", "--force") if action == "format" else ()
        driver.guest.expect_log("resetting controller")
        output = driver.guest.run(*script, bystander, "nvme", action, "/dev/nvme0", *options)
        return float(output.stdout) * 1000


def _compare(title: str, machine: Machine, measure: Callable[[Driver], float]) -> bool:
    """Print the medians and ranges, and return whether rnvme needs no more than C."""
    samples: dict[str, list[float]] = {C_DRIVER: [], RNVME: []}
    with Guest(machine) as guest:
        for _ in range(1 + _SAMPLES):
            for name in random.sample(list(samples), len(samples)):
                guest.allow(DEFAULT_SECONDS)
                samples[name].append(measure(Driver(guest, name)))
    print(title)
    medians = []
    # The first of each fills caches, the emulator's among them.
    for name, (_, *values) in samples.items():
        medians.append(statistics.median(values))
        print(f"  {name:6}{medians[-1]:9,.0f}  ({min(values):,.0f} to {max(values):,.0f})")
    print(f"  {'ratio':6}{medians[1] / medians[0]:9.2f}", flush=True)
    return medians[1] <= medians[0]


if __name__ == "__main__":
    try:
        met = [
            _compare(f"KiB for a controller with {_QUEUES} queues", _MANY_QUEUES, _memory),
            _compare(f"ms from modprobe to {_NAMESPACES} disks", _MANY_DISKS, _time_to_disks),
            *(
                _compare(
                    f"ms that a read of another of {_NAMESPACES} disks waits for a {action}",
                    _MANY_DISKS,
                    functools.partial(_pause, action),
                )
                for action in ("format", "reset")
            ),
        ]
    except LabError as error:
        progress.say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
    sys.exit(0 if all(met) else 1)
