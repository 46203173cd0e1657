# SPDX-License-Identifier: GPL-2.0
"""Sleep states, and the ways in which a kernel ends."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from lab import kernel, klog
from stress import machines
from stress.rig import Rig

_SHUTDOWN = "pci_nvme_mmio_shutdown_set"

# The commands of reboot(2).
_RESTART = 0x01234567
_POWER_OFF = 0x4321FEDC


def _wait_for_status(rig: Rig, status: str) -> None:
    vm = rig.guest.vm
    vm.wait_until(
        lambda: cast("dict[str, Any]", vm.qmp("query-status"))["status"] == status,
        f"the machine's status to be {status}",
    )


def _wait_for_boot(rig: Rig) -> None:
    """What a kernel says about QEMU's firmware, before it has a driver, is not under test."""
    rig.guest.vm.wait_for_agent()
    rig.guest.expect_log("^reboot: (Power down|Restarting|machine restart)", "Starting new kernel")
    boot = klog.parse(rig.guest.vm.console.rpartition("Linux version")[2])
    rig.guest.expect_log(*(f"^{re.escape(text)}$" for text in klog.complaints(boot)))


@contextmanager
def _staying_on(rig: Rig) -> Iterator[None]:
    """Keep QEMU when the guest restarts or powers off. Otherwise that is how a panic ends it."""
    rig.guest.vm.qmp("set-action", reboot="reset", shutdown="pause")
    yield
    rig.guest.vm.qmp("set-action", reboot="shutdown", shutdown="poweroff")


def _power_on(rig: Rig) -> None:
    _wait_for_status(rig, "shutdown")
    rig.guest.vm.qmp("system_reset")
    _wait_for_status(rig, "prelaunch")
    rig.guest.vm.qmp("cont")
    _wait_for_boot(rig)


@contextmanager
def _clean_shutdown(rig: Rig) -> Iterator[None]:
    """Assert that a block deletes every I/O queue and then shuts each controller down."""
    counts = rig.guest.read_all("/sys/class/nvme/nvme*/queue_count").values()
    queues = sum(int(count) - 1 for count in counts)
    with rig.guest.vm.trace("pci_nvme_del_*q", _SHUTDOWN) as events:
        yield
    steps = [event.name for event in events]
    expected = {"pci_nvme_del_sq": queues, "pci_nvme_del_cq": queues, _SHUTDOWN: len(counts)}
    assert {step: steps.count(step) for step in steps} == expected, steps
    assert steps[-1] == _SHUTDOWN, steps


def s2idle(rig: Rig) -> None:
    """Suspend the devices as for suspend-to-idle, and resume them at once."""
    with rig.unnoticed(), rig.resets("resume", len(rig.serials)), _clean_shutdown(rig):
        rig.guest.write("/sys/power/pm_test", "platform")
        rig.guest.write("/sys/power/state", "freeze")
        rig.guest.write("/sys/power/pm_test", "none")


@contextmanager
def _keeping_the_chipset(rig: Rig) -> Iterator[None]:
    """Restore what QEMU's firmware forgets after S3, and later disturbances need."""
    forgotten = (
        # The ACPI ports, for sleep and power-off.
        ("00:1f.0", "40.l", "44.b"),
        # Extended configuration space, and what the kernel could not restore without it.
        ("00:00.0", "60.l"),
        (rig.port, "ECAP_AER+2c.l"),
    )
    words = [word for device, *registers in forgotten for word in ("-s", device, *registers)]
    values = iter(rig.guest.run("setpci", *words).stdout.split())
    yield
    for device, *registers in forgotten:
        rig.guest.run("setpci", "-s", device, *(f"{name}={next(values)}" for name in registers))


def s3(rig: Rig) -> None:
    """Suspend to RAM, which resets every device."""
    rig.guest.write("/sys/power/mem_sleep", "deep")
    with rig.unnoticed(), rig.resets("resume", len(rig.serials)), _keeping_the_chipset(rig):
        with _clean_shutdown(rig):
            awake = rig.guest.start_write("/sys/power/state", "mem")
            _wait_for_status(rig, "suspended")
        rig.guest.vm.qmp("system_wakeup")
        awake()


def hibernate(rig: Rig) -> None:
    """Hibernate to the drive, power off, and resume from it through a new kernel's driver."""
    guest, swap = rig.guest, rig.spare().path
    guest.run("sh", "-c", 'mkswap "$0" && swapon "$0"', swap)
    guest.write("/sys/power/resume", swap)
    guest.write("/sys/power/disk", "shutdown")
    # One reset lets the image be written, and one follows its restoring.
    with rig.unnoticed(), rig.resets("resume", 2, probes=1), _staying_on(rig):
        awake = guest.start_write("/sys/power/state", "disk")
        _power_on(rig)
        rig.driver.load()
        # The kernel that is asked never answers: the old one takes its place.
        guest.start_write("/sys/power/resume", rig.spare().path)
        awake()
    guest.run("swapoff", swap)


def kexec(rig: Rig) -> None:
    """Jump into a new kernel, with no firmware to reset the drive in between."""
    guest = rig.guest
    image = kernel.ensure(guest.machine.kernel).image.read_bytes()
    # The disk is a much faster way into the guest than the agent.
    with guest.image(nsid=machines.SPARE).open("r+b") as spare:
        spare.write(image)
    script = 'head -c "$1" "$0" >/tmp/kernel && kexec -s -l /tmp/kernel --command-line="$2"'
    guest.run("sh", "-c", script, rig.spare().path, len(image), guest.read("/proc/cmdline"))
    with rig.losing_the_kernel(), _clean_shutdown(rig):
        _soon(rig, "kexec", "--exec", "--no-sync", "--no-ifdown")
        _wait_for_boot(rig)


def _soon(rig: Rig, *argv: str) -> None:
    """Run a command that ends the kernel, without needing an answer after it has started."""
    rig.guest.run("mkfifo", "/tmp/go")
    rig.guest.start("sh", "-c", ': </tmp/go; exec "$@"', "soon", *argv)
    rig.guest.start_write("/tmp/go", "")


def _call_reboot(rig: Rig, command: int) -> None:
    _soon(rig, "python3", "-ISc", f"import ctypes; ctypes.CDLL(None).reboot({command})")


def reboot(rig: Rig) -> None:
    """Restart the machine."""
    with rig.losing_the_kernel(), _clean_shutdown(rig), _staying_on(rig):
        _call_reboot(rig, _RESTART)
        _wait_for_boot(rig)


def power_off(rig: Rig) -> None:
    """Power the machine off, and on again."""
    with rig.losing_the_kernel(), _clean_shutdown(rig), _staying_on(rig):
        _call_reboot(rig, _POWER_OFF)
        _power_on(rig)
