# SPDX-License-Identifier: GPL-2.0
"""The report: what kind of drive and machine this is, and nothing that tells which one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from check_drive.drive import Drive, attribute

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
# Offset and length. The rest of Identify Controller has names, and what its maker pleases.
_IDENTIFY = {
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
# Names of subsystems, and the UUIDs, labels and boot options that reach the kernel's log.
_IDENTIFIERS = r"\bnqn\.\S+|\b\w{8}(-\w{4}){3}-\w{12}\b|(?<=label )\S+|(?<=ommand line: ).*"


def _secrets(drive: Drive) -> list[str]:
    """Return all that tells this drive from its like, longest first."""
    files = [drive.controller / name for name in ("serial", "subsysnqn")]
    files += [disk / name for disk in drive.disks for name in ("wwid", "eui", "nguid", "uuid")]
    return sorted(filter(None, map(attribute, files)), key=len, reverse=True)


class Report:
    """Written line by line, so that a machine that hangs leaves what it had."""

    def __init__(self, drive: Drive, file: TextIO) -> None:
        self._drive, self._file, self._secrets = drive, file, _secrets(drive)
        system = os.uname()
        self.add(f"rnvme drive check, on Linux {system.release} for {system.machine}")
        self._attributes("Machine", Path("/sys/class/dmi/id"), _MACHINE)
        parameters = Path("/sys/module/rnvme/parameters")
        self._attributes("Parameters", parameters, sorted(os.listdir(parameters)))
        self._attributes("PCI function", drive.function, _FUNCTION)
        self._attributes("Controller", drive.controller, _CONTROLLER)
        for disk in drive.disks:
            self._attributes(disk.name, disk, _DISK)
        self._section("Identify Controller", self._identify())
        self._section("Checks", ())

    def add(self, line: str) -> None:
        """Append a line. Whatever a drive has put in it cannot start another."""
        for secret in self._secrets:
            line = line.replace(secret, "[hidden]")
        line = re.sub(_IDENTIFIERS, "[hidden]", line)
        print(line.encode("unicode_escape").decode(), file=self._file, flush=True)

    def finish(self, log: Iterable[str]) -> None:
        """Append how the controller is now, and what the kernel said of it."""
        self._attributes("Afterwards", self._drive.controller, ("state", "last_reset_cause"))
        self._section("Kernel log", log)

    def _identify(self) -> list[str]:
        try:
            data = self._drive.identify()
        except OSError as error:
            return [str(error)]
        fields = ((name, data[at : at + size]) for name, (at, size) in _IDENTIFY.items())
        return [f"{name}: {int.from_bytes(value, 'little'):#x}" for name, value in fields]

    def _section(self, title: str, lines: Iterable[str]) -> None:
        for line in ("", title, "-" * len(title), *lines):
            self.add(line)

    def _attributes(self, title: str, folder: Path, names: Iterable[str]) -> None:
        values = ((name, attribute(folder / name)) for name in names)
        self._section(title, (f"{name}: {value}" for name, value in values if value))
