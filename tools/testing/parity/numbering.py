# SPDX-License-Identifier: GPL-2.0
"""Removes from observations the numbers that differ even between two runs of the C driver.

That driver scans namespaces in parallel, so a race decides each disk's name and minor numbers.
Major numbers and sequence numbers depend on what was loaded before.
"""

import re
from pathlib import PurePosixPath

from lab.guest import Guest
from parity import Observations

_NAME = re.compile(r"(nvme|ng)(\d+)(c\d+)?n(\d+)")
_DEVICE_NUMBER = re.compile(r"(?<![\d:])(\d{3}):(\d+)(?![\d:])")

# Both drivers must have the observations with these names, but their values may differ.
_VOLATILE = re.compile(
    r"(sysfs|uevent|udev) .*(nvme|ng)[\dc]+n.* (MINOR|DISKSEQ)"
    r"|uevent .* SEQNUM"
    r"|sysfs .*/(diskseq|stat)"
    r"|udev .* I"
    r"|lsblk .* (min|disk-seq)"
    r"|smartctl .* local_time .*"
    r"|smartctl .* (data_units_read|data_units_written|host_reads|host_writes)"
)


class Numbering:
    """The names and device numbers that the loaded driver has given its devices."""

    def __init__(self, guest: Guest) -> None:
        def by_device(*patterns: str) -> dict[str, str]:
            files = guest.read_all(*patterns)
            return {PurePosixPath(path).parent.name: text for path, text in files.items()}

        #: The NSID of each disk, by the disk's name. Paths are left out.
        self.nsids = {k: v for k, v in by_device("/sys/block/nvme*/nsid").items() if "c" not in k}
        numbers = by_device("/sys/class/block/nvme*/dev", "/sys/class/nvme-generic/*/dev")
        self._names_by_number = {number: name for name, number in numbers.items()}
        self._majors = dict(re.findall(r"(\d+) (nvme.*|blkext)", guest.read("/proc/devices")))

    def disk(self, controller: int, nsid: int) -> str:
        """Return the name of a namespace's disk, on the first controller of a subsystem."""
        (name,) = (
            name
            for name, found in self.nsids.items()
            if name.startswith(f"nvme{controller}n") and found == str(nsid)
        )
        return name

    def _replace_name(self, match: re.Match[str]) -> str:
        nsid = self.nsids.get(f"nvme{match[2]}n{match[4]}", "-new")
        return f"{match[1]}{match[2]}{match[3] or ''}n{nsid}"

    def _replace_number(self, match: re.Match[str]) -> str:
        number, major, minor = match.group(0, 1, 2)
        return f"{self._majors.get(major, major)}:{self._names_by_number.get(number, minor)}"

    def _normalise_text(self, text: str) -> str:
        text = re.sub(r"by-diskseq/\d+", "by-diskseq/N", text)
        return _NAME.sub(self._replace_name, _DEVICE_NUMBER.sub(self._replace_number, text))

    def normalise(self, seen: Observations) -> Observations:
        """Number disks by their NSID, and replace major and minor numbers with names."""
        result = {}
        for raw, value in seen.items():
            name = self._normalise_text(raw)
            if _VOLATILE.fullmatch(name):
                result[name] = "<varies>"
            elif name.endswith(" MAJOR"):
                result[name] = self._majors.get(value, value)
            else:
                result[name] = self._normalise_text(value)
        return result
