# SPDX-License-Identifier: GPL-2.0
"""Writes the report. It is meant for a public bug report, so it omits unique identifiers."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from check_drive import admin
from check_drive.checks import FAILED, Result
from common.cli import ToolError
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


def _identifiers(drive: Drive) -> set[str]:
    """Return the drive's unique identifiers."""
    files = [drive.controller / name for name in ("serial", "subsysnqn")]
    files += [disk / name for disk in drive.disks for name in ("wwid", "eui", "nguid", "uuid")]
    return set(filter(None, map(read_attribute, files)))


def _identify(drive: Drive) -> list[str]:
    try:
        data = admin.identify_controller(drive)
    except OSError as error:
        return [str(error)]
    fields = ((name, data[at : at + size]) for name, (at, size) in _IDENTIFY_FIELDS.items())
    return [f"{name}: {int.from_bytes(value, 'little'):#x}" for name, value in fields]


class Report:
    """A report that is synced after each result, so that it is useful even if the kernel dies."""

    def __init__(self, drive: Drive, file: TextIO) -> None:
        self._file, self._identifiers = file, _identifiers(drive)
        self.has_failed = False

    @classmethod
    @contextmanager
    def create(cls, path: Path, title: str, drive: Drive) -> Iterator["Report"]:
        """Start a report with what does not depend on the driver."""
        if path.exists() and not path.is_file():
            raise ToolError(f"the report cannot go to {path}, which is no plain file")
        with path.open("w", encoding="ascii") as file:
            report, system = cls(drive, file), os.uname()
            report.add(f"rnvme {title}, on Linux {system.release} for {system.machine}")
            report._attributes("Machine", Path("/sys/class/dmi/id"), _MACHINE)
            report._attributes("PCI function", drive.function, _FUNCTION)
            report.section("Identify Controller", _identify(drive))
            yield report

    def describe(self, drive: Drive) -> None:
        """Append what rnvme makes of the drive."""
        self._identifiers |= _identifiers(drive)
        parameters = RNVME_MODULE / "parameters"
        self._attributes("Parameters", parameters, sorted(os.listdir(parameters)))
        self._attributes("Controller", drive.controller, _CONTROLLER)
        for disk in drive.disks:
            self._attributes(disk.name, disk, _DISK)

    def add(self, line: str) -> None:
        """Append a line, with identifiers hidden and control characters escaped."""
        # The longest comes first, since one may contain another.
        for identifier in sorted(self._identifiers, key=len, reverse=True):
            line = line.replace(identifier, "[hidden]")
        line = re.sub(_IDENTIFIER_PATTERN, "[hidden]", line)
        print(line.encode("unicode_escape").decode(), file=self._file, flush=True)

    def add_result(self, result: Result) -> None:
        """Append the result of a check, and print it."""
        print(result, flush=True)
        self.add(str(result))
        os.fsync(self._file)
        self.has_failed |= result.verdict == FAILED

    def add_state(self, drive: Drive) -> None:
        """Append the state in which the checks have left the controller."""
        self._attributes("Afterwards", drive.controller, ("state", "last_reset_cause"))

    def section(self, title: str, lines: Iterable[str]) -> None:
        """Append lines under a heading."""
        for line in ("", title, "-" * len(title), *lines):
            self.add(line)
        os.fsync(self._file)

    def _attributes(self, title: str, folder: Path, names: Iterable[str]) -> None:
        values = ((name, read_attribute(folder / name)) for name in names)
        self.section(title, (f"{name}: {value}" for name, value in values if value))
