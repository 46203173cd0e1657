# SPDX-License-Identifier: GPL-2.0
"""Takes a driver from load to unload, and records everything that user space sees."""

import re
from collections import Counter

from lab import udev
from lab.drivers import Driver
from parity import Observations, actions, state
from parity.drives import ADDRESSES
from parity.numbering import Numbering

_AUTOPROBE = "/sys/bus/pci/drivers_autoprobe"


def _load(driver: Driver, addresses: list[str], **parameters: object) -> None:
    """Load a driver and bind the controllers in order. Parallel probes would race for names."""
    driver.guest.write(_AUTOPROBE, "0")
    driver.load(**parameters)
    driver.guest.write(_AUTOPROBE, "1")
    for address in addresses:
        driver.bind(address)


def prepare(driver: Driver) -> None:
    """Give the first disk a partition and a file system, so that udev makes symlinks for them."""
    _load(driver, ADDRESSES[:1])
    path = driver.disk("plain").path
    driver.guest.run("sfdisk", "--wipe=always", path, stdin="label: gpt\nsize=4MiB,name=p\n")
    driver.guest.run("mkfs.ext4", "-qF", "-L", "label", f"{path}p1")
    driver.unload()


def _uevents(events: list[udev.Uevent]) -> Observations:
    """Return each device's uevents in order, and the order among a namespace's two nodes."""
    seen: Observations = {}
    counts: Counter[str] = Counter()
    for event in events:
        path = event["DEVPATH"]
        # Skip modules, drivers and slab caches, whose paths contain the driver's name.
        if not re.match("/devices/|/class/", path):
            continue
        name = f"uevent {path} #{counts[path]}"
        counts[path] += 1
        seen |= {f"{name} {variable}": value for variable, value in event.items()}
        if node := re.search(r"/(?:nvme|ng)(\d+n\d+)$", path):
            order = f"uevent order nvme{node[1]}"
            seen[order] = f"{seen.get(order, '')}{event['ACTION']} {event['SUBSYSTEM']}; "
    return seen


def observe(driver: Driver, *, act: bool, **parameters: object) -> Observations:
    """Load a driver, record its state, run actions.py if `act` is set, and unload it."""
    guest = driver.guest
    with udev.listening(guest) as listener:
        with udev.running(guest):
            _load(driver, ADDRESSES, **parameters)
            numbering = Numbering(guest)
            udev.settle(guest)
            seen = state.files(guest) | state.udev(guest) | state.tools(guest, numbering)
        seen |= state.parameters(guest) | state.disk_numbers(guest, numbering)
        if act:
            # udev is stopped for these, since it would read the disks at unpredictable times.
            seen |= actions.failures(guest, numbering)
            seen |= actions.sysfs_writes(guest, numbering)
            seen |= actions.changes(guest, numbering, listener)
            seen |= actions.ioctls(guest, numbering)
        driver.unload()
        seen |= _uevents(listener.take())
    seen["left behind"] = " ".join(guest.glob("/dev/n[vg]*") + guest.glob("/sys/class/nvme*"))
    return numbering.normalise(seen)
