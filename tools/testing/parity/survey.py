# SPDX-License-Identifier: GPL-2.0
"""One driver's whole life on the machine, from load to unload, as facts."""

import re
from collections import Counter

from lab import udev
from lab.drivers import Driver
from parity import Facts, actions, state
from parity.drives import ADDRESSES
from parity.numbering import Numbering

_AUTOPROBE = "/sys/bus/pci/drivers_autoprobe"


def _load(driver: Driver, addresses: list[str], **parameters: object) -> None:
    """Bind one controller after the other, since parallel probes race for their numbers."""
    driver.guest.write(_AUTOPROBE, "0")
    driver.load(**parameters)
    driver.guest.write(_AUTOPROBE, "1")
    for address in addresses:
        driver.bind(address)


def prepare(driver: Driver) -> None:
    """Give the first disk a partition and a file system, for udev to make links to."""
    _load(driver, ADDRESSES[:1])
    path = driver.disk("plain").path
    driver.guest.run("sfdisk", "--wipe=always", path, stdin="label: gpt\nsize=4MiB,name=p\n")
    driver.guest.run("mkfs.ext4", "-qF", "-L", "label", f"{path}p1")
    driver.unload()


def _uevents(events: list[udev.Uevent]) -> Facts:
    """Return each device's events in order, and the order of those of one namespace."""
    facts: Facts = {}
    counts: Counter[str] = Counter()
    for event in events:
        path = event["DEVPATH"]
        # Modules and caches have the driver's name, and nothing listens for them.
        if not re.match("/devices/|/class/", path):
            continue
        name = f"uevent {path} #{counts[path]}"
        counts[path] += 1
        facts |= {f"{name} {variable}": value for variable, value in event.items()}
        if node := re.search(r"/(?:nvme|ng)(\d+n\d+)$", path):
            order = f"uevent order nvme{node[1]}"
            facts[order] = f"{facts.get(order, '')}{event['ACTION']} {event['SUBSYSTEM']}; "
    return facts


def survey(driver: Driver, *, act: bool, **parameters: object) -> Facts:
    """Load a driver, look at it, put it to work if act is set, and unload it."""
    guest = driver.guest
    with udev.listening(guest) as listener:
        with udev.running(guest):
            _load(driver, ADDRESSES, **parameters)
            numbering = Numbering(guest)
            udev.settle(guest)
            facts = state.files(guest) | state.udev(guest) | state.tools(guest, numbering)
        facts |= state.parameters(guest) | state.disk_numbers(guest, numbering)
        if act:
            # Without udev, which would read the disks at times of its own.
            facts |= actions.failures(guest, numbering)
            facts |= actions.stores(guest, numbering)
            facts |= actions.changes(guest, numbering, listener)
            facts |= actions.ioctls(guest, numbering)
        driver.unload()
        facts |= _uevents(listener.take())
    facts["left behind"] = " ".join(guest.glob("/dev/n[vg]*") + guest.glob("/sys/class/nvme*"))
    return numbering.normalise(facts)
