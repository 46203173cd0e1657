# SPDX-License-Identifier: GPL-2.0
"""Disturbances that suspend, hibernate or restart the machine."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from lab import kernel, klog
from stress import machines
from stress.harness import Harness

# QEMU's trace event for a shutdown notification in CC.SHN.
_SHUTDOWN_EVENT = "pci_nvme_mmio_shutdown_set"

# The commands of reboot(2).
_RESTART = 0x01234567
_POWER_OFF = 0x4321FEDC


def _wait_for_status(harness: Harness, status: str) -> None:
    vm = harness.guest.vm
    vm.wait_until(
        lambda: cast("dict[str, Any]", vm.qmp("query-status"))["status"] == status,
        f"the machine's status to be {status}",
    )


def _wait_for_boot(harness: Harness) -> None:
    """Wait for a new kernel. Allow the warnings of its boot, since no NVMe driver was loaded."""
    harness.guest.vm.wait_for_agent()
    harness.guest.allow_warnings(
        "^reboot: (Power down|Restarting|machine restart)", "Starting new kernel"
    )
    boot = klog.parse(harness.guest.vm.console.rpartition("Linux version")[2])
    harness.guest.allow_warnings(*(f"^{re.escape(text)}$" for text in klog.complaints(boot)))


@contextmanager
def _keep_qemu_running(harness: Harness) -> Iterator[None]:
    """Let the guest restart or power off. Normally QEMU exits then, so that a panic ends it."""
    harness.guest.vm.qmp("set-action", reboot="reset", shutdown="pause")
    yield
    harness.guest.vm.qmp("set-action", reboot="shutdown", shutdown="poweroff")


def _power_on(harness: Harness) -> None:
    """Wait until the guest has powered off, and boot it again."""
    _wait_for_status(harness, "shutdown")
    harness.guest.vm.qmp("system_reset")
    _wait_for_status(harness, "prelaunch")
    harness.guest.vm.qmp("cont")
    _wait_for_boot(harness)


@contextmanager
def _expect_clean_shutdown(harness: Harness) -> Iterator[None]:
    """Assert that the driver deletes every I/O queue and shuts each controller down."""
    counts = harness.guest.read_all("/sys/class/nvme/nvme*/queue_count").values()
    queues = sum(int(count) - 1 for count in counts)
    with harness.guest.vm.trace("pci_nvme_del_*q", _SHUTDOWN_EVENT) as events:
        yield
    steps = [event.name for event in events]
    expected = {"pci_nvme_del_sq": queues, "pci_nvme_del_cq": queues, _SHUTDOWN_EVENT: len(counts)}
    assert Counter(steps) == expected, steps
    assert steps[-1] == _SHUTDOWN_EVENT, steps


def s2idle(harness: Harness) -> None:
    """Suspend the devices as for suspend-to-idle, and resume them at once."""
    with (
        harness.expect_io_continues(),
        harness.expect_resets("resume", len(harness.serials)),
        _expect_clean_shutdown(harness),
    ):
        harness.guest.write("/sys/power/pm_test", "platform")
        harness.guest.write("/sys/power/state", "freeze")
        harness.guest.write("/sys/power/pm_test", "none")


@contextmanager
def _preserve_chipset_registers(harness: Harness) -> Iterator[None]:
    """Restore the chipset registers that S3 clears and QEMU's firmware does not set again."""
    lost = (
        # The base and the enable bit of the ACPI ports, which sleep and power-off need.
        ("00:1f.0", "40.l", "44.b"),
        # The base of extended configuration space, and AER's Root Error Command register,
        # which lies in that space and which the kernel therefore could not restore.
        ("00:00.0", "60.l"),
        (harness.root_port, "ECAP_AER+2c.l"),
    )
    words = [word for device, *registers in lost for word in ("-s", device, *registers)]
    values = iter(harness.guest.run("setpci", *words).stdout.split())
    yield
    for device, *registers in lost:
        harness.guest.run("setpci", "-s", device, *(f"{name}={next(values)}" for name in registers))


def s3(harness: Harness) -> None:
    """Suspend to RAM, which resets every device."""
    harness.guest.write("/sys/power/mem_sleep", "deep")
    with (
        harness.expect_io_continues(),
        harness.expect_resets("resume", len(harness.serials)),
        _preserve_chipset_registers(harness),
    ):
        with _expect_clean_shutdown(harness):
            wait_for_resume = harness.guest.start_write("/sys/power/state", "mem")
            _wait_for_status(harness, "suspended")
        harness.guest.vm.qmp("system_wakeup")
        wait_for_resume()


def hibernate(harness: Harness) -> None:
    """Hibernate to the drive, power off, and resume from it through a new kernel's driver."""
    guest, swap = harness.guest, harness.idle_disk().path
    guest.run("sh", "-c", 'mkswap "$0" && swapon "$0"', swap)
    guest.write("/sys/power/resume", swap)
    guest.write("/sys/power/disk", "shutdown")
    # The driver resets the controller once to write the image, and once after it is restored.
    with (
        harness.expect_io_continues(),
        harness.expect_resets("resume", 2, probes=1),
        _keep_qemu_running(harness),
    ):
        wait_for_resume = guest.start_write("/sys/power/state", "disk")
        _power_on(harness)
        harness.load()
        # This write never returns, because the hibernated kernel replaces the new one.
        guest.start_write("/sys/power/resume", harness.idle_disk().path)
        wait_for_resume()
    guest.run("swapoff", swap)


def kexec(harness: Harness) -> None:
    """Jump into a new kernel, with no firmware to reset the drive in between."""
    guest = harness.guest
    built, options = kernel.ensure(guest.machine.kernel), []
    image = built.image.read_bytes()
    # Copying the kernel through a disk is much faster than sending it to the guest's agent.
    with guest.image(nsid=machines.IDLE_NSID).open("r+b") as file:
        file.write(image)
    guest.run("sh", "-c", 'head -c "$1" "$0" >/tmp/kernel', harness.idle_disk().path, len(image))
    if built.initramfs:
        guest.write("/tmp/initramfs", built.initramfs.read_bytes())
        options = ["--initrd=/tmp/initramfs"]
    guest.run("kexec", "-sl", "/tmp/kernel", f"--append={guest.read('/proc/cmdline')}", *options)
    with harness.expect_reboot(), _expect_clean_shutdown(harness):
        _start_without_reply(harness, "kexec", "--exec", "--no-sync", "--no-ifdown")
        _wait_for_boot(harness)


def _start_without_reply(harness: Harness, *argv: str) -> None:
    """Start a command that ends the kernel, after which the guest's agent could not reply.

    The command waits on a FIFO until the agent has replied to the request that starts it.
    """
    harness.guest.run("mkfifo", "/tmp/go")
    harness.guest.start("sh", "-c", ': </tmp/go; exec "$@"', "sh", *argv)
    harness.guest.start_write("/tmp/go", "")


def _call_reboot(harness: Harness, command: int) -> None:
    _start_without_reply(
        harness, "python3", "-ISc", f"import ctypes; ctypes.CDLL(None).reboot({command})"
    )


def reboot(harness: Harness) -> None:
    """Restart the machine."""
    with harness.expect_reboot(), _expect_clean_shutdown(harness), _keep_qemu_running(harness):
        _call_reboot(harness, _RESTART)
        _wait_for_boot(harness)


def power_off(harness: Harness) -> None:
    """Power the machine off, and on again."""
    with harness.expect_reboot(), _expect_clean_shutdown(harness), _keep_qemu_running(harness):
        _call_reboot(harness, _POWER_OFF)
        _power_on(harness)
