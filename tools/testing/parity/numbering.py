# SPDX-License-Identifier: GPL-2.0
"""Taking out of facts what differs between two runs of the C driver.

C scans namespaces in parallel, so a disk's number and its minors are the outcome of a race.
Majors and sequence numbers depend on what was loaded before.
"""

import re
from pathlib import PurePosixPath

from lab.guest import Guest
from parity import Facts

_NAME = re.compile(r"(nvme|ng)(\d+)n(\d+)")
_DEVICE_NUMBER = re.compile(r"(?<![\d:])(\d{3}):(\d+)(?![\d:])")

# The presence of these is compared, and their value is not.
_VOLATILE = re.compile(
    r"(sysfs|uevent|udev) .*(nvme|ng)\d+n.* (MINOR|DISKSEQ)"
    r"|uevent .* SEQNUM"
    r"|sysfs .*/(diskseq|stat)"
    r"|udev .* I"
    r"|lsblk .* (min|disk-seq)"
    r"|smartctl .* local_time .*"
    r"|smartctl .* (data_units_read|data_units_written|host_reads|host_writes)"
)


class Numbering:
    """The numbers that the loaded driver gave its devices."""

    def __init__(self, guest: Guest) -> None:
        def by_device(*patterns: str) -> dict[str, str]:
            files = guest.read_all(*patterns)
            return {PurePosixPath(path).parent.name: text for path, text in files.items()}

        self.nsids = by_device("/sys/block/nvme*/nsid")
        numbers = by_device("/sys/class/block/nvme*/dev", "/sys/class/nvme-generic/*/dev")
        self._owners = {number: name for name, number in numbers.items()}
        self._majors = dict(re.findall(r"(\d+) (nvme.*|blkext)", guest.read("/proc/devices")))

    def disk(self, controller: int, nsid: int) -> str:
        """Return the real name of a disk."""
        (name,) = (
            name
            for name, its in self.nsids.items()
            if name.startswith(f"nvme{controller}n") and its == str(nsid)
        )
        return name

    def _name(self, match: re.Match[str]) -> str:
        nsid = self.nsids.get(f"nvme{match[2]}n{match[3]}", "-new")
        return f"{match[1]}{match[2]}n{nsid}"

    def _number(self, match: re.Match[str]) -> str:
        return f"{self._majors.get(match[1], match[1])}:{self._owners.get(match[0], match[2])}"

    def _text(self, text: str) -> str:
        text = re.sub(r"by-diskseq/\d+", "by-diskseq/N", text)
        return _NAME.sub(self._name, _DEVICE_NUMBER.sub(self._number, text))

    def normalise(self, facts: Facts) -> Facts:
        """Call disks by their NSID, majors by their name and minors by their device."""
        result = {}
        for raw, value in facts.items():
            name = self._text(raw)
            if _VOLATILE.fullmatch(name):
                result[name] = "<varies>"
            elif name.endswith(" MAJOR"):
                result[name] = self._majors.get(value, value)
            else:
                result[name] = self._text(value)
        return result
