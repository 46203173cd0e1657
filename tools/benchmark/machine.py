# SPDX-License-Identifier: GPL-2.0
"""Describes the machine for the report, without any serial number."""

import re
from collections.abc import Sequence
from contextlib import suppress

from benchmark.results import MachineInfo
from common.cli import ToolError
from common.drive import CONTROLLER_GLOB, PCI_DEVICES, RNVME_MODULE
from common.system import System

#: The keys of two entries, "yes" or "no", about which the report may warn.
VIRTUAL = "emulated or virtual"
FILLED = "filled before reads"

_MACHINE_FILES = {
    "kernel": "/proc/sys/kernel/osrelease",
    "kernel build": "/proc/version",
    "command line": "/proc/cmdline",
    "CPUs online": "/sys/devices/system/cpu/online",
    "CPU governor": "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor",
}
# These are relative to the sysfs folder of a drive's PCI function.
_DRIVE_FILES = {
    "model": f"{CONTROLLER_GLOB}/model",
    "firmware": f"{CONTROLLER_GLOB}/firmware_rev",
    "link speed": "current_link_speed",
    "link width": "current_link_width",
    "IOMMU domain": "iommu_group/type",
}


def describe(system: System, addresses: Sequence[str]) -> MachineInfo:
    """Describe a machine and the drives at these PCI addresses, which must have a driver."""
    patterns = dict(_MACHINE_FILES)
    for address in addresses:
        for name, file in _DRIVE_FILES.items():
            patterns[f"{address} {name}"] = f"{PCI_DEVICES}/{address}/{file}"
    info = {}
    for name, pattern in patterns.items():
        for path in system.glob(pattern):
            info[name] = system.read(path)
    # A cell that needs fewer drives uses the first ones, so a resumed run needs the same order.
    info["list of drives"] = " ".join(addresses)

    for modules in ("nvme*", "rnvme"):
        for path in system.glob(f"/sys/module/{modules}/parameters/*"):
            *_, module, _, name = path.split("/")
            info[f"{module}.{name}"] = system.read(path)
    # A module that is built in has no build id of its own.
    with suppress(ToolError):
        digest = system.run("sha256sum", f"{RNVME_MODULE}/notes/.note.gnu.build-id")
        info["rnvme build"] = digest[:12]

    cpuinfo = system.read("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    info["CPU"] = model[1] if model else ""
    info["fio"] = system.run("fio", "--version")
    is_virtual = " hypervisor" in cpuinfo or any(text.startswith("QEMU") for text in info.values())
    info[VIRTUAL] = "yes" if is_virtual else "no"
    return info
