# SPDX-License-Identifier: GPL-2.0
"""What a reader needs to know about the machine. There are no serial numbers in it."""

import re
from contextlib import suppress

from benchmark import BenchmarkError
from benchmark.results import Facts
from benchmark.system import System

VIRTUAL = "emulated or virtual"
FILLED = "filled before reads"

_FILES = {
    "kernel": "/proc/sys/kernel/osrelease",
    "kernel build": "/proc/version",
    "command line": "/proc/cmdline",
    "CPUs online": "/sys/devices/system/cpu/online",
    "CPU governor": "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
}
_OF_A_DRIVE = {
    "model": "*nvme/nvme*/model",
    "firmware": "*nvme/nvme*/firmware_rev",
    "link speed": "current_link_speed",
    "link width": "current_link_width",
    "IOMMU domain": "iommu_group/type",
}


def gather(system: System, addresses: list[str]) -> Facts:
    """Describe a machine whose drives are bound."""
    patterns = dict(_FILES)
    for address in addresses:
        for name, file in _OF_A_DRIVE.items():
            patterns[f"{address} {name}"] = f"/sys/bus/pci/devices/{address}/{file}"
    facts = {name: system.read(path) for name, it in patterns.items() for path in system.glob(it)}
    # A cell with fewer drives takes the first ones, so the order matters.
    facts["list of drives"] = " ".join(addresses)

    for path in system.glob("/sys/module/nvme*/parameters/*") + system.glob(
        "/sys/module/rnvme/parameters/*"
    ):
        _, _, _, module, _, name = path.split("/")
        facts[f"{module}.{name}"] = system.read(path)
    with suppress(BenchmarkError):
        note = system.run("sha256sum", "/sys/module/rnvme/notes/.note.gnu.build-id")
        facts["rnvme build"] = note[:12]

    cpu = system.read("/proc/cpuinfo")
    facts["CPU"] = "".join(re.findall(r"^model name\s*: (.*)", cpu, re.MULTILINE)[:1])
    facts["fio"] = system.run("fio", "--version").strip()
    is_virtual = " hypervisor" in cpu or any(text.startswith("QEMU") for text in facts.values())
    facts[VIRTUAL] = "yes" if is_virtual else "no"
    return facts
