# SPDX-License-Identifier: GPL-2.0
"""Disturbances that unbind the driver or remove the drive, and then restore it."""

from collections.abc import Iterator
from contextlib import contextmanager

from stress import hotplug
from stress.faults import errno_of
from stress.harness import Harness

_MOUNT = "/tmp/mounted"

# What rnvme and the C driver log when a controller cannot be initialized.
_START_FAILED = (
    "cannot start the controller|unusable controller|giving up the controller",
    "Device not ready|Disabling device after reset failure|Minimum device page|disable controller",
    "probe with driver .* failed|probe failed|Identify Controller failed|Could not set queue count",
)
# What they and the kernel log when a controller vanishes under a command.
_COMMANDS_FAILED = (
    "cannot delete the I/O queues|shutdown did not finish|no answer to a reset|cannot scan",
    "cannot identify|no I/O queues|cannot set |no disk for namespace|cannot show temperatures",
    "Identify .* failed|IO queues (not created|lost)|Failed to (configure AEN|read smart log)",
    # The drive may be removed just after its initialization. Its next command then times out.
    "reset: timeout|aborting: timeout|completion polled",
    "Unable to change power state|unable to read partition table",
)


def rebind(harness: Harness) -> None:
    """Unbind the driver and bind it again."""
    with harness.expect_disk_removal():
        harness.driver.unbind(harness.address)
        assert not harness.guest.glob("/dev/nvme*")
    harness.driver.bind(harness.address)
    harness.check_disks()


def reload(harness: Harness) -> None:
    """Check that the module cannot be unloaded under I/O. Then stop the I/O, and reload it."""
    harness.ensure_traffic()
    assert "in use" in harness.guest.run("rmmod", harness.driver.name, check=False).stderr
    harness.stop_traffic()
    harness.driver.unload()
    assert not harness.guest.glob("/dev/nvme*")
    harness.load()
    harness.check_disks()


@contextmanager
def _remove_and_reinsert(harness: Harness) -> Iterator[None]:
    with harness.expect_disk_removal():
        yield
    hotplug.insert(harness)


def unplug(harness: Harness) -> None:
    """Remove the drive in an orderly way. The driver must shut the controller down."""
    with (
        _remove_and_reinsert(harness),
        harness.guest.vm.trace("pci_nvme_mmio_shutdown_set") as shutdowns,
    ):
        hotplug.remove_orderly(harness)
    assert len(shutdowns) == 1


def surprise(harness: Harness) -> None:
    """Remove the drive without warning."""
    with (
        _remove_and_reinsert(harness),
        harness.guest.vm.trace("pci_nvme_mmio_shutdown_set") as shutdowns,
    ):
        hotplug.remove_by_surprise(harness)
    assert not shutdowns, "the driver had time to shut the controller down"


def surprise_mounted(harness: Harness) -> None:
    """Remove the drive from under a file system with an open file and dirty data."""
    guest, synced = harness.guest, harness.random.randbytes(1 << 15).hex()
    guest.allow_warnings("EXT4-fs", "JBD2", "Aborting journal")
    script = 'mkfs.ext4 -qF -E nodiscard "$0" 16M && mount --mkdir "$0" "$1"'
    guest.run("sh", "-c", script, harness.idle_disk().path, _MOUNT)
    guest.write(f"{_MOUNT}/synced", synced)
    guest.fsync(f"{_MOUNT}/synced")
    with _remove_and_reinsert(harness):
        # The shell holds the file open until its input ends. Its sync must then fail.
        script = 'exec 3>"$0/open"; echo dirty >&3; cat; ! sync "$0/open"'
        holder = guest.start("sh", "-c", script, _MOUNT)
        guest.vm.wait_until(lambda: guest.glob(f"{_MOUNT}/open"), "the file to be opened")
        hotplug.remove_by_surprise(harness)
    holder.wait()
    guest.run("umount", _MOUNT)
    guest.run("mount", harness.idle_disk().path, _MOUNT)
    assert guest.read(f"{_MOUNT}/synced") == synced
    guest.run("umount", _MOUNT)


def surprise_in_reset(harness: Harness) -> None:
    """Remove the drive while a reset initializes the controller."""
    harness.guest.allow_warnings(*_START_FAILED, *_COMMANDS_FAILED)
    path = f"{harness.driver.controller()}/reset_controller"
    with _remove_and_reinsert(harness):
        hotplug.remove_during_initialization(harness, 'echo 1 >"$0"', path)


def surprise_in_probe(harness: Harness) -> None:
    """Remove the drive while probe initializes the controller."""
    probe = 'echo "$1" >"$0/bind"; echo "$1" >"$0/unbind"'
    harness.guest.allow_warnings(*_START_FAILED, *_COMMANDS_FAILED)
    with _remove_and_reinsert(harness):
        harness.driver.unbind(harness.address)
        # The PCI core cannot call remove() during probe(), so only a timeout ends the probe.
        with harness.override(harness.driver.parameter_path("admin_timeout"), 2):
            hotplug.remove_during_initialization(
                harness, probe, harness.driver.sysfs, harness.address
            )


def failed_reset(harness: Harness) -> None:
    """Make a reset fail, by disabling memory decoding in the root port.

    The controller must end up dead, fail its I/O, and work again after it is rebound.
    """
    guest = harness.guest
    guest.allow_warnings(*_START_FAILED, *_COMMANDS_FAILED)
    controller, disk = harness.driver.controller(), harness.driver.disk()
    # The failed reset must be what ends the I/O, so rule out a timeout.
    guest.write(f"{harness.mq_folders()[0]}/queue/io_timeout", str(3_600_000))
    with harness.expect_disk_removal():
        guest.run("setpci", "-s", harness.root_port, "COMMAND=0:2")
        assert errno_of(lambda: guest.write(f"{controller}/reset_controller", "1"))
        harness.wait_for_state("dead")
        assert errno_of(lambda: guest.write_direct(disk.path, 0, bytes(4096)))
    assert errno_of(lambda: guest.write(f"{controller}/reset_controller", "1"))
    harness.driver.unbind(harness.address)
    guest.run("setpci", "-s", harness.root_port, "COMMAND=2:2")
    harness.driver.bind(harness.address)
    harness.check_disks()
