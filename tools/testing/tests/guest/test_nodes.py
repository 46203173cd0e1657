# SPDX-License-Identifier: GPL-2.0
"""The names, sysfs attributes and lifetimes of device nodes."""

from contextlib import contextmanager

import pytest

from common.nvme_ioctl import Request
from lab.drivers import Driver
from lab.machine import MIB, Controller, Machine, Namespace

NSIDS = (250, 9, 1, 77, 3, 30, 128, 2)
UNUSABLE = 30
NAMESPACES = [
    Namespace(nsid, MIB, options={"ms": 16, "mset": 1} if nsid == UNUSABLE else {})
    for nsid in NSIDS
]
MACHINE = Machine([Controller(namespaces=NAMESPACES), Controller("lone")])

# Holds a node until its input ends, and then asks for the serial number through it.
HOLDER = f"""
import ctypes, errno, fcntl, os, struct, sys
fd = os.open(sys.argv[1], os.O_RDWR)
open("/tmp/held", "w").close()
sys.stdin.read()
os.unlink("/tmp/held")
data = ctypes.create_string_buffer(4096)
identify = struct.pack("<B23xQ4xII28x", 6, ctypes.addressof(data), len(data), 1)
try:
    print(fcntl.ioctl(fd, {Request.ADMIN_CMD}, bytearray(identify)) or data[4:24].decode())
except OSError as error:
    print(errno.errorcode[error.errno])
"""


@pytest.fixture
def guest(boot):
    guest = boot(MACHINE)
    guest.allow_warnings("unsupported format")
    return guest


def node(driver, kind):
    disk = driver.disk("lone").path
    return {"controller": disk[:-2], "disk": disk, "generic": disk.replace("nvme", "ng")}[kind]


@contextmanager
def held(guest, path):
    answers = []
    holder = guest.start("python3", "-ISc", HOLDER, path)
    guest.vm.wait_until(lambda: guest.glob("/tmp/held"), f"{path} to be opened")
    yield answers
    answers.append(holder.wait().stdout.strip())


@pytest.mark.rnvme_only("C's scans race")
def test_names_follow_the_nsids_and_are_there_when_modprobe_returns(guest):
    driver = Driver(guest)
    for _ in range(3):
        listed = guest.run("sh", "-ec", "modprobe rnvme; echo /dev/nvme*n* /dev/ng*").stdout
        assert len(listed.split()) == 2 * (len(NSIDS) + 1)
        prefix = driver.controller().rpartition("/")[2]
        assert {nsid: disk.name for nsid, disk in driver.disks().items()} == {
            nsid: f"{prefix}n{place}" for place, nsid in enumerate(sorted(NSIDS), 1)
        }
        driver.unload()


@pytest.mark.rnvme_only("C has no unusable_reason")
def test_a_disk_of_size_0_says_why_for_as_long_as_it_is_so(guest):
    with Driver(guest).loaded() as driver:
        disk = driver.disk(nsid=UNUSABLE)

        def state():
            return guest.read(f"{disk.sysfs}/size"), guest.read(f"{disk.sysfs}/unusable_reason")

        def lines():
            return sum(reason in line and f"namespace {UNUSABLE}" in line for line in guest.log())

        size, reason = state()
        assert (size, lines()) == ("0", 1)
        assert "metadata" in reason
        assert guest.read(f"{driver.disk().sysfs}/unusable_reason") == "none"

        reformat = ("nvme", "format", disk.path.rpartition("n")[0], f"-n{UNUSABLE}", "--force")
        guest.run(*reformat, "--lbaf=0", "--ms=0")
        assert state() == (str(MIB // 512), "none")
        guest.run(*reformat, "--lbaf=2", "--ms=1")
        assert (*state(), lines()) == ("0", reason, 2)


@pytest.mark.rnvme_only("C refuses to load, which can cost a machine its root disk")
def test_a_typo_in_a_quirk_is_named_and_the_rest_applies(guest):
    guest.allow_warnings("bogos")
    with Driver(guest).loaded(quirks="1b36:0010:bogos,^bogus_nid") as driver:
        assert guest.read(f"{driver.controller()}/quirks") == "none"
    (line,) = (line for line in guest.log() if "bogos" in line)
    assert "bogus_nid" not in line


@pytest.mark.parametrize("kind", ["controller", "generic"])
def test_an_open_node_pins_the_module(guest, kind):
    with Driver(guest).loaded() as driver:
        with held(guest, node(driver, kind)) as answers:
            assert "in use" in guest.run("rmmod", driver.name, check=False).stderr
        assert answers == ["lone"]


@pytest.mark.parametrize("kind", ["controller", "disk", "generic"])
def test_a_node_held_across_removal_never_reaches_a_drive_again(guest, kind):
    with Driver(guest).loaded() as driver:
        address, path = driver.pci_address("lone"), node(driver, kind)
        with held(guest, path) as answers:
            driver.unbind(address)
            assert not guest.glob(path)
            assert "in use" in guest.run("rmmod", driver.name, check=False).stderr
            driver.bind(address)
            driver.wait_for_disk("lone")
            guest.run("nvme", "id-ctrl", node(driver, kind))
        assert answers == ["ENODEV"]
