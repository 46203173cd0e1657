# SPDX-License-Identifier: GPL-2.0
"""Taking the driver from the drive, or the drive from the machine, and bringing it back."""

from collections.abc import Iterator
from contextlib import contextmanager

from stress import slot
from stress.faults import errno_of
from stress.rig import Rig

_MOUNT = "/tmp/mounted"

# Each has rnvme's words and then those of the C driver.
FAILED_START = (
    "cannot start the controller|unusable controller|giving up the controller",
    "Device not ready|Disabling device after reset failure|Minimum device page|disable controller",
    "probe with driver .* failed|probe failed|Identify Controller failed|Could not set queue count",
)
_CUT_OFF = (
    "cannot delete the I/O queues|shutdown did not finish|no answer to a reset|cannot scan",
    "cannot identify|no I/O queues|cannot set |no disk for namespace|cannot show temperatures",
    "Identify .* failed|IO queues (not created|lost)|Failed to (configure AEN|read smart log)",
    # The drive may go just after the bring-up, and its next command then times out.
    "reset: timeout|aborting: timeout|completion polled",
    "Unable to change power state|unable to read partition table",
)


def rebind(rig: Rig) -> None:
    """Unbind the driver and bind it again."""
    with rig.losing_the_disk():
        rig.driver.unbind(rig.address)
        assert not rig.guest.glob("/dev/nvme*")
    rig.driver.bind(rig.address)
    rig.check_disks()


def reload(rig: Rig) -> None:
    """Unload the module, which traffic must prevent until it ends, and load it again."""
    rig.traffic()
    assert "in use" in rig.guest.run("rmmod", rig.driver.name, check=False).stderr
    rig.stop_traffic()
    rig.driver.unload()
    assert not rig.guest.glob("/dev/nvme*")
    rig.driver.load()
    rig.check_disks()


@contextmanager
def _unplugging(rig: Rig) -> Iterator[None]:
    with rig.losing_the_disk():
        yield
    slot.plug(rig)


def unplug(rig: Rig) -> None:
    """Remove the drive in good order."""
    with _unplugging(rig), rig.guest.vm.trace("pci_nvme_mmio_shutdown_set") as shutdowns:
        slot.eject(rig)
    assert len(shutdowns) == 1


def surprise(rig: Rig) -> None:
    """Remove the drive without warning."""
    with _unplugging(rig), rig.guest.vm.trace("pci_nvme_mmio_shutdown_set") as shutdowns:
        slot.pull(rig)
    assert not shutdowns, "it was no surprise"


def surprise_mounted(rig: Rig) -> None:
    """Remove the drive from under a file system with an open file and dirty data."""
    guest, synced = rig.guest, rig.random.randbytes(1 << 15).hex()
    guest.expect_log("EXT4-fs", "JBD2", "Aborting journal")
    script = 'mkfs.ext4 -qF -E nodiscard "$0" 16M && mount --mkdir "$0" "$1"'
    guest.run("sh", "-c", script, rig.spare().path, _MOUNT)
    guest.write(f"{_MOUNT}/synced", synced)
    guest.fsync(f"{_MOUNT}/synced")
    with _unplugging(rig):
        # The shell holds the file open until its input ends.
        script = 'exec 3>"$0/open"; echo dirty >&3; cat; ! sync "$0/open"'
        holder = guest.start("sh", "-c", script, _MOUNT)
        guest.vm.wait_until(lambda: guest.glob(f"{_MOUNT}/open"), "the file to be opened")
        slot.pull(rig)
    holder.wait()
    guest.run("umount", _MOUNT)
    guest.run("mount", rig.spare().path, _MOUNT)
    assert guest.read(f"{_MOUNT}/synced") == synced
    guest.run("umount", _MOUNT)


def surprise_in_reset(rig: Rig) -> None:
    """Remove the drive while a reset brings it up."""
    rig.guest.expect_log(*FAILED_START, *_CUT_OFF)
    path = f"{rig.driver.controller()}/reset_controller"
    with _unplugging(rig):
        slot.pull_during(rig, 'echo 1 >"$0"', path)


def surprise_in_probe(rig: Rig) -> None:
    """Remove the drive while probe brings it up."""
    probe = 'echo "$1" >"$0/bind"; echo "$1" >"$0/unbind"'
    rig.guest.expect_log(*FAILED_START, *_CUT_OFF)
    with _unplugging(rig):
        rig.driver.unbind(rig.address)
        # The bus cannot tell a driver that is still probing, so only a timeout ends the probe.
        with rig.setting(rig.driver.parameter_path("admin_timeout"), 2):
            slot.pull_during(rig, probe, rig.driver.sysfs, rig.address)


def failed_reset(rig: Rig) -> None:
    """Reset a controller that its root port has cut off. It ends up dead, and can be unbound."""
    guest = rig.guest
    guest.expect_log(*FAILED_START, *_CUT_OFF)
    controller, disk = rig.driver.controller(), rig.driver.disk()
    # No timeout may be what ends the traffic.
    guest.write(f"{disk.sysfs}/queue/io_timeout", str(3_600_000))
    with rig.losing_the_disk():
        guest.run("setpci", "-s", rig.port, "COMMAND=0:2")
        assert errno_of(lambda: guest.write(f"{controller}/reset_controller", "1"))
        rig.wait_for_state("dead")
        assert errno_of(lambda: guest.write_direct(disk.path, 0, bytes(4096)))
    assert errno_of(lambda: guest.write(f"{controller}/reset_controller", "1"))
    rig.driver.unbind(rig.address)
    guest.run("setpci", "-s", rig.port, "COMMAND=2:2")
    rig.driver.bind(rig.address)
    rig.check_disks()
