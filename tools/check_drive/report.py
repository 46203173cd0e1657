# SPDX-License-Identifier: GPL-2.0
"""Writes the report. It is meant for a public bug report, so it omits unique identifiers."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from check_drive import admin
from common.drive import RNVME_MODULE, Drive, read_attribute

# The sysfs attributes that the report shows for each object.
_MACHINE = ("sys_vendor", "product_name", "board_name", "bios_version")
_FUNCTION = ("vendor", "device", "subsystem_vendor", "subsystem_device", "current_link_speed")
_CONTROLLER = (
    *("model", "firmware_rev", "state", "quirks", "queue_count", "sqsize", "last_reset_cause"),
    *("hmb", "cmbsz", "power/pm_qos_latency_tolerance_us"),
)
_DISK = (
    *("size", "unusable_reason", "queue/logical_block_size", "queue/max_hw_sectors_kb"),
    *("queue/write_cache", "queue/discard_max_bytes", "queue/write_zeroes_max_bytes"),
)
# The offset and length of the Identify Controller fields to show. The structure is not dumped
# whole, since it contains serial numbers and vendor-specific bytes.
_IDENTIFY_FIELDS = {
    "MDTS": (77, 1),
    "VER": (80, 4),
    "RTD3E": (88, 4),
    "OAES": (92, 4),
    "CTRATT": (96, 4),
    "OACS": (256, 2),
    "NPSS": (263, 1),
    "APSTA": (265, 1),
    "HMPRE": (272, 4),
    "HMMIN": (276, 4),
    "NN": (516, 4),
    "ONCS": (520, 2),
    "VWC": (525, 1),
    "SGLS": (536, 4),
}
# Matches the NQNs, UUIDs, file system labels and kernel command line in the kernel's log.
_IDENTIFIER_PATTERN = r"\bnqn\.\S+|\b\w{8}(-\w{4}){3}-\w{12}\b|(?<=label )\S+|(?<=ommand line: ).*"


def _identifiers(drive: Drive) -> list[str]:
    """Return the drive's unique identifiers, longest first, since one may contain another."""
    files = [drive.controller / name for name in ("serial", "subsysnqn")]
    files += [disk / name for disk in drive.disks for name in ("wwid", "eui", "nguid", "uuid")]
    return sorted(filter(None, map(read_attribute, files)), key=len, reverse=True)


class Report:
    """A report that is flushed after each line, so that it is useful even if a check hangs."""

    def __init__(self, drive: Drive, file: TextIO) -> None:
        self._drive, self._file, self._identifiers = drive, file, _identifiers(drive)
        system = os.uname()
        self.add(f"rnvme drive check, on Linux {system.release} for {system.machine}")
        self._attributes("Machine", Path("/sys/class/dmi/id"), _MACHINE)
        parameters = RNVME_MODULE / "parameters"
        self._attributes("Parameters", parameters, sorted(os.listdir(parameters)))
        self._attributes("PCI function", drive.function, _FUNCTION)
        self._attributes("Controller", drive.controller, _CONTROLLER)
        for disk in drive.disks:
            self._attributes(disk.name, disk, _DISK)
        self._section("Identify Controller", self._identify())
        self._section("Checks", ())

    def add(self, line: str) -> None:
        """Append a line, with identifiers hidden and control characters escaped."""
        for identifier in self._identifiers:
            line = line.replace(identifier, "[hidden]")
        line = re.sub(_IDENTIFIER_PATTERN, "[hidden]", line)
        print(line.encode("unicode_escape").decode(), file=self._file, flush=True)

    def finish(self, log: Iterable[str]) -> None:
        """Append the controller's final state, and the kernel's messages about it."""
        self._attributes("Afterwards", self._drive.controller, ("state", "last_reset_cause"))
        self._section("Kernel log", log)

    def _identify(self) -> list[str]:
        try:
            data = admin.identify_controller(self._drive)
        except OSError as error:
            return [str(error)]
        fields = ((name, data[at : at + size]) for name, (at, size) in _IDENTIFY_FIELDS.items())
        return [f"{name}: {int.from_bytes(value, 'little'):#x}" for name, value in fields]

    def _section(self, title: str, lines: Iterable[str]) -> None:
        for line in ("", title, "-" * len(title), *lines):
            self.add(line)

    def _attributes(self, title: str, folder: Path, names: Iterable[str]) -> None:
        values = ((name, read_attribute(folder / name)) for name in names)
        self._section(title, (f"{name}: {value}" for name, value in values if value))
