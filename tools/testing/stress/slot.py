# SPDX-License-Identifier: GPL-2.0
"""The first controller's hot-plug slot. QEMU deletes the device when the slot loses power."""

import re
from collections.abc import Callable
from contextlib import suppress

from lab import qemu
from stress.rig import Rig

# Slot Control. QEMU heeds only a write of both bytes.
_CONTROL = "CAP_EXP+18.w"
_POWER_AND_INDICATOR_OFF = 0x0700
_INTERRUPT_ENABLE = 0x0020
# Writing Slot Status back as it is clears its events.
_FORGET_EVENTS = "CAP_EXP+1a.w=0:0"

# A bring-up is over before a program has started, so this waits with the register open.
_AMBUSH = r"""
function=$1 left=$2 config=$3 offset=$4 off=$5 on=$6
exec 3<>"$config" 4<>"$config"
for fd in 3 4; do dd bs=1 skip="$offset" count=0 status=none <&$fd; done
: >/tmp/armed
while [ "$left" -gt 0 ]; do
	for file in "$function"/nvme/*/state; do
		read -r state <"$file" && [ "$state" = connecting ] && left=$((left - 1))
	done 2>/dev/null
done
printf "$off" >&3
printf "$on" >&4
rm /tmp/armed
"""


def _control(rig: Rig) -> tuple[int, int]:
    """Return the offset of Slot Control and its value."""
    shown = rig.guest.run("setpci", "-v", "-s", rig.port, _CONTROL).stdout
    offset, value = re.findall(r"@(\w+) = (\w+)", shown)[0]
    return int(offset, 16), int(value, 16)


def _power_cut(rig: Rig) -> tuple[int, tuple[int, int]]:
    """Return the offset of Slot Control, and the values to write there one after the other.

    The kernel ignores a slot without power, so it may hear of the loss only when that is back.
    """
    offset, value = _control(rig)
    return offset, (value & ~_INTERRUPT_ENABLE | _POWER_AND_INDICATOR_OFF, value)


def _wait_until_empty(rig: Rig) -> None:
    vm = rig.guest.vm
    vm.wait_until(lambda: not rig.guest.glob(rig.function), "the function to go")
    vm.wait_until(
        lambda: "'lab0'" not in str(vm.qmp("qom-list", path="/machine/peripheral")),
        "QEMU to delete the controller",
    )
    assert not rig.guest.glob("/sys/class/nvme/*") + rig.guest.glob("/dev/nvme*")


def _wait_after_power_cut(rig: Rig) -> None:
    _wait_until_empty(rig)
    # QEMU delivers a doorbell write that another CPU had begun, to the controller it has deleted.
    rig.guest.excuse_misuse("pci_nvme_ub_db_wr_invalid")


def _set_power(rig: Rig, value: str) -> None:
    (power,) = rig.guest.glob("/sys/bus/pci/slots/*/power")
    rig.guest.write(power, value)


def eject(rig: Rig) -> None:
    """Have the kernel remove the driver, and then the power."""
    _set_power(rig, "0")
    _wait_until_empty(rig)


def pull(rig: Rig) -> None:
    """Cut the power behind the kernel's back."""
    _, values = _power_cut(rig)
    rig.guest.run("setpci", "-s", rig.port, *(f"{_CONTROL}={value:x}" for value in values))
    _wait_after_power_cut(rig)


def pull_during(rig: Rig, bring_up: Callable[[], None]) -> None:
    """Repeat a bring-up until the power has been cut at a random moment of one."""
    guest = rig.guest
    offset, values = _power_cut(rig)
    config = f"/sys/bus/pci/devices/{rig.port}/config"
    escaped = (f"\\{value & 0xFF:o}\\{value >> 8:o}" for value in values)
    arguments = (rig.function, rig.random.randint(1, 20), config, offset, *escaped)
    ambush = guest.start("nice", "-n-10", "sh", "-c", _AMBUSH, "ambush", *arguments)
    guest.vm.wait_until(lambda: guest.glob("/tmp/armed"), "the ambush")
    while guest.glob("/tmp/armed"):
        with suppress(OSError):
            bring_up()
    ambush.wait()
    _wait_after_power_cut(rig)


def plug(rig: Rig) -> None:
    """Put the controller back, with the same media."""
    # The kernel turns the indicator off a second after the power, which would unplug it again.
    off = _POWER_AND_INDICATOR_OFF
    rig.guest.vm.wait_until(lambda: _control(rig)[1] & off == off, "the slot to go dark")
    setpci, on = ("setpci", "-s", rig.port), _INTERRUPT_ENABLE
    rig.guest.run(*setpci, f"{_CONTROL}=0:{on:x}")
    rig.guest.vm.qmp("device_add", **qemu.controller_device(rig.guest.machine.controllers[0], 0))
    # QEMU raises several events, and the kernel may take a late one as a reason to eject.
    rig.guest.run(*setpci, _FORGET_EVENTS, f"{_CONTROL}={on:x}:{on:x}")

    def powered() -> bool:
        # The kernel refuses while it is busy with the slot, and if it has found the drive itself.
        with suppress(OSError):
            _set_power(rig, "1")
        return bool(rig.guest.glob(rig.function))

    rig.guest.vm.wait_until(powered, "the function to come back")
    rig.check_disks()
