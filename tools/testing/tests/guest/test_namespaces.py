# SPDX-License-Identifier: GPL-2.0
"""Controllers and namespaces become disks with the names that C gives them."""

import random

import pytest

from lab import workloads
from lab.drivers import Driver
from lab.machine import KIB, MIB, Controller, Machine, Namespace

# QEMU is given them out of order, and each has a size of its own.
SPARSE = [Namespace(nsid, (16 + nsid) * MIB) for nsid in (200, 3, 256, 17)]
MACHINE = Machine(
    [
        Controller("plain", [Namespace(1), Namespace(2, block_size=4096)]),
        Controller("sparse", SPARSE),
        Controller("empty", []),
        Controller("named", options={"model": "A drive with a name", "firmware-version": "1.2b"}),
    ]
)

UNSUPPORTED = {
    "extended": {"ms": 16, "mset": 1},
    "extended, with more than protection": {"ms": 16, "mset": 1, "pi": 1},
    "more metadata than the block layer counts": {"ms": 256},
    "odd zones": {"zoned": True, "zoned.zone_size": 3 * MIB},
}
ODD = [Namespace(nsid, options=options) for nsid, options in enumerate(UNSUPPORTED.values(), 2)]


@pytest.fixture
def guest(boot):
    return boot(MACHINE)


def test_every_controller_is_live_and_says_who_it_is(guest):
    with Driver(guest).loaded() as driver:
        folders = [driver.controller(controller.serial) for controller in MACHINE.controllers]
        assert sorted(folders) == [f"/sys/class/nvme/nvme{n}" for n in range(4)]
        assert {guest.read(f"{folder}/state") for folder in folders} == {"live"}
        assert guest.read(f"{driver.controller('named')}/model") == "A drive with a name"
        assert guest.read(f"{driver.controller('named')}/firmware_rev") == "1.2b"
        assert len(guest.glob(f"{driver.sysfs}/0000:*")) == 4
        assert not driver.disks("empty")


def test_sparse_namespaces_are_numbered_in_order(guest):
    with Driver(guest).loaded() as driver:
        prefix = driver.controller("sparse").rpartition("/")[2]
        disks = driver.disks("sparse")
        names = {nsid: disk.name for nsid, disk in disks.items()}
        if driver.name == "nvme":
            # C scans in parallel, so its order is only the usual outcome of a race.
            names = dict(zip(sorted(names), sorted(names.values()), strict=True))
        assert names == {
            3: f"{prefix}n1",
            17: f"{prefix}n2",
            200: f"{prefix}n3",
            256: f"{prefix}n4",
        }
        for ns in SPARSE:
            sysfs = disks[ns.nsid].sysfs
            assert int(guest.read(f"{sysfs}/size")) * 512 == ns.size
            assert guest.realpath(f"{sysfs}/device") == guest.realpath(driver.controller("sparse"))


@pytest.mark.rnvme_only("C's names are the outcome of a race")
def test_more_disks_than_workers_are_all_there_after_modprobe_and_in_order(boot):
    nsids = range(1, 41)
    guest = boot(Machine([Controller(namespaces=[Namespace(n, MIB, null=True) for n in nsids])]))
    with Driver(guest).loaded() as driver:
        assert {n: disk.name for n, disk in driver.disks().items()} == {
            n: f"nvme0n{n}" for n in nsids
        }
        assert len(guest.glob("/dev/ng0n*")) == len(nsids)
    assert not guest.glob("/dev/nvme*")


def test_every_disk_reaches_its_own_namespace(guest):
    places = [(c.serial, ns.nsid) for c in MACHINE.controllers for ns in c.namespaces]
    data = {place: random.randbytes(4 * KIB) for place in places}
    with Driver(guest).loaded() as driver:
        disks = [driver.disk(*place) for place in places]
        workloads.exercise(guest, *disks)
        for place, disk in zip(places, disks, strict=True):
            guest.write_direct(disk.path, 8 * MIB, data[place])
    assert {place: guest.read_image(8 * MIB, 4 * KIB, *place) for place in places} == data


@pytest.mark.parametrize(("label", "nsid"), [("gpt", 1), ("dos", 1), ("gpt", 2)])
def test_partitions_are_found_at_load(guest, label, nsid):
    data = random.randbytes(4 * KIB)
    with Driver(guest).loaded() as driver:
        path = driver.disk("plain", nsid).path
        guest.run("sfdisk", "--wipe=always", path, stdin=f"label: {label}\n1MiB,8MiB\n9MiB,8MiB\n")
        assert guest.glob(f"{path}p*") == [f"{path}p1", f"{path}p2"]
    with Driver(guest).loaded() as driver:
        guest.write_direct(f"{driver.disk('plain', nsid).path}p2", 0, data)
    assert guest.read_image(9 * MIB, len(data), "plain", nsid) == data


@pytest.mark.rnvme_only("C logs other messages, and uses some of these formats")
def test_an_unsupported_format_gets_no_io_and_one_line(boot):
    guest = boot(Machine([Controller(namespaces=[Namespace(1), *ODD])]))
    guest.allow_warnings("unsupported format")
    with guest.vm.trace("pci_nvme_io_cmd") as commands, Driver(guest).loaded() as driver:
        disks = driver.disks()
        for ns in ODD:
            assert guest.read(f"{disks[ns.nsid].sysfs}/size") == "0"
            assert guest.read_direct(disks[ns.nsid].path, 0, 4 * KIB) == b""
            with pytest.raises(OSError, match="No space left"):
                guest.write_direct(disks[ns.nsid].path, 0, bytes(4 * KIB))
        workloads.exercise(guest, disks[1])
    assert {command["nsid"] for command in commands} == {1}
    assert sum("unsupported format" in line for line in guest.log()) == len(ODD)
