# SPDX-License-Identifier: GPL-2.0
"""rnvme under md, dm-crypt and LVM, with a reset in the middle of verified I/O."""

import pytest

from lab import fio, workloads
from lab.bench import ANY_WARNING, Bench
from lab.machine import KIB, MIB, modelled
from lab.model import Drive, Io, Namespace, io

DRIVES = [Drive(serial, [Namespace(size=32 * MIB)]) for serial in ("left", "right")]
JOB = {"rw": "randwrite", "bsrange": "4k-132k", "size": 8 * MIB, **workloads.ENGINES["libaio"]}
# Without udev, device-mapper makes its nodes itself.
NO_UDEV = ("env", "DM_DISABLE_UDEV=1")


@pytest.fixture
def benches(boot):
    """Two blank drives, with the driver loaded. A test unloads it."""
    guest = boot(modelled(*DRIVES))
    left, right = (Bench(guest, drive) for drive in DRIVES)
    left.driver.load()
    guest.run("wipefs", "--all", left.disk.path, right.disk.path)
    return left, right


def start(guest, path, **options):
    return fio.start(guest, {"stack": JOB}, filename=path, **fio.VERIFY, **options)


def write_through_a_reset(bench, path):
    """The reset has a write to cancel, which the stack above must never hear of."""
    bench.model.inject(io(Io.WRITE).hold().after(20))
    traffic = start(bench.guest, path)
    bench.wait_for_held()
    bench.reset()
    (report,) = fio.finish(traffic)
    assert report.read.size == report.write.size
    assert bench.guest.read(f"{bench.disk.sysfs}/diag/command_retries_count") != "0"


def test_raid1_outlives_a_reset_and_a_pulled_drive(benches):
    left, right = benches
    guest, array = left.guest, "/dev/md0"
    guest.expect_log("md: ")
    options = ("--level=1", "--raid-devices=2", "--bitmap=none", "--assume-clean", "--run")
    guest.run("modprobe", "raid1")
    guest.run("mdadm", "--create", array, *options, left.disk.path, right.disk.path)
    write_through_a_reset(left, array)
    assert guest.read("/sys/block/md0/md/degraded") == "0"

    guest.expect_log(ANY_WARNING)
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


def test_dm_crypt(benches):
    bench, _ = benches
    guest, plain = bench.guest, b"plain text here." * 256
    guest.write("/tmp/key", bytes(range(64)))
    cipher = ("--type=plain", "--cipher=aes-xts-plain64", "--key-size=512", "--key-file=/tmp/key")
    guest.run(*NO_UDEV, "cryptsetup", "open", *cipher, bench.disk.path, "secret")
    write_through_a_reset(bench, "/dev/mapper/secret")
    guest.write_direct("/dev/mapper/secret", 16 * MIB, plain)
    assert guest.read_direct("/dev/mapper/secret", 16 * MIB, len(plain)) == plain
    guest.run(*NO_UDEV, "cryptsetup", "close", "secret")
    bench.driver.unload()
    assert guest.read_image(16 * MIB, len(plain), bench.serial) not in (plain, bytes(4 * KIB))


def test_a_striped_logical_volume(benches):
    guest, disks = benches[0].guest, [bench.disk.path for bench in benches]
    guest.run(*NO_UDEV, "vgcreate", "--yes", "group", *disks)
    guest.run(*NO_UDEV, "lvcreate", "--yes", "--stripes=2", "--size=16M", "--name=striped", "group")
    for bench in benches:
        write_through_a_reset(bench, "/dev/mapper/group-striped")
    guest.run(*NO_UDEV, "vgremove", "--yes", "group")
    benches[0].driver.unload()
