# SPDX-License-Identifier: GPL-2.0
"""rnvme under md, dm-crypt and LVM, with a reset in the middle of verified I/O."""

import pytest

from lab import fio, workloads
from lab.dut import ANY_WARNING, Dut
from lab.machine import KIB, MIB, modelled
from lab.model import Drive, Io, Namespace, io

DRIVES = [Drive(serial, [Namespace(size=32 * MIB)]) for serial in ("left", "right")]
JOB = {"rw": "randwrite", "bsrange": "4k-132k", "size": 8 * MIB, **workloads.ENGINES["libaio"]}
# Without udev, device-mapper makes its nodes itself.
NO_UDEV = ("env", "DM_DISABLE_UDEV=1")


@pytest.fixture
def duts(boot):
    """Two blank drives, with the driver loaded. A test unloads it."""
    guest = boot(modelled(*DRIVES))
    left, right = (Dut(guest, drive) for drive in DRIVES)
    left.driver.load()
    guest.run("wipefs", "--all", left.disk.path, right.disk.path)
    return left, right


def start(guest, path, **options):
    return fio.start(guest, {"stack": JOB}, filename=path, **fio.VERIFY, **options)


def write_through_a_reset(dut, path):
    """The reset has a write to cancel, which the stack above must never hear of."""
    dut.model.inject(io(Io.WRITE).hold().after(20))
    traffic = start(dut.guest, path)
    dut.wait_for_held()
    dut.reset()
    (report,) = fio.finish(traffic)
    assert report.read.size == report.write.size
    assert dut.guest.read(f"{dut.disk.sysfs}/diag/command_retries_count") != "0"


def test_raid1_outlives_a_reset_and_a_pulled_drive(duts):
    left, right = duts
    guest, array = left.guest, "/dev/md0"
    guest.allow_warnings("md: ")
    options = ("--level=1", "--raid-devices=2", "--bitmap=none", "--assume-clean", "--run")
    guest.run("modprobe", "raid1")
    guest.run("mdadm", "--create", array, *options, left.disk.path, right.disk.path)
    write_through_a_reset(left, array)
    assert guest.read("/sys/block/md0/md/degraded") == "0"

    guest.allow_warnings(ANY_WARNING)
    right.model.inject(io(Io.WRITE).surprise_remove().after(20))
    traffic = start(guest, array, randseed=2)
    right.wait_until(lambda: right.model.state().removed, "the drive to be pulled")
    guest.remove_function(right.serial)
    fio.finish(traffic)
    assert guest.read("/sys/block/md0/md/degraded") == "1"

    guest.run("mdadm", "--stop", array)
    guest.run("mdadm", "--assemble", "--run", array, left.disk.path)
    assert fio.finish(start(guest, array, randseed=2, verify_only=1))[0].read.size
    guest.run("mdadm", "--stop", array)
    left.driver.unload()


def test_dm_crypt(duts):
    dut, _ = duts
    guest, plain = dut.guest, b"plain text here." * 256
    guest.write("/tmp/key", bytes(range(64)))
    cipher = ("--type=plain", "--cipher=aes-xts-plain64", "--key-size=512", "--key-file=/tmp/key")
    guest.run(*NO_UDEV, "cryptsetup", "open", *cipher, dut.disk.path, "secret")
    write_through_a_reset(dut, "/dev/mapper/secret")
    guest.write_direct("/dev/mapper/secret", 16 * MIB, plain)
    assert guest.read_direct("/dev/mapper/secret", 16 * MIB, len(plain)) == plain
    guest.run(*NO_UDEV, "cryptsetup", "close", "secret")
    dut.driver.unload()
    assert guest.read_image(16 * MIB, len(plain), dut.serial) not in (plain, bytes(4 * KIB))


def test_a_striped_logical_volume(duts):
    guest, disks = duts[0].guest, [dut.disk.path for dut in duts]
    guest.run(*NO_UDEV, "vgcreate", "--yes", "group", *disks)
    guest.run(*NO_UDEV, "lvcreate", "--yes", "--stripes=2", "--size=16M", "--name=striped", "group")
    for dut in duts:
        write_through_a_reset(dut, "/dev/mapper/group-striped")
    guest.run(*NO_UDEV, "vgremove", "--yes", "group")
    duts[0].driver.unload()
