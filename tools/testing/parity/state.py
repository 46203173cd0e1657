# SPDX-License-Identifier: GPL-2.0
"""Observes a driver without changing anything: files, udev's database and the output of tools."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from lab.guest import Guest
from parity import Observations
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
# The JSON keys that identify an element of a list in the tools' output.
_NAME_FIELDS = ("NameSpace", "Controller", "Subsystem", "NSID", "Path", "Name", "name")


def _snapshot(guest: Guest, *patterns: str) -> dict[str, tuple[str, str]]:
    """Return the mode and the contents of each file in the matching trees, by path."""
    output = guest.run("python3", "-I", "-S", "/opt/lab/snapshot.py", *patterns).stdout
    return {path: (mode, value) for path, (mode, value) in json.loads(output).items()}


def files(guest: Guest) -> Observations:
    """Return the device nodes, and the mode and contents of each file and link in sysfs."""
    seen = {}
    for path, (mode, value) in _snapshot(guest, *_TREES).items():
        name = f"{'node' if path.startswith('/dev') else 'sysfs'} {path}"
        seen[f"{name} mode"] = mode
        if path.endswith("/uevent"):
            pairs = (line.partition("=") for line in value.splitlines())
            seen |= {f"{name} {variable}": text for variable, _, text in pairs}
        else:
            seen[name] = value
    # The PCI core owns these folders, but a driver can add files. Compare only the names.
    for address in ADDRESSES:
        seen |= {f"sysfs {path}": "" for path in guest.glob(f"/sys/bus/pci/devices/{address}/*")}
    interrupts = re.findall(r"nvme\d+q\d+", guest.read("/proc/interrupts"))
    return seen | {"interrupts": " ".join(sorted(interrupts))}


def disk_numbers(guest: Guest, numbering: Numbering) -> Observations:
    """Return the disk numbers in use in each NVM subsystem, which no race can change."""
    subsystems: dict[str, set[tuple[int, str]]] = {}
    for disk, nsid in numbering.nsids.items():
        nqn = guest.read(f"/sys/block/{disk}/device/subsysnqn")
        subsystems.setdefault(nqn, set()).add((int(disk.rpartition("n")[2]), nsid))
    return {f"numbers {nqn}": str(sorted(n for n, _ in used)) for nqn, used in subsystems.items()}


def parameters(guest: Guest) -> Observations:
    """Return each module parameter's mode and value, without the name of its module."""
    found = _snapshot(guest, "/sys/module/*nvme*/parameters/*")
    return {f"parameter {PurePosixPath(path).name}": " ".join(both) for path, both in found.items()}


def udev(guest: Guest) -> Observations:
    """Return udev's properties and symlinks for each device, and the target of each symlink."""
    found = _snapshot(guest, "/run/udev/data/[bc]*", "/dev/disk/*/*")
    seen = {}
    # How many devices ask for each symlink.
    claims: Counter[str] = Counter()
    for path in (path for path in found if path.startswith("/run")):
        device = PurePosixPath(path).name[1:]
        for line in found[path][1].splitlines():
            # In udev's database, E is a property, I a time stamp and S a symlink.
            kind, _, rest = line.partition(":")
            if kind == "E":
                variable, _, value = rest.partition("=")
                seen[f"udev {device} {variable}"] = value
            elif kind == "I":
                seen[f"udev {device} {kind}"] = rest
            else:
                seen[f"udev {device} {line}"] = ""
                claims[f"/dev/{rest}"] += kind == "S"
    for path, (mode, target) in found.items():
        if mode.startswith("l") and "by-diskseq" not in path:
            # If several devices ask for a symlink, the order of udev's events decides its target.
            seen[f"link {path}"] = target if claims[path] == 1 else f"{claims[path]} claims"
    return seen


def _flatten(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Yield the path and the value of each leaf of a JSON document."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _flatten(f"{name} {key}", member)
    elif isinstance(value, list) and value:
        for index, member in enumerate(value):
            fields = member if isinstance(member, dict) else {}
            labels = (fields.get(field) for field in _NAME_FIELDS)
            label = next((it for it in labels if isinstance(it, str | int)), index)
            yield from _flatten(f"{name} {label}", member)
    else:
        yield name, json.dumps(value)


def tools(guest: Guest, numbering: Numbering) -> Observations:
    """Return every field that nvme-cli, lsblk and smartctl print, and their exit statuses."""
    disks = [f"/dev/{name}" for name in numbering.nsids]
    commands = {
        "nvme-list": ["nvme", "list", "-v", "-o", "json"],
        "nvme-list-subsys": ["nvme", "list-subsys", "-v", "-o", "json"],
        "nvme-show-topology": ["nvme", "show-topology", "-o", "json"],
        "lsblk": ["lsblk", "--json", "--output-all", "--bytes", *disks],
    }
    for node in ("nvme0", "nvme1", "nvme3", "nvme4", "nvme6", numbering.disk(0, 2)):
        commands[f"smartctl {node}"] = ["smartctl", "-x", "-j", f"/dev/{node}"]
    seen = {}
    for name, argv in commands.items():
        result = guest.run(*argv, check=False)
        seen[f"{name} ending"] = f"{result.status} {result.stderr}"
        seen |= dict(_flatten(name, json.loads(result.stdout)))
    return seen
