# SPDX-License-Identifier: GPL-2.0
"""Versions from 1.0 on, and namespaces that are many, absent or unusable."""

import pytest

from lab import fio, workloads
from lab.dut import ANY_WARNING, PAGE
from lab.machine import MIB
from lab.model import Admin, Cap, Io, Namespace, Pci, admin, io
from lab.model.spec import COMMAND_SETS, DNR, INVALID_FIELD

SPARSE = [Namespace(1), Namespace(3, 32 * MIB, PAGE), Namespace(8, 32 * MIB)]


def asked_for(record):
    return {command.selector for command in record.admin(Admin.IDENTIFY)}


@pytest.mark.parametrize(
    ("version", "css", "needed"),
    [
        ((1, 0), 1, {0, 1}),
        ((1, 1), 1, {0, 1, 2}),
        ((1, 2), 1, {0, 1, 2}),
        ((1, 3), 1, {0, 1, 2, 3}),
        ((1, 4), 1, {0, 1, 2, 3}),
        ((2, 0), COMMAND_SETS, {0, 1, 2, 3, 6, 8}),
        ((2, 3), COMMAND_SETS, {0, 1, 2, 3, 6, 8}),
    ],
    ids=lambda value: "{}.{}".format(*value) if isinstance(value, tuple) else "",
)
def test_each_version_is_asked_only_what_it_knows(plug, version, css, needed):
    dut = plug(version=version, cap=Cap(css=css), namespaces=SPARSE)
    with dut.loaded() as record:
        assert list(dut.driver.disks()) == [1, 3, 8]
        for media in SPARSE:
            dut.round_trip(nsid=media.nsid)
    # The model objects to any that the version lacks.
    assert asked_for(record) >= needed


def test_a_refused_list_is_followed_by_a_scan_of_every_nsid(plug):
    dut = plug(namespaces=SPARSE, faults=[admin(Admin.IDENTIFY, 2).fail(INVALID_FIELD | DNR, None)])
    dut.expect(ours="cannot identify namespace", c="Identify (NS List|Descriptors) failed")
    with dut.loaded():
        assert list(dut.driver.disks()) == [1, 3, 8]


def test_a_refused_cns_6_is_asked_for_once(plug):
    dut = plug()
    with dut.loaded() as record:
        dut.reset()
        dut.guest.run("nvme", "ns-rescan", dut.node)
        dut.wait_until(lambda: len(dut.model.recorded().admin(Admin.IDENTIFY, 2)) > 1, "a scan")
    assert len(record.admin(Admin.IDENTIFY, 6)) <= 1


def test_the_list_has_several_pages_and_no_capacity_means_absent(plug):
    empty = [Namespace(nsid, size=0, identify={"nsze": 100}) for nsid in range(2, 2 * 1025, 2)]
    highest = 0xFFFFFFFD
    dut = plug(version=(1, 2), namespaces=[Namespace(1), *empty, Namespace(highest, 32 * MIB)])
    with dut.loaded() as record:
        assert list(dut.driver.disks()) == [1, highest]
        dut.round_trip(nsid=highest)
    assert [command.nsid for command in record.admin(Admin.IDENTIFY, 2)] == [0, 2046]


@pytest.mark.parametrize(
    "lbaf",
    [bytes([0, 0, 8]), bytes([0, 0, 31]), bytes([0, 0, 200]), bytes([7, 0, 9])],
    ids=["256-bytes", "2-gib", "shift-200", "odd-metadata"],
)
def test_an_unusable_format_gets_no_io_and_spares_its_neighbour(plug, lbaf):
    unusable = Namespace(2, 32 * MIB, identify={"lbaf": lbaf, "flbas": 0x10})
    dut = plug(namespaces=[Namespace(1), unusable])
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded() as record:
        dut.round_trip()
        disk = dut.driver.disks().get(2)
        assert not disk or dut.guest.read(f"{disk.sysfs}/size") == "0"
    assert {command.nsid for command in record.io()} == {1}


def test_zero_based_fields_of_a_namespace(plug):
    fields = {"nsfeat": 0x12, "npwg": 15, "nows": 255, "nawupf": 31, "nawun": 31}
    dut = plug(namespaces=[Namespace(identify=fields)])
    with dut.loaded():
        names = ("minimum_io_size", "optimal_io_size", "atomic_write_unit_max_bytes")
        assert [dut.limit(name) for name in names] == [16 * 512, 256 * 512, 32 * 512]


def test_a_name_is_made_up_for_a_subsystem_without_one(plug):
    dut = plug(version=(1, 1))
    with dut.loaded():
        name = dut.guest.read(f"{dut.controller}/subsysnqn")
    assert name.split() == ["nqn.2014.08.org.nvmexpress:1b361b36lab0", "Strict", "NVMe", "model"]


def test_a_function_of_another_class_is_left_alone(plug):
    dut = plug(pci=Pci(class_code=0x018000))
    with dut.loaded() as record:
        assert not dut.is_bound()
    assert not record.of("read", "write")


@pytest.mark.parametrize(
    ("fields", "opcode"),
    [
        pytest.param({"identify": {"lpa": 0}}, Admin.FORMAT, id="format-without-a-log"),
        pytest.param({"effects": [(0xC0, 2 << 16 | 1)]}, 0xC0, id="by-the-log"),
    ],
)
def test_io_is_frozen_around_a_command_that_must_run_alone(plug, fields, opcode):
    dut = plug(**fields)
    with dut.loaded() as record:
        # Some read is always outstanding, unless the driver waits for all of them.
        dut.model.inject(io().delay(20, None), admin(opcode).delay(200))
        job = {"rw": "randread", "loops": 1000, **workloads.ENGINES["libaio"], "iodepth_batch": 1}
        reader = fio.start(dut.guest, {"job": job}, filename=dut.disk.path)

        def wait_for_reads():
            count = dut.model.state().commands
            dut.wait_until(lambda: dut.model.state().commands > count + 20, "reads")

        wait_for_reads()
        dut.guest.run("nvme", "admin-passthru", dut.node, f"--opcode={opcode:d}", "-n", 1)
        wait_for_reads()
        reader.signal()
        reader.wait(check=False)
    (command,) = record.admin(opcode)
    start, end = command.time, record.completion(command).time
    assert not [read for read in record.io(Io.READ) if start < read.time < end]
    assert [scan for scan in record.admin(Admin.IDENTIFY, 0) if scan.time > end] or opcode == 0xC0
