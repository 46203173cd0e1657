# SPDX-License-Identifier: GPL-2.0
"""Asynchronous events change the disks, or reach user space as uevents."""

import random
from pathlib import PurePosixPath

import pytest

from lab import udev
from lab.drivers import Driver
from lab.machine import KIB, MIB, Controller, Machine, Namespace

# Two controllers share a subsystem. The tests send commands to the actor, so the watcher learns
# of a change only through asynchronous events.
TWIN = {"serial": "twin", "subsys": "twins"}
SHARED = Namespace(1, 16 * MIB + 512)
SPARE = Namespace(2, 8 * MIB, options={"detached": True})
MACHINE = Machine(
    [Controller("actor", [SHARED, SPARE], TWIN), Controller("watcher", [], TWIN)],
    subsystems={"twins": {}},
)

WRITE_INVALID_DOORBELL = """
import mmap, os, sys
registers = memoryview(mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0x2000)).cast("I")
registers[0x1000 // 4 + 2 * 60] = 0
"""


class ControllerPair:
    def __init__(self, guest):
        self.guest = guest
        self.actor, self.watcher = (
            PurePosixPath(guest.glob(f"/sys/bus/pci/devices/0000:0{bus}:00.0/nvme/*")[0]).name
            for bus in (1, 2)
        )
        self.sysfs = f"/sys/class/nvme/{self.watcher}"

    def change_spare(self, verb):
        """Attach the spare namespace to the watcher, or detach it."""
        cntlid = self.guest.read(f"{self.sysfs}/cntlid")
        self.guest.run("nvme", f"{verb}-ns", f"/dev/{self.actor}", "-n2", f"-c{cntlid}")


@pytest.fixture
def guest(boot):
    guest = boot(MACHINE)
    guest.allow_warnings("[Ss]hared namespace|one disk for each path", "resetting controller")
    return guest


def nodes(events):
    return [(event["ACTION"], event["DEVNAME"]) for event in events if "DEVNAME" in event]


def test_a_namespace_comes_and_goes(guest):
    with Driver(guest).loaded(), udev.listening(guest) as listener:
        pair = ControllerPair(guest)
        (subsystem,) = guest.glob("/sys/class/nvme-subsystem/*")
        disk = f"nvme{subsystem[-1]}n2"
        generic = disk.replace("nvme", "ng")
        # The driver must renew its Asynchronous Event Request after each event and reset.
        for reset in (False, False, True):
            if reset:
                guest.write(f"{pair.sysfs}/reset_controller", "1")
                listener.wait_for(ACTION="change", DEVNAME=f"{disk[:-1]}1")
                listener.take()
            pair.change_spare("attach")
            listener.wait_for(ACTION="add", DEVNAME=generic)
            data = random.randbytes(4 * KIB)
            guest.write_direct(f"/dev/{disk}", MIB, data)
            assert guest.read_image(MIB, len(data), "actor", SPARE.nsid) == data
            pair.change_spare("detach")
            listener.wait_for(ACTION="remove", DEVNAME=disk)
            expected = [("add", disk), ("add", generic), ("remove", generic), ("remove", disk)]
            assert nodes(listener.take()) == expected
            assert not guest.glob(f"/dev/{disk}") + guest.glob(f"/dev/{generic}")


def test_a_namespace_changes_its_size(guest):
    """QEMU cannot resize a namespace, but a Format to larger blocks drops the odd last sector.

    Attaching or detaching the spare namespace then raises the event.
    """
    with Driver(guest).loaded(multipath="N"), udev.listening(guest) as listener:
        pair = ControllerPair(guest)
        disk = f"{pair.watcher}n1"
        for lbaf, verb, size in ((4, "attach", 16 * MIB), (0, "detach", SHARED.size)):
            guest.run("nvme", "format", f"/dev/{pair.actor}n1", "--force", f"--lbaf={lbaf}")
            assert int(guest.read(f"/sys/block/{disk}/size")) * 512 != size
            pair.change_spare(verb)
            listener.wait_for(ACTION="change", DEVNAME=disk, RESIZE="1")
            assert int(guest.read(f"/sys/block/{disk}/size")) * 512 == size
            listener.take()


def test_overheating_is_a_uevent(guest):
    with Driver(guest).loaded(), udev.listening(guest) as listener:
        name = ControllerPair(guest).watcher
        guest.run("nvme", "set-feature", f"/dev/{name}", "-f11", "-V0x1ff")
        for _ in range(2):
            guest.run("nvme", "set-feature", f"/dev/{name}", "-f4", "-V280")
            listener.wait_for(DEVNAME=name, NVME_AEN="0x020101", NVME_TRTYPE="pcie")
            guest.run("nvme", "set-feature", f"/dev/{name}", "-f4", "-V343")
            # Until its log is read, the drive sends no more events of a kind.
            guest.run("nvme", "get-log", f"/dev/{name}", "-i2", "-l512")
            assert nodes(listener.take()) == [("change", name)]


@pytest.mark.kernel_option("IO_STRICT_DEVMEM", False)
def test_an_error_is_a_uevent(guest):
    guest.allow_warnings("pci_nvme_ub_db_wr_invalid_sq")
    with Driver(guest).loaded(), udev.listening(guest) as listener:
        pair = ControllerPair(guest)
        guest.run("python3", "-ISc", WRITE_INVALID_DOORBELL, f"{pair.sysfs}/device/resource0")
        listener.wait_for(ACTION="change", DEVNAME=pair.watcher, NVME_AEN="0x010000")
