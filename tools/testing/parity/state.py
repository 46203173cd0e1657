# SPDX-License-Identifier: GPL-2.0
"""The facts that can be had by looking: files, udev's database and the output of tools."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from lab.guest import Guest
from parity import Facts
from parity.drives import ADDRESSES
from parity.numbering import Numbering

_TREES = (
    "/dev/nvme*",
    "/dev/ng*",
    "/sys/class/nvme*",
    "/sys/class/hwmon",
    "/sys/class/block/nvme*",
    "/sys/block/nvme*",
    "/sys/devices/virtual/nvme*",
    "/sys/devices/pci*/*/*/nvme",
)
# What tools call the name of a list's member.
_NAME_FIELDS = ("NameSpace", "Controller", "Subsystem", "Name", "name")


def _snapshot(guest: Guest, *patterns: str) -> dict[str, tuple[str, str]]:
    output = guest.run("python3", "-I", "-S", "/opt/lab/snapshot.py", *patterns).stdout
    return {path: (mode, value) for path, (mode, value) in json.loads(output).items()}


def files(guest: Guest) -> Facts:
    """Return the nodes, and the names, modes, bytes and links in sysfs."""
    facts = {}
    for path, (mode, value) in _snapshot(guest, *_TREES).items():
        name = f"{'node' if path.startswith('/dev') else 'sysfs'} {path}"
        facts[f"{name} mode"] = mode
        if path.endswith("/uevent"):
            pairs = (line.partition("=") for line in value.splitlines())
            facts |= {f"{name} {variable}": text for variable, _, text in pairs}
        else:
            facts[name] = value
    # These belong to the PCI core, but a driver can add to them.
    for address in ADDRESSES:
        facts |= {f"sysfs {path}": "" for path in guest.glob(f"/sys/bus/pci/devices/{address}/*")}
    interrupts = re.findall(r"nvme\d+q\d+", guest.read("/proc/interrupts"))
    return facts | {"interrupts": " ".join(sorted(interrupts))}


def disk_numbers(guest: Guest, numbering: Numbering) -> Facts:
    """Return what holds for disk numbers whoever wins the race: each is one NSID's, from 1 up."""
    subsystems: dict[str, set[tuple[int, str]]] = {}
    for disk, nsid in numbering.nsids.items():
        nqn = guest.read(f"/sys/block/{disk}/device/subsysnqn")
        subsystems.setdefault(nqn, set()).add((int(disk.rpartition("n")[2]), nsid))
    return {f"numbers {nqn}": str(sorted(n for n, _ in used)) for nqn, used in subsystems.items()}


def parameters(guest: Guest) -> Facts:
    """Return the module parameters, whichever module has them."""
    found = _snapshot(guest, "/sys/module/*nvme*/parameters/*")
    return {f"parameter {PurePosixPath(path).name}": " ".join(both) for path, both in found.items()}


def udev(guest: Guest) -> Facts:
    """Return each device's properties and links, and where the links lead."""
    found = _snapshot(guest, "/run/udev/data/[bc]*", "/dev/disk/*/*")
    facts = {}
    claims: Counter[str] = Counter()
    for path in (path for path in found if path.startswith("/run")):
        device = PurePosixPath(path).name[1:]
        for line in found[path][1].splitlines():
            kind, _, rest = line.partition(":")
            if kind == "E":
                variable, _, value = rest.partition("=")
                facts[f"udev {device} {variable}"] = value
            elif kind == "I":
                facts[f"udev {device} {kind}"] = rest
            else:
                facts[f"udev {device} {line}"] = ""
                claims[f"/dev/{rest}"] += kind == "S"
    for path, (mode, target) in found.items():
        if mode.startswith("l") and "by-diskseq" not in path:
            # Of several claimants, the last that udev handles gets the link.
            facts[f"link {path}"] = target if claims[path] == 1 else f"{claims[path]} claims"
    return facts


def _flatten(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _flatten(f"{name} {key}", member)
    elif isinstance(value, list) and value:
        for index, member in enumerate(value):
            fields = member if isinstance(member, dict) else {}
            label = next((fields[field] for field in _NAME_FIELDS if field in fields), index)
            yield from _flatten(f"{name} {label}", member)
    else:
        yield name, json.dumps(value)


def tools(guest: Guest, numbering: Numbering) -> Facts:
    """Return every field that the listing tools print, and how they end."""
    disks = [f"/dev/{name}" for name in numbering.nsids]
    commands = {
        "nvme-list": ["nvme", "list", "-v", "-o", "json"],
        "nvme-list-subsys": ["nvme", "list-subsys", "-v", "-o", "json"],
        "lsblk": ["lsblk", "--json", "--output-all", "--bytes", *disks],
    }
    for node in ("nvme0", "nvme1", "nvme3", "nvme4", "nvme6", numbering.disk(0, 2)):
        commands[f"smartctl {node}"] = ["smartctl", "-x", "-j", f"/dev/{node}"]
    facts = {}
    for name, argv in commands.items():
        result = guest.run(*argv, check=False)
        facts[f"{name} ending"] = f"{result.status} {result.stderr}"
        facts |= dict(_flatten(name, json.loads(result.stdout)))
    return facts
