# SPDX-License-Identifier: GPL-2.0
"""With beside=1, rnvme shares a machine with the C driver. Without it, rnvme does not load."""

from pathlib import PurePosixPath

import pytest

from lab import udev, workloads
from lab.drivers import Disk, Driver
from lab.machine import Controller, Machine
from lab.module import C_DRIVER

pytestmark = pytest.mark.rnvme_only("it needs both drivers")

MACHINE = Machine([Controller("system"), Controller("trial")])
SYSTEM, TRIAL = "0000:01:00.0", "0000:02:00.0"
OVERRIDE = f"/sys/bus/pci/devices/{TRIAL}/driver_override"


@pytest.fixture
def guest(boot):
    return boot(MACHINE)


def names(guest, pattern):
    return [PurePosixPath(path).name for path in guest.glob(pattern)]


@pytest.mark.parametrize("c_first", [True, False], ids=["c-first", "rnvme-first"])
def test_each_driver_has_its_own_drive(guest, c_first):
    ours, theirs = Driver(guest), Driver(guest, C_DRIVER)
    loads = [theirs.load, lambda: ours.load(beside=1)]
    guest.write(OVERRIDE, ours.name)
    with udev.running(guest):
        for load in loads if c_first else reversed(loads):
            load()
        udev.settle(guest)
        for serial, disk in (("system", "nvme0n1"), ("trial", "nvme1000n1")):
            link = f"/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_{serial}_1"
            assert guest.realpath(link) == f"/dev/{disk}"

    assert names(guest, f"{theirs.sysfs}/0000:*") == [SYSTEM]
    assert names(guest, f"{ours.sysfs}/0000:*") == [TRIAL]
    for prefix, numbers in (("nvme", (0, 1000)), ("rnvme", (1000,))):
        for suffix, name in (
            ("", "nvme{}"),
            ("-subsystem", "nvme-subsys{}"),
            ("-generic", "ng{}n1"),
        ):
            assert names(guest, f"/sys/class/{prefix}{suffix}/*") == list(map(name.format, numbers))
    for node in ("nvme1000", "nvme1000n1", "ng1000n1"):
        assert ": trial " in guest.run("nvme", "id-ctrl", f"/dev/{node}").stdout
    workloads.exercise(guest, Disk("nvme0n1"), Disk("nvme1000n1"))

    first, last, disk = (theirs, ours, "nvme1000n1") if c_first else (ours, theirs, "nvme0n1")
    first.unload()
    assert names(guest, "/sys/class/nvme/*") == ([] if c_first else ["nvme0"])
    guest.read_direct(Disk(disk).path, 0, 4096)
    last.unload()
    guest.write(OVERRIDE, "\n")


def test_only_driver_override_gives_it_a_drive(guest):
    with guest.vm.trace("pci_nvme_mmio_*") as accesses:
        driver = Driver(guest)
        driver.load(beside=1)
        with pytest.raises(OSError, match="No such device"):
            driver.bind(TRIAL)
    assert not accesses
    assert not guest.glob("/sys/class/nvme*")

    guest.write(OVERRIDE, driver.name)
    guest.write("/sys/bus/pci/drivers_probe", TRIAL)
    guest.vm.wait_until(lambda: guest.glob("/dev/ng1000n1"), "the drive")
    assert names(guest, f"{driver.sysfs}/0000:*") == [TRIAL]
    driver.unload()
    guest.write(OVERRIDE, "\n")


def test_the_default_mode_declines_and_names_the_way_out(guest):
    guest.allow_warnings("beside=1")
    guest.run("modprobe", "nvme_core")
    earlier = len(guest.log())
    with guest.vm.trace("pci_nvme_mmio_*") as accesses:
        assert guest.run("modprobe", "rnvme", check=False).status
    (line,) = (line for line in guest.log()[earlier:] if "taints kernel" not in line)
    assert "beside=1" in line
    assert not accesses
    assert not guest.glob("/sys/module/rnvme")
    with Driver(guest, C_DRIVER).loaded() as driver:
        assert driver.disks("system")


def test_a_function_whose_first_bar_is_in_io_space_is_refused(boot):
    address = "0000:00:10.0"
    guest = boot(Machine(controllers=(), qemu_args=("-device", "ne2k_pci,addr=10,romfile=")))
    guest.write(f"/sys/bus/pci/devices/{address}/driver_override", "rnvme")
    guest.allow_warnings("its first BAR is not memory")
    with Driver(guest).loaded() as driver:
        assert not guest.glob(f"{driver.sysfs}/{address}")
        assert any("its first BAR is not memory" in line for line in guest.log())
