# SPDX-License-Identifier: GPL-2.0
"""A scan removes a disk only if its namespace is gone or changed, and retries what has failed."""

from dataclasses import replace

import pytest

from lab.dut import ANY_WARNING, PAGE
from lab.klog import IO_ERRORS
from lab.machine import MIB
from lab.model import Admin, Cap, Namespace, admin, io
from lab.model.spec import (
    COMMAND_SETS,
    DNR,
    INTERNAL_ERROR,
    INVALID_FIELD,
    KEY_VALUE,
    NAMESPACE_NOT_READY,
    ZONED,
)

#: A controller that sends no Namespace Attribute Changed notices.
SILENT = {"oaes": 0}
RECENT = {"version": (2, 0), "cap": Cap(css=COMMAND_SETS), "identify": SILENT}
NAMESPACE, LIST, DESCRIPTORS, SET_NAMESPACE, INDEPENDENT = 0, 2, 3, 5, 8


def scan(dut):
    """Unlike rescan_controller, a Format waits for its scan, even if it is refused."""
    dut.guest.run("nvme", "admin-passthru", dut.node, "--opcode=0x80", "-n", 99, check=False)


def disks(dut):
    """Return each disk's sequence number and size. A disk that was replaced has another number."""
    return dut.guest.read_all("/sys/block/nvme*/diskseq", "/sys/block/nvme*/size")


@pytest.mark.parametrize(
    "status",
    [
        pytest.param(INTERNAL_ERROR, id="passing"),
        pytest.param(INVALID_FIELD | DNR, id="final", marks=pytest.mark.full),
    ],
)
def test_a_list_that_fails_costs_no_disk(plug, status):
    dut = plug(namespaces=[Namespace(1), Namespace(5000, 32 * MIB)])
    dut.guest.allow_warnings("Identify (NS List|Descriptors) failed")
    with dut.loaded():
        before = disks(dut)
        dut.model.inject(admin(Admin.IDENTIFY, LIST).fail(status))
        scan(dut)
        assert disks(dut) == before
        dut.round_trip(nsid=5000)


@pytest.mark.rnvme_only("the C driver waits for the next scan")
def test_a_scan_that_fails_is_repeated(plug):
    dut = plug(faults=[admin(Admin.IDENTIFY, NAMESPACE).fail(INTERNAL_ERROR)])
    dut.guest.allow_warnings("cannot identify namespace 1")
    with dut.loaded():
        dut.guest.set_timeout(30)
        dut.driver.wait_for_disk()
    assert dut.logged("cannot identify namespace 1") == 1


def test_a_mounted_disk_outlasts_a_change_in_the_padding_of_the_serial_number(plug):
    dut = plug(identify={"sn": b"lab0"})
    guest = dut.guest
    with dut.loaded():
        guest.run("mkfs.ext4", "-qF", "-E", "nodiscard", dut.disk.path, "8M")
        guest.run("mount", "--mkdir", dut.disk.path, "/tmp/mnt")
        guest.write("/tmp/mnt/file", "cached across the reset")
        dut.model.change(identify={"sn": "lab0"})
        dut.reset()
        scan(dut)
        guest.run("sync", "/tmp/mnt/file")
        guest.run("umount", "/tmp/mnt")
        assert b"cached across the reset" in guest.read_image(0, 8 * MIB)


@pytest.mark.rnvme_only("the C driver does not compare serial numbers")
def test_another_serial_number_is_another_drive(plug):
    dut = plug()
    dut.guest.allow_warnings("namespace 1 is gone or has changed")
    with dut.loaded():
        before = disks(dut)
        dut.model.change(identify={"sn": "lab0 1"})
        dut.reset()
        scan(dut)
        assert disks(dut) != before


@pytest.mark.rnvme_only("the C driver deletes the disk")
def test_a_namespace_that_gains_an_identifier_keeps_its_disk(plug):
    dut = plug(identify=SILENT, namespaces=[Namespace(identify={"eui64": 1})])
    with dut.loaded():
        before = disks(dut)
        dut.model.change(namespaces=[Namespace(identify={"eui64": 1, "nguid": 2})])
        dut.reset()
        scan(dut)
        assert disks(dut) == before


@pytest.mark.rnvme_only("the C driver deletes the disk")
def test_identifiers_from_another_structure_are_no_change(plug):
    """Without the independent structure, they are also taken from Identify Namespace."""
    dut = plug(**RECENT, namespaces=[Namespace(identify={"eui64": 1})])
    with dut.loaded(quirks="1b36:0f10:no_ns_desc_list"):
        before = disks(dut)
        dut.model.inject(admin(Admin.IDENTIFY, INDEPENDENT).fail(INTERNAL_ERROR))
        scan(dut)
        assert disks(dut) == before


@pytest.mark.parametrize("way", ["format", "attach"])
def test_the_discard_limit_is_read_again(plug, way):
    media = [Namespace(1), Namespace(2, 32 * MIB, attached=False)]
    dut = plug(nvm_identify={"dmrsl": 8192, "dmrl": 1}, namespaces=media, identify=SILENT)
    with dut.loaded():
        assert dut.limit("discard_max_hw_bytes") == 8192 * 512
        dut.model.change(nvm_identify={"dmrsl": 1024, "dmrl": 1})
        if way == "format":
            dut.guest.run("nvme", "admin-passthru", dut.node, "-O", 0x80, "-n", 1, "--cdw10=1")
        else:
            dut.guest.run("nvme", "attach-ns", dut.node, "-n", 2, "--controllers=1")
        block = PAGE if way == "format" else 512
        assert dut.limit("discard_max_hw_bytes") == 1024 * block
        dut.guest.run("blkdiscard", "-f", "-l", 16 * MIB, dut.disk.path)


def test_a_namespace_of_another_command_set_gets_a_node(plug):
    dut = plug(**RECENT, namespaces=[Namespace(1), Namespace(2, 32 * MIB, command_set=KEY_VALUE)])
    dut.guest.allow_warnings("namespace 2: unsupported format: command set 1")
    with dut.loaded() as record:
        nodes = dut.guest.glob("/dev/ng*")
        assert len(nodes) == 2
        dut.reset()
        scan(dut)
        answers = {dut.guest.run("nvme", "get-ns-id", node).stdout.strip()[-1] for node in nodes}
        assert answers == {"1", "2"}
    assert not [command for command in record.io() if command.nsid == 2]


def test_a_zoned_namespace_whose_identify_is_refused_gets_a_node(plug):
    refusal = admin(Admin.IDENTIFY, SET_NAMESPACE).fail(INVALID_FIELD | DNR, None)
    dut = plug(**RECENT, namespaces=[Namespace(command_set=ZONED)], faults=[refusal])
    dut.expect(ours="unsupported format: zones not identified: Invalid Field", c=ANY_WARNING)
    with dut.loaded():
        assert dut.guest.glob("/dev/ng*") == ["/dev/ng0n1"]


@pytest.mark.rnvme_only("the C driver gives up the zones")
def test_a_zoned_disk_outlasts_a_refused_identify(plug):
    dut = plug(**RECENT, namespaces=[Namespace(command_set=ZONED)])
    dut.guest.allow_warnings("cannot identify namespace 1")
    with dut.loaded():
        before = disks(dut)
        dut.model.inject(admin(Admin.IDENTIFY, SET_NAMESPACE).fail(INTERNAL_ERROR | DNR, None))
        dut.reset()
        scan(dut)
        assert disks(dut) == before
        assert dut.limit("nr_zones") == 16


@pytest.mark.rnvme_only("the C driver waits for the next scan")
def test_zones_that_could_not_be_read_are_read_again(plug):
    failure = io(0x7A).fail(INTERNAL_ERROR | DNR)
    dut = plug(**RECENT, namespaces=[Namespace(command_set=ZONED)], faults=[failure])
    dut.guest.allow_warnings("failed to revalidate zones", "namespace 1 has changed", *IO_ERRORS)
    with dut.loaded():
        dut.guest.set_timeout(30)
        dut.wait_until(lambda: dut.logged("namespace 1 has changed"), "the next scan")
        dut.driver.wait_for_disk()
        assert dut.limit("nr_zones") == 16
    assert dut.logged("failed to revalidate zones") == 1


@pytest.mark.rnvme_only("the C driver names none")
def test_a_refused_descriptor_list_names_the_quirk_that_helps(plug):
    refusal = admin(Admin.IDENTIFY, DESCRIPTORS).fail(INVALID_FIELD | DNR, None)
    dut = plug(version=(1, 3), faults=[refusal])
    dut.guest.allow_warnings("cannot identify namespace 1")
    with dut.loaded():
        assert not dut.driver.disks()
    assert dut.logged("no_ns_desc_list")
    with dut.loaded(quirks="1b36:0f10:no_ns_desc_list"):
        dut.round_trip()


@pytest.mark.rnvme_only("the C driver waits for a notice")
def test_a_disk_is_kept_while_its_namespace_is_not_ready(plug):
    dut = plug(**RECENT)
    with dut.loaded():
        before = disks(dut)
        dut.model.change(namespaces=[Namespace(ready=False)])
        dut.reset()
        scan(dut)
        assert disks(dut) == before
        dut.model.change(namespaces=[Namespace(size=64 * MIB)])
        size = f"{dut.disk.sysfs}/size"
        dut.guest.set_timeout(30)
        dut.wait_until(lambda: int(dut.guest.read(size)) == 64 * MIB // 512, "the new size")
        dut.round_trip()


@pytest.mark.parametrize("told_by", ["nstat", "status"])
@pytest.mark.rnvme_only("the C driver waits for a notice")
def test_a_namespace_gets_its_disk_when_it_becomes_ready(plug, told_by):
    late = Namespace(2, 32 * MIB, ready=told_by != "nstat")
    refusal = admin(Admin.IDENTIFY, nsid=2).fail(NAMESPACE_NOT_READY, None)
    dut = plug(**RECENT, namespaces=[Namespace(1), late], faults=[refusal] if late.ready else [])
    with dut.loaded():
        assert list(dut.driver.disks()) == [1]
        with dut.model.record() as record:
            dut.model.clear_faults()
            dut.model.change(namespaces=[Namespace(1), replace(late, ready=True)])
            dut.guest.set_timeout(30)
            dut.driver.wait_for_disk(nsid=2)
        # Its neighbour is left alone.
        assert 1 not in {command.nsid for command in record.admin(Admin.IDENTIFY)}


@pytest.mark.rnvme_only("the C driver does not ask again")
def test_the_wait_for_a_namespace_ends_with_the_driver(plug):
    dut = plug(**RECENT, namespaces=[Namespace(ready=False)])
    with dut.loaded():
        dut.guest.set_timeout(30)
        dut.wait_until(
            lambda: len(dut.model.recorded().admin(Admin.IDENTIFY, INDEPENDENT)) > 1,
            "a second try",
        )
    # The third was due after two seconds, and its code is gone.
    dut.guest.run("sleep", "2.5")
    assert not dut.guest.glob("/sys/class/nvme*")


@pytest.mark.rnvme_only("C names its disks in the order in which they are identified")
def test_namespaces_are_identified_together_and_named_in_order(plug):
    nsids = range(1, 21)
    dut = plug(namespaces=[Namespace(nsid, MIB) for nsid in nsids])
    dut.model.inject(admin(Admin.IDENTIFY, NAMESPACE).hold(16))
    loading = dut.guest.start("modprobe", dut.driver.name)
    dut.wait_for_held(16)
    for number in sorted(dut.model.state().held, reverse=True):
        dut.model.release([number])
    loading.wait()
    names = {nsid: disk.name for nsid, disk in dut.driver.disks().items()}
    dut.driver.unload()
    assert names == {nsid: f"nvme0n{nsid}" for nsid in nsids}
