# SPDX-License-Identifier: GPL-2.0
"""rnvme has the PCI drives while the C driver has NVMe over TCP, and no subsystem has both."""

import json
import random

import pytest

from lab import installation, target, udev
from lab.drivers import Driver
from lab.klog import IO_ERRORS
from lab.machine import KIB, MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER

pytestmark = pytest.mark.rnvme_only("it needs both drivers")

FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"
MACHINE = Machine([Controller("local", [Namespace(size=MIB)])], kernel="debug", cpus=1)
#: QEMU names a controller's subsystem after its serial number.
LOCAL, REMOTE = "nqn.2019-08.org.qemu:local", "nqn.2026-01.invalid.test:remote"
REFUSED = ("the C driver already serves its subsystem", "cannot start the controller", "error -16")
REMOVED = "rnvme already serves its subsystem"


def controllers(guest):
    return [path.rpartition("/")[2] for path in guest.glob("/sys/class/nvme/*")]


def wait_for_removal(guest, controller):
    line = f"removed the C driver's {controller}, because {REMOVED}"
    guest.vm.wait_until(lambda: line in guest.vm.console, f"the removal of {controller}")


def with_target(guest):
    installation.install(guest)
    target.start(guest)
    guest.run("modprobe", "nvme_tcp")
    return guest


def test_replacing_keeps_fabrics_and_gives_each_subsystem_one_driver(boot):
    guest = with_target(boot(MACHINE))
    file = target.export(guest, REMOTE)
    target.export(guest, LOCAL)
    assert target.connect(guest, REMOTE) == "nvme0"
    refusal = guest.run("rnvmectl", "replace", "--no-fabrics", check=False).stderr
    assert "nvme disconnect --device nvme0" in refusal
    said = guest.run("rnvmectl", "replace").stdout
    assert "because nvme0 is on a fabric" in said
    assert "nvme1000" in said

    # The C driver comes first.
    guest.allow_warnings(*REFUSED, REMOVED, *IO_ERRORS)
    twin = target.connect(guest, LOCAL)
    guest.run("modprobe", "nvme")
    assert controllers(guest) == ["nvme0", twin]
    assert any(REFUSED[0] in line for line in guest.log())
    target.disconnect(guest, twin)

    with udev.running(guest):
        guest.write("/sys/bus/pci/drivers/nvme/bind", FIRST)
        assert installation.driver_of(guest, FIRST) == "rnvme"
        # rnvme comes first.
        wait_for_removal(guest, target.connect(guest, LOCAL))
        udev.settle(guest)
        assert controllers(guest) == ["nvme0", "nvme1000"]
        assert guest.realpath(f"/dev/disk/by-path/pci-{FIRST}-nvme-1") == "/dev/nvme1000n1"

    listed = json.loads(guest.run("nvme", "list", "--output-format=json").stdout)["Devices"]
    assert sorted(it["DevicePath"] for it in listed) == ["/dev/nvme0n1", "/dev/nvme1000n1"]
    scanned = guest.run("smartctl", "--scan").stdout.splitlines()
    assert [guest.realpath(it.split()[0]) for it in scanned] == ["/dev/nvme0", "/dev/nvme1000"]

    data = random.randbytes(8 * KIB)
    guest.write_direct("/dev/nvme1000n1", 0, data)
    guest.write_direct("/dev/nvme0n1", 0, guest.read_direct("/dev/nvme1000n1", 0, len(data)))
    assert guest.read_bytes(file)[: len(data)] == data == guest.read_image(0, len(data), "local")

    target.disconnect(guest, "nvme0")
    guest.run("rmmod", "nvme", "rnvme", "nvme_tcp", "nvme_fabrics", "nvme_core")


def test_a_second_pci_controller_does_not_get_the_other_driver(boot):
    paths = [Controller(serial, [], {"subsys": "both", "serial": "one"}) for serial in "ab"]
    guest = boot(Machine(paths, subsystems={"both": {}}, cpus=1))
    installation.install(guest)
    ours, theirs = Driver(guest), Driver(guest, C_DRIVER)
    guest.write(f"/sys/bus/pci/devices/{SECOND}/driver_override", ours.name)
    guest.allow_warnings(*REFUSED, REMOVED)

    with udev.running(guest):
        theirs.load()
        ours.load(beside=1)
        udev.settle(guest)
        assert controllers(guest) == ["nvme0"]
        assert any(REFUSED[0] in line for line in guest.log())

        theirs.unbind(FIRST)
        ours.bind(SECOND)
        theirs.bind(FIRST)
        wait_for_removal(guest, "nvme0")
        assert controllers(guest) == ["nvme1000"]
    theirs.unload()
    ours.unload()
    guest.write(f"/sys/bus/pci/devices/{SECOND}/driver_override", "\n")


#: The tests below need a guest in which nothing has been replaced.
OTHER_MACHINE = Machine(MACHINE.controllers, kernel="debug")


@pytest.mark.full
def test_replacing_is_refused_if_a_drive_is_also_on_a_fabric(boot):
    guest = with_target(boot(OTHER_MACHINE))
    target.export(guest, LOCAL)
    # The target's namespace is not the drive's, although it has the same NSID.
    guest.allow_warnings("namespace 1")
    guest.run("modprobe", "nvme")
    twin = target.connect(guest, LOCAL)
    result = guest.run("rnvmectl", "replace", check=False)
    assert (result.status, f"nvme disconnect --device {twin}" in result.stderr) == (2, True), result
    target.disconnect(guest, twin)
    guest.run("rmmod", "nvme", "nvme_tcp", "nvme_fabrics", "nvme_core")


@pytest.mark.full
def test_udev_hides_and_removes_a_second_disk_from_before_its_start(boot):
    guest = with_target(boot(OTHER_MACHINE))
    target.export(guest, LOCAL)
    guest.write(f"/sys/bus/pci/devices/{FIRST}/driver_override", "rnvme")
    guest.run("modprobe", "rnvme", "beside=1")
    guest.allow_warnings(REMOVED, *IO_ERRORS)
    twin = target.connect(guest, LOCAL)
    guest.vm.wait_until(lambda: guest.glob(f"/sys/block/{twin}n1/nsid"), "the second disk")
    with udev.running(guest):
        guest.write(f"/sys/block/{twin}n1/uevent", "add")
        udev.settle(guest)
        assert "SYSTEMD_READY=0" in guest.run("udevadm", "info", f"/dev/{twin}n1").stdout
        assert not guest.glob("/dev/disk/*/*")
        guest.write(f"/sys/class/nvme/{twin}/uevent", "add")
        wait_for_removal(guest, twin)
    guest.run("rmmod", "rnvme", "nvme_tcp", "nvme_fabrics", "nvme_core")
    guest.write(f"/sys/bus/pci/devices/{FIRST}/driver_override", "\n")


@pytest.mark.full
def test_nvme_core_comes_and_goes_while_the_drive_is_rebound(boot):
    guest = boot(OTHER_MACHINE)
    installation.install(guest)
    guest.write(f"/sys/bus/pci/devices/{FIRST}/driver_override", "rnvme")
    with Driver(guest).loaded(beside=1) as driver:
        loop = "until [ -e /tmp/stop ]; do modprobe nvme_core; rmmod nvme_core; done"
        loading = guest.start("sh", "-ec", loop)
        for _ in range(20):
            driver.unbind(FIRST)
            driver.bind(FIRST)
        guest.write("/tmp/stop", "")
        loading.wait()
        guest.run("modprobe", "nvme_core")
        assert controllers(guest) == ["nvme1000"]
    assert not guest.glob("/sys/class/nvme*/*")
    guest.run("sh", "-ec", "rm /tmp/stop; rmmod nvme_core")
    guest.write(f"/sys/bus/pci/devices/{FIRST}/driver_override", "\n")


@pytest.mark.full
def test_a_short_name_gives_way_to_the_c_drivers_controller(boot):
    guest = with_target(boot(OTHER_MACHINE))
    target.export(guest, REMOTE)
    guest.write(f"/sys/kernel/config/nvmet/subsystems/{REMOTE}/namespaces/1/enable", "0")
    guest.write(f"/sys/bus/pci/devices/{FIRST}/driver_override", "rnvme")
    with udev.running(guest):
        guest.run("modprobe", "rnvme", "beside=1")
        udev.settle(guest)
    assert guest.realpath("/dev/nvme99") == "/dev/nvme1000"

    # udev does not run, as if it had fallen behind.
    connected = [target.connect(guest, REMOTE) for _ in range(100)]
    with udev.running(guest):
        guest.write("/sys/class/nvme/nvme50/uevent", "add")
        udev.settle(guest)
    assert LOCAL not in guest.run("nvme", "id-ctrl", "/dev/nvme99").stdout

    for controller in connected[:50] + connected[51:]:
        target.disconnect(guest, controller)
    with udev.running(guest):
        target.disconnect(guest, "nvme50")
        udev.settle(guest)
        assert guest.realpath("/dev/nvme99") == "/dev/nvme1000"
        guest.run("rmmod", "rnvme", "nvme_tcp", "nvme_fabrics", "nvme_core")
        udev.settle(guest)
    guest.write(f"/sys/bus/pci/devices/{FIRST}/driver_override", "\n")
