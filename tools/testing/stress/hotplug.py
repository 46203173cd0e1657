# SPDX-License-Identifier: GPL-2.0
"""Removes the first controller from its PCIe hot-plug slot, and inserts it again.

QEMU deletes the device when its slot loses power.
"""

import re
import time
from contextlib import suppress

from lab import kernel, qemu
from stress.harness import ENABLED_EVENT, Harness

# The Slot Control register, in setpci's notation. QEMU ignores a write of less than both bytes.
_SLOT_CONTROL = "CAP_EXP+18.w"
_POWER_AND_INDICATOR_OFF = 0x0700
_INTERRUPT_ENABLE = 0x0020
# Writes Slot Status back unchanged, which clears its write-1-to-clear event bits.
_CLEAR_EVENTS = "CAP_EXP+1a.w=0:0"

# The x86 I/O ports for access to PCI configuration space.
_CONFIG_ADDRESS, _CONFIG_DATA = 0xCF8, 0xCFC
_PCIEHP = "/sys/bus/pci_express/drivers/pciehp"

# QEMU's trace event for an Asynchronous Event Request, which both drivers send as the last step
# of initializing a controller.
_INITIALIZED_EVENT = "pci_nvme_aer"
_MAX_DELAY_SECONDS = 0.1


def _uses_pciehp(harness: Harness) -> bool:
    """Return whether the kernel's pciehp driver can manage the slot in this guest.

    It cannot under lockdep: pciehp takes two of its own locks in both orders, and the report of
    that would turn lockdep off. It cannot under PREEMPT_RT either: a request through sysfs wakes
    the wrong interrupt thread, and never returns. Without pciehp the kernel is not told of a
    removal, as with most M.2 slots, and the test removes the PCI function through sysfs.
    """
    built = kernel.ensure(harness.guest.machine.kernel)
    return not built.has("PROVE_LOCKING") and not built.has("PREEMPT_RT")


def _unbind_pciehp(harness: Harness) -> None:
    for service in harness.guest.glob(f"{_PCIEHP}/{harness.root_port}:*"):
        harness.guest.write(f"{_PCIEHP}/unbind", service.rpartition("/")[2])


def _read_slot_control(harness: Harness) -> tuple[int, int]:
    """Return the offset of Slot Control and its value."""
    shown = harness.guest.run("setpci", "-v", "-s", harness.root_port, _SLOT_CONTROL).stdout
    offset, value = re.findall(r"@(\w+) = (\w+)", shown)[0]
    return int(offset, 16), int(value, 16)


def _cut_power(harness: Harness, offset: int, value: int) -> None:
    """Turn the slot off and on again from QEMU's monitor, given Slot Control's offset and value.

    The guest's CPUs must be stopped. If one of them were in the middle of a register access,
    QEMU would pass that access to the deleted controller, and crash.
    """
    monitor = harness.guest.vm.human_monitor
    bus, device, function = (int(part, 16) for part in re.split("[:.]", harness.root_port)[1:])
    # The guest may be in the middle of a configuration access, so save and restore its address.
    selected = monitor(f"i /w {_CONFIG_ADDRESS}").split()[-1]
    monitor(f"o /w {_CONFIG_ADDRESS} {1 << 31 | bus << 16 | device << 11 | function << 8 | offset}")
    # pciehp ignores events of a slot without power, so keep the interrupt off until power is back.
    for each in (value & ~_INTERRUPT_ENABLE | _POWER_AND_INDICATOR_OFF, value):
        monitor(f"o /h {_CONFIG_DATA} {each}")
    monitor(f"o /w {_CONFIG_ADDRESS} {selected}")


def _wait_until_empty(harness: Harness) -> None:
    vm = harness.guest.vm
    if not _uses_pciehp(harness) and harness.guest.glob(harness.pci_sysfs):
        harness.guest.write(f"{harness.pci_sysfs}/remove", "1")
    vm.wait_until(lambda: not harness.guest.glob(harness.pci_sysfs), "the function to go")
    vm.wait_until(
        lambda: "'lab0'" not in str(vm.qmp("qom-list", path="/machine/peripheral")),
        "QEMU to delete the controller",
    )
    assert not harness.guest.glob("/sys/class/nvme/*") + harness.guest.glob("/dev/nvme*")


def _set_power(harness: Harness, value: str) -> None:
    (power,) = harness.guest.glob("/sys/bus/pci/slots/*/power")
    harness.guest.write(power, value)


def remove_orderly(harness: Harness) -> None:
    """Make the kernel unbind the driver first, and then turn the slot off."""
    if _uses_pciehp(harness):
        _set_power(harness, "0")
        _wait_until_empty(harness)
    else:
        harness.guest.write(f"{harness.pci_sysfs}/remove", "1")
        remove_by_surprise(harness)


def _prepare_power_cut(harness: Harness) -> tuple[int, int]:
    """Return the arguments for _cut_power()."""
    # Unbinding pciehp changes Slot Control, so it comes before the read.
    if not _uses_pciehp(harness):
        _unbind_pciehp(harness)
    return _read_slot_control(harness)


def remove_by_surprise(harness: Harness) -> None:
    """Turn the slot off without telling the kernel first."""
    control = _prepare_power_cut(harness)
    harness.guest.vm.qmp("stop")
    _cut_power(harness, *control)
    harness.guest.vm.qmp("cont")
    _wait_until_empty(harness)


def remove_during_initialization(harness: Harness, script: str, *arguments: str) -> None:
    """Repeat a shell script that initializes the controller, and remove it while that is going on.

    The guest is stopped at random moments, until one falls after CC.EN was set and before the
    initialization has ended.
    """
    guest, control = harness.guest, _prepare_power_cut(harness)
    loop = f"until [ -e /tmp/pulled ]; do {script}; done; rm /tmp/pulled"
    job = guest.start("sh", "-c", loop, *arguments)

    def try_to_remove() -> bool:
        with guest.vm.trace(ENABLED_EVENT, _INITIALIZED_EVENT) as events:
            time.sleep(harness.random.uniform(0, _MAX_DELAY_SECONDS))
            guest.vm.qmp("stop")
        is_initializing = bool(events) and events[-1].name == ENABLED_EVENT
        if is_initializing:
            _cut_power(harness, *control)
        guest.vm.qmp("cont")
        return is_initializing

    guest.vm.wait_until(try_to_remove, "the controller to be initializing")
    guest.write("/tmp/pulled", "")
    _wait_until_empty(harness)
    job.wait()


def _add_device(harness: Harness) -> None:
    harness.guest.vm.qmp(
        "device_add", **qemu.controller_device(harness.guest.machine.controllers[0], 0)
    )


def _insert_with_pciehp(harness: Harness) -> None:
    # pciehp turns the power indicator off a second after the power. QEMU would take that as a
    # request to remove the new device, so wait for it.
    off = _POWER_AND_INDICATOR_OFF
    harness.guest.vm.wait_until(
        lambda: _read_slot_control(harness)[1] & off == off, "the indicator to go off"
    )
    setpci, on = ("setpci", "-s", harness.root_port), _INTERRUPT_ENABLE
    harness.guest.run(*setpci, f"{_SLOT_CONTROL}=0:{on:x}")
    _add_device(harness)
    # QEMU raises several events, and pciehp may take a late one as a request to eject.
    harness.guest.run(*setpci, _CLEAR_EVENTS, f"{_SLOT_CONTROL}={on:x}:{on:x}")

    def powered() -> bool:
        # The write fails while pciehp is busy with the slot, or has already found the drive.
        with suppress(OSError):
            _set_power(harness, "1")
        return bool(harness.guest.glob(harness.pci_sysfs))

    harness.guest.vm.wait_until(powered, "the function to come back")


def insert(harness: Harness) -> None:
    """Put the controller back, with the same media."""
    if _uses_pciehp(harness):
        _insert_with_pciehp(harness)
    else:
        _add_device(harness)
        # The pciehp of the next kernel would take pending events as a request to eject.
        harness.guest.run("setpci", "-s", harness.root_port, _CLEAR_EVENTS)
        harness.guest.rescan_bus()
    harness.check_disks()
