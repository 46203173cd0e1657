# SPDX-License-Identifier: GPL-2.0
"""The first controller's hot-plug slot. QEMU deletes the device when the slot loses power."""

import re
import time
from contextlib import suppress

from lab import kernel, qemu
from stress.rig import ENABLED, Rig

# Slot Control. QEMU heeds only a write of both bytes.
_CONTROL = "CAP_EXP+18.w"
_POWER_AND_INDICATOR_OFF = 0x0700
_INTERRUPT_ENABLE = 0x0020
# Writing Slot Status back as it is clears its events.
_FORGET_EVENTS = "CAP_EXP+1a.w=0:0"

_CONFIG_ADDRESS, _CONFIG_DATA = 0xCF8, 0xCFC
_PCIEHP = "/sys/bus/pci_express/drivers/pciehp"

# Both drivers ask for events last.
_BROUGHT_UP = "pci_nvme_aer"
_GLANCE_SECONDS = 0.1


def _is_watched(rig: Rig) -> bool:
    """Return whether pciehp is to serve the slot, which it must not with lockdep or in real time.

    pciehp takes two of its own locks in both orders, and a report would end all lock checking.
    Where every handler is a thread, a request through sysfs wakes the wrong one, and never ends.
    Without it this is a slot that tells nobody of a change, as on most M.2 boards.
    """
    return not any(
        map(kernel.ensure(rig.guest.machine.kernel).has, ("PROVE_LOCKING", "PREEMPT_RT"))
    )


def _stop_watching(rig: Rig) -> None:
    for service in rig.guest.glob(f"{_PCIEHP}/{rig.port}:*"):
        rig.guest.write(f"{_PCIEHP}/unbind", service.rpartition("/")[2])


def _control(rig: Rig) -> tuple[int, int]:
    """Return the offset of Slot Control and its value."""
    shown = rig.guest.run("setpci", "-v", "-s", rig.port, _CONTROL).stdout
    offset, value = re.findall(r"@(\w+) = (\w+)", shown)[0]
    return int(offset, 16), int(value, 16)


def _cut_power(rig: Rig, offset: int, value: int) -> None:
    """Turn the slot off and on again from outside, given what `_control` returned.

    The CPUs must be stopped: QEMU would pass a register access that one of them had begun to the
    controller that it has deleted, and crash.
    """
    monitor = rig.guest.vm.human_monitor
    bus, device, function = (int(part, 16) for part in re.split("[:.]", rig.port)[1:])
    selected = monitor(f"i /w {_CONFIG_ADDRESS}").split()[-1]
    monitor(f"o /w {_CONFIG_ADDRESS} {1 << 31 | bus << 16 | device << 11 | function << 8 | offset}")
    # The kernel ignores a slot without power, so it may hear of the loss only when that is back.
    for each in (value & ~_INTERRUPT_ENABLE | _POWER_AND_INDICATOR_OFF, value):
        monitor(f"o /h {_CONFIG_DATA} {each}")
    monitor(f"o /w {_CONFIG_ADDRESS} {selected}")


def _wait_until_empty(rig: Rig) -> None:
    vm = rig.guest.vm
    if not _is_watched(rig) and rig.guest.glob(rig.function):
        rig.guest.write(f"{rig.function}/remove", "1")
    vm.wait_until(lambda: not rig.guest.glob(rig.function), "the function to go")
    vm.wait_until(
        lambda: "'lab0'" not in str(vm.qmp("qom-list", path="/machine/peripheral")),
        "QEMU to delete the controller",
    )
    assert not rig.guest.glob("/sys/class/nvme/*") + rig.guest.glob("/dev/nvme*")


def _set_power(rig: Rig, value: str) -> None:
    (power,) = rig.guest.glob("/sys/bus/pci/slots/*/power")
    rig.guest.write(power, value)


def eject(rig: Rig) -> None:
    """Have the kernel remove the driver, and then the power."""
    if _is_watched(rig):
        _set_power(rig, "0")
        _wait_until_empty(rig)
    else:
        rig.guest.write(f"{rig.function}/remove", "1")
        pull(rig)


def _control_before_a_cut(rig: Rig) -> tuple[int, int]:
    # Letting go of the slot changes the register.
    if not _is_watched(rig):
        _stop_watching(rig)
    return _control(rig)


def pull(rig: Rig) -> None:
    """Cut the power behind the kernel's back."""
    control = _control_before_a_cut(rig)
    rig.guest.vm.qmp("stop")
    _cut_power(rig, *control)
    rig.guest.vm.qmp("cont")
    _wait_until_empty(rig)


def pull_during(rig: Rig, script: str, *arguments: str) -> None:
    """Repeat a script that causes a bring-up, and cut the power at a random moment of one."""
    guest, control = rig.guest, _control_before_a_cut(rig)
    loop = f"until [ -e /tmp/pulled ]; do {script}; done; rm /tmp/pulled"
    job = guest.start("sh", "-c", loop, *arguments)

    def caught() -> bool:
        with guest.vm.trace(ENABLED, _BROUGHT_UP) as events:
            time.sleep(rig.random.uniform(0, _GLANCE_SECONDS))
            guest.vm.qmp("stop")
        if under_way := bool(events) and events[-1].name == ENABLED:
            _cut_power(rig, *control)
        guest.vm.qmp("cont")
        return under_way

    guest.vm.wait_until(caught, "a bring-up")
    guest.write("/tmp/pulled", "")
    _wait_until_empty(rig)
    job.wait()


def _insert(rig: Rig) -> None:
    rig.guest.vm.qmp("device_add", **qemu.controller_device(rig.guest.machine.controllers[0], 0))


def _plug_into_a_watched_slot(rig: Rig) -> None:
    # The kernel turns the indicator off a second after the power, which would unplug it again.
    off = _POWER_AND_INDICATOR_OFF
    rig.guest.vm.wait_until(lambda: _control(rig)[1] & off == off, "the slot to go dark")
    setpci, on = ("setpci", "-s", rig.port), _INTERRUPT_ENABLE
    rig.guest.run(*setpci, f"{_CONTROL}=0:{on:x}")
    _insert(rig)
    # QEMU raises several events, and the kernel may take a late one as a reason to eject.
    rig.guest.run(*setpci, _FORGET_EVENTS, f"{_CONTROL}={on:x}:{on:x}")

    def powered() -> bool:
        # The kernel refuses while it is busy with the slot, and if it has found the drive itself.
        with suppress(OSError):
            _set_power(rig, "1")
        return bool(rig.guest.glob(rig.function))

    rig.guest.vm.wait_until(powered, "the function to come back")


def plug(rig: Rig) -> None:
    """Put the controller back, with the same media."""
    if _is_watched(rig):
        _plug_into_a_watched_slot(rig)
    else:
        _insert(rig)
        # The pciehp of the next kernel would take them for a request to eject.
        rig.guest.run("setpci", "-s", rig.port, _FORGET_EVENTS)
        rig.guest.rescan_bus()
    rig.check_disks()
