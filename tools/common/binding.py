# SPDX-License-Identifier: GPL-2.0
"""Moves a PCI function from one driver to another, through sysfs."""

from common.drive import PCI_DEVICES, PCI_DRIVERS
from common.system import System


def require_unused(system: System, address: str) -> None:
    """Raise if a drive is in use. Call this before rebind(), since unbinding never refuses."""
    with system.open_exclusively(address):
        pass


def read_override(system: System, address: str) -> str:
    """Return a PCI function's driver_override, or "" if it is not set."""
    override = system.read(f"{PCI_DEVICES}/{address}/driver_override")
    return "" if override == "(null)" else override


def write_override(system: System, address: str, override: str) -> None:
    """Set a function's driver_override, or clear it with ""."""
    # The kernel clears it on an empty line, and would not see an empty write.
    system.write(f"{PCI_DEVICES}/{address}/driver_override", f"{override}\n")


def rebind(system: System, address: str, driver: str | None, override: str) -> None:
    """Set a function's driver_override, unbind it, and bind it to `driver` unless that is None.

    `driver` is a name in /sys/bus/pci/drivers. With beside=1, rnvme binds only the functions whose
    override names it.
    """
    write_override(system, address, override)
    unbind = f"{PCI_DEVICES}/{address}/driver/unbind"
    if system.glob(unbind):
        system.write(unbind, address)
    if driver:
        system.write(f"{PCI_DRIVERS}/{driver}/bind", address)
