# SPDX-License-Identifier: GPL-2.0
"""The guest machines of the stress tests."""

import errno

from lab.machine import GIB, MIB, Controller, Machine, Namespace, modelled
from lab.model import subsystem
from stress import traffic

#: Reads and writes fail at this byte offset of the standard machine's first namespace.
BAD_SECTOR = traffic.END

#: The standard machine's namespace without background I/O, for a file system or for swap.
IDLE_NSID = 2

# Native PCIe hot-plug, unlike ACPI hot-plug, lets the guest turn a slot's power off.
_NATIVE_HOTPLUG = ("-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off")
_CMDLINE = ("no_console_suspend", "hibernate=nocompress", "suspend.pm_test_delay=0")


def standard(kernel: str) -> Machine:
    """Return the machine that supports every disturbance."""
    faults = [
        {"event": "read_aio", "iotype": kind, "errno": errno.EIO, "sector": BAD_SECTOR // 512}
        for kind in ("read", "write")
    ]
    namespaces = [Namespace(1, faults=faults), Namespace(IDLE_NSID, size=GIB)]
    return Machine(
        [Controller(namespaces=namespaces, is_replugged=True)],
        kernel=kernel,
        kmemleak=True,
        # Otherwise a kernel without ASPM does not take hot-plug and AER over from the firmware.
        cmdline=(*_CMDLINE, "pcie_ports=native"),
        qemu_args=_NATIVE_HOTPLUG,
    )


def two_nodes(kernel: str) -> Machine:
    """Return a machine with two NUMA nodes of two CPUs."""
    return Machine(kernel=kernel, cpus=4, numa_nodes=2, kmemleak=True, cmdline=_CMDLINE)


def many_namespaces(kernel: str) -> Machine:
    """Return a machine with 64 namespaces on one controller."""
    controller = Controller(namespaces=[Namespace(nsid, size=16 * MIB) for nsid in range(1, 65)])
    return Machine([controller], kernel=kernel, kmemleak=True, cmdline=_CMDLINE)


def multipath(kernel: str) -> Machine:
    """Return a machine with three modelled controllers that share a namespace."""
    # With the longest ANATT, only the test resets a controller.
    return modelled(*subsystem(3, identify={"anatt": 255}), kernel=kernel, kmemleak=True)


def many_controllers(kernel: str) -> Machine:
    """Return a machine with 8 controllers."""
    controllers = [Controller(f"lab{n}") for n in range(8)]
    return Machine(controllers, kernel=kernel, kmemleak=True, cmdline=_CMDLINE)
