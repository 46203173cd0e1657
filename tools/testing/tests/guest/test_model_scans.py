# SPDX-License-Identifier: GPL-2.0
"""A scan cuts a disk off only on good evidence, and finishes by itself what it had to leave."""

from dataclasses import replace

import pytest

from lab.bench import ANY_WARNING, PAGE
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

#: No notice tells of a change to namespaces.
SILENT = {"oaes": 0}
RECENT = {"version": (2, 0), "cap": Cap(css=COMMAND_SETS), "identify": SILENT}
NAMESPACE, LIST, DESCRIPTORS, SET_NAMESPACE, INDEPENDENT = 0, 2, 3, 5, 8


def scan(bench):
    """Unlike rescan_controller, a Format waits for its scan, even if it is refused."""
    bench.guest.run("nvme", "admin-passthru", bench.node, "--opcode=0x80", "-n", 99, check=False)


def disks(bench):
    """Return each disk's sequence number and size. A disk that was replaced has another number."""
    return bench.guest.read_all("/sys/block/nvme*/diskseq", "/sys/block/nvme*/size")


@pytest.mark.parametrize(
    "status",
    [
        pytest.param(INTERNAL_ERROR, id="passing"),
        pytest.param(INVALID_FIELD | DNR, id="final", marks=pytest.mark.full),
    ],
)
def test_a_list_that_fails_costs_no_disk(plug, status):
    bench = plug(namespaces=[Namespace(1), Namespace(5000, 32 * MIB)])
    bench.guest.expect_log("Identify (NS List|Descriptors) failed")
    with bench.loaded():
        before = disks(bench)
        bench.model.inject(admin(Admin.IDENTIFY, LIST).fail(status))
        scan(bench)
        assert disks(bench) == before
        bench.round_trip(nsid=5000)


@pytest.mark.rnvme_only("the C driver waits for the next scan")
def test_a_scan_that_fails_is_repeated(plug):
    bench = plug(faults=[admin(Admin.IDENTIFY, NAMESPACE).fail(INTERNAL_ERROR)])
    bench.guest.expect_log("cannot identify namespace 1")
    with bench.loaded():
        bench.guest.allow(30)
        bench.driver.wait_for_disk()
    assert bench.logged("cannot identify namespace 1") == 1


def test_a_mounted_disk_outlasts_a_change_in_the_padding_of_the_serial_number(plug):
    bench = plug(identify={"sn": b"lab0"})
    guest = bench.guest
    with bench.loaded():
        guest.run("mkfs.ext4", "-qF", "-E", "nodiscard", bench.disk.path, "8M")
        guest.run("mount", "--mkdir", bench.disk.path, "/tmp/mnt")
        guest.write("/tmp/mnt/file", "cached across the reset")
        bench.model.change(identify={"sn": "lab0"})
        bench.reset()
        scan(bench)
        guest.run("sync", "/tmp/mnt/file")
        guest.run("umount", "/tmp/mnt")
        assert b"cached across the reset" in guest.read_image(0, 8 * MIB)


@pytest.mark.rnvme_only("the C driver does not compare serial numbers")
def test_another_serial_number_is_another_drive(plug):
    bench = plug()
    bench.guest.expect_log("namespace 1 is gone or has changed")
    with bench.loaded():
        before = disks(bench)
        bench.model.change(identify={"sn": "lab0 1"})
        bench.reset()
        scan(bench)
        assert disks(bench) != before


@pytest.mark.rnvme_only("the C driver deletes the disk")
def test_a_namespace_that_gains_an_identifier_keeps_its_disk(plug):
    bench = plug(identify=SILENT, namespaces=[Namespace(identify={"eui64": 1})])
    with bench.loaded():
        before = disks(bench)
        bench.model.change(namespaces=[Namespace(identify={"eui64": 1, "nguid": 2})])
        bench.reset()
        scan(bench)
        assert disks(bench) == before


@pytest.mark.rnvme_only("the C driver deletes the disk")
def test_identifiers_from_another_structure_are_no_change(plug):
    """Without the independent structure, they are also taken from Identify Namespace."""
    bench = plug(**RECENT, namespaces=[Namespace(identify={"eui64": 1})])
    with bench.loaded(quirks="1b36:0f10:no_ns_desc_list"):
        before = disks(bench)
        bench.model.inject(admin(Admin.IDENTIFY, INDEPENDENT).fail(INTERNAL_ERROR))
        scan(bench)
        assert disks(bench) == before


@pytest.mark.parametrize("way", ["format", "attach"])
def test_the_discard_limit_is_read_again(plug, way):
    media = [Namespace(1), Namespace(2, 32 * MIB, attached=False)]
    bench = plug(nvm_identify={"dmrsl": 8192, "dmrl": 1}, namespaces=media, identify=SILENT)
    with bench.loaded():
        assert bench.limit("discard_max_hw_bytes") == 8192 * 512
        bench.model.change(nvm_identify={"dmrsl": 1024, "dmrl": 1})
        if way == "format":
            bench.guest.run("nvme", "admin-passthru", bench.node, "-O", 0x80, "-n", 1, "--cdw10=1")
        else:
            bench.guest.run("nvme", "attach-ns", bench.node, "-n", 2, "--controllers=1")
        block = PAGE if way == "format" else 512
        assert bench.limit("discard_max_hw_bytes") == 1024 * block
        bench.guest.run("blkdiscard", "-f", "-l", 16 * MIB, bench.disk.path)


def test_a_namespace_of_another_command_set_gets_a_node(plug):
    bench = plug(**RECENT, namespaces=[Namespace(1), Namespace(2, 32 * MIB, command_set=KEY_VALUE)])
    bench.guest.expect_log("namespace 2: unsupported format: command set 1")
    with bench.loaded() as record:
        nodes = bench.guest.glob("/dev/ng*")
        assert len(nodes) == 2
        bench.reset()
        scan(bench)
        answers = {bench.guest.run("nvme", "get-ns-id", node).stdout.strip()[-1] for node in nodes}
        assert answers == {"1", "2"}
    assert not [command for command in record.io() if command.nsid == 2]


def test_a_zoned_namespace_whose_identify_is_refused_gets_a_node(plug):
    refusal = admin(Admin.IDENTIFY, SET_NAMESPACE).fail(INVALID_FIELD | DNR, None)
    bench = plug(**RECENT, namespaces=[Namespace(command_set=ZONED)], faults=[refusal])
    bench.expect(ours="unsupported format: zones not identified: Invalid Field", c=ANY_WARNING)
    with bench.loaded():
        assert bench.guest.glob("/dev/ng*") == ["/dev/ng0n1"]


@pytest.mark.rnvme_only("the C driver gives up the zones")
def test_a_zoned_disk_outlasts_a_refused_identify(plug):
    bench = plug(**RECENT, namespaces=[Namespace(command_set=ZONED)])
    bench.guest.expect_log("cannot identify namespace 1")
    with bench.loaded():
        before = disks(bench)
        bench.model.inject(admin(Admin.IDENTIFY, SET_NAMESPACE).fail(INTERNAL_ERROR | DNR, None))
        bench.reset()
        scan(bench)
        assert disks(bench) == before
        assert bench.limit("nr_zones") == 16


@pytest.mark.rnvme_only("the C driver waits for the next scan")
def test_zones_that_could_not_be_read_are_read_again(plug):
    failure = io(0x7A).fail(INTERNAL_ERROR | DNR)
    bench = plug(**RECENT, namespaces=[Namespace(command_set=ZONED)], faults=[failure])
    bench.guest.expect_log("failed to revalidate zones", "namespace 1 has changed", *IO_ERRORS)
    with bench.loaded():
        bench.guest.allow(30)
        bench.wait_until(lambda: bench.logged("namespace 1 has changed"), "the next scan")
        bench.driver.wait_for_disk()
        assert bench.limit("nr_zones") == 16
    assert bench.logged("failed to revalidate zones") == 1


@pytest.mark.rnvme_only("the C driver names none")
def test_a_refused_descriptor_list_names_the_quirk_that_helps(plug):
    refusal = admin(Admin.IDENTIFY, DESCRIPTORS).fail(INVALID_FIELD | DNR, None)
    bench = plug(version=(1, 3), faults=[refusal])
    bench.guest.expect_log("cannot identify namespace 1")
    with bench.loaded():
        assert not bench.driver.disks()
    assert bench.logged("no_ns_desc_list")
    with bench.loaded(quirks="1b36:0f10:no_ns_desc_list"):
        bench.round_trip()


@pytest.mark.rnvme_only("the C driver waits for a notice")
def test_a_disk_is_kept_while_its_namespace_is_not_ready(plug):
    bench = plug(**RECENT)
    with bench.loaded():
        before = disks(bench)
        bench.model.change(namespaces=[Namespace(ready=False)])
        bench.reset()
        scan(bench)
        assert disks(bench) == before
        bench.model.change(namespaces=[Namespace(size=64 * MIB)])
        size = f"{bench.disk.sysfs}/size"
        bench.guest.allow(30)
        bench.wait_until(lambda: int(bench.guest.read(size)) == 64 * MIB // 512, "the new size")
        bench.round_trip()


@pytest.mark.parametrize("told_by", ["nstat", "status"])
@pytest.mark.rnvme_only("the C driver waits for a notice")
def test_a_namespace_gets_its_disk_when_it_becomes_ready(plug, told_by):
    late = Namespace(2, 32 * MIB, ready=told_by != "nstat")
    refusal = admin(Admin.IDENTIFY, nsid=2).fail(NAMESPACE_NOT_READY, None)
    bench = plug(**RECENT, namespaces=[Namespace(1), late], faults=[refusal] if late.ready else [])
    with bench.loaded():
        assert list(bench.driver.disks()) == [1]
        with bench.model.record() as record:
            bench.model.clear_faults()
            bench.model.change(namespaces=[Namespace(1), replace(late, ready=True)])
            bench.guest.allow(30)
            bench.driver.wait_for_disk(nsid=2)
        # Its neighbour is left alone.
        assert 1 not in {command.nsid for command in record.admin(Admin.IDENTIFY)}


@pytest.mark.rnvme_only("the C driver does not ask again")
def test_the_wait_for_a_namespace_ends_with_the_driver(plug):
    bench = plug(**RECENT, namespaces=[Namespace(ready=False)])
    with bench.loaded():
        bench.guest.allow(30)
        bench.wait_until(
            lambda: len(bench.model.recorded().admin(Admin.IDENTIFY, INDEPENDENT)) > 1,
            "a second try",
        )
    # The third was due after two seconds, and its code is gone.
    bench.guest.run("sleep", "2.5")
    assert not bench.guest.glob("/sys/class/nvme*")
