# SPDX-License-Identifier: GPL-2.0
"""The host memory buffer, and submission queues in the controller memory buffer."""

import pytest

from lab.dut import PAGE, Dut
from lab.machine import MIB, modelled
from lab.model import Admin, Cap, Drive, Feature, Pci, admin
from lab.model.spec import DNR, INVALID_FIELD

ENABLE, RETURNED = 1, 2
WITH_CMB = Pci(cmb_size=2 * MIB)


def wants(preferred, least=0, **fields):
    """Return the Identify Controller fields that ask for a host memory buffer."""
    return {"hmpre": preferred // PAGE, "hmmin": least // PAGE, **fields}


def pieces(dut):
    """Return the length of each descriptor of the host memory buffer."""
    return [length for _, length in dut.model.state().hmb or ()]


def test_the_same_memory_is_handed_back_after_a_reset(plug):
    dut = plug(identify=wants(9 * MIB))
    with dut.loaded() as record:
        buffer = dut.model.state().hmb
        assert sum(pieces(dut)) == 9 * MIB
        dut.reset()
        dut.round_trip()
        assert dut.model.state().hmb == buffer
    offers = record.admin(Admin.SET_FEATURES, Feature.HOST_MEMORY_BUFFER)
    assert [offer.dwords[11] for offer in offers] == [ENABLE, ENABLE | RETURNED]


def test_a_user_can_disable_the_buffer_and_enable_it_again(plug):
    dut = plug(identify=wants(MIB))
    with dut.loaded():
        for value in (0, 0, 1, 1):
            dut.guest.write(f"{dut.controller}/hmb", str(value))
            assert dut.guest.read(f"{dut.controller}/hmb") == str(value)
            assert sum(pieces(dut)) == value * MIB
            dut.round_trip()


@pytest.mark.parametrize(
    ("identify", "limit", "expected"),
    [
        pytest.param(wants(64 * MIB), 3, 3 * MIB, id="the-parameter"),
        pytest.param(wants(64 * MIB, 4 * MIB), 3, 0, id="too-little"),
        pytest.param(wants(64 * MIB, hmmaxd=2), 128, 8 * MIB, id="two-pieces"),
        pytest.param({"hmpre": 2**32 - 1, "hmminds": 2**19}, 128, 0, id="huge-pieces"),
    ],
)
def test_the_memory_keeps_to_every_limit(plug, identify, limit, expected):
    dut = plug(identify=identify)
    dut.expect(ours="no host memory buffer", c="host memory")
    with dut.loaded(max_host_mem_size_mb=limit):
        assert sum(pieces(dut)) == expected
        dut.round_trip()


@pytest.mark.parametrize(
    "field", ["hmmin", pytest.param("hmminds", marks=pytest.mark.rnvme_only("C names no limit"))]
)
def test_the_log_names_the_limit_that_a_drive_needs_more_than(plug, field):
    dut = plug(identify=wants(64 * MIB) | {field: 64 * MIB // PAGE})
    dut.expect(ours="no host memory buffer", c="host memory")
    with dut.loaded(max_host_mem_size_mb=32):
        assert not pieces(dut)
    ours, c = "needs 64 MiB, and max_host_mem_size_mb is 32", "(64 MiB) above limit (32 MiB)"
    assert dut.logged(c if dut.is_c else ours)


@pytest.mark.rnvme_only("the C driver keeps a buffer that is large enough")
def test_the_memory_and_its_file_follow_what_each_bring_up_asks_for(plug):
    dut = plug()
    with dut.loaded():
        path = f"{dut.controller}/hmb"
        dut.guest.set_timeout(30)
        for size in (MIB, 2 * MIB, 0):
            dut.model.change(identify=wants(size))
            dut.reset()
            assert sum(pieces(dut)) == size
            expected = {path: "1"} if size else {}
            dut.wait_until(lambda it=expected: dut.guest.read_all(path) == it, "the file")


def test_without_large_allocations_the_pieces_are_smaller(plug):
    dut = plug(identify=wants(8 * MIB, 8 * MIB))
    folder = "/sys/kernel/debug/fail_page_alloc"
    settings = {"verbose": 0, "times": -1, "min-order": 8, "ignore-gfp-wait": 0, "probability": 100}
    with dut.loaded():
        dut.guest.write(f"{dut.controller}/hmb", "0")
        for name, value in settings.items():
            dut.guest.write(f"{folder}/{name}", str(value))
        dut.guest.write(f"{dut.controller}/hmb", "1")
        dut.guest.write(f"{folder}/probability", "0")
        assert pieces(dut) == [MIB // 2] * 16
        dut.round_trip()


@pytest.mark.rnvme_only("the C driver fails a reset after this")
def test_a_drive_that_refuses_the_memory_works_without(plug):
    refusal = admin(Admin.SET_FEATURES, Feature.HOST_MEMORY_BUFFER).fail(INVALID_FIELD | DNR)
    dut = plug(identify=wants(MIB), faults=[refusal])
    dut.guest.allow_warnings("no host memory buffer", r"Set Features\(0x9\)")
    with dut.loaded():
        assert dut.guest.read(f"{dut.controller}/hmb") == "0"
        dut.round_trip()


@pytest.mark.rnvme_only("the C driver needs PCI_P2PDMA, which this kernel lacks")
@pytest.mark.parametrize(
    ("version", "wanted"), [((1, 3), True), ((1, 4), True), ((1, 4), False)], ids=str
)
def test_submission_queues_go_in_the_drives_memory(boot, version, wanted):
    drive = Drive(pci=WITH_CMB, version=version, cap=Cap(cmbs=version >= (1, 4), mqes=3))
    dut = Dut(boot(modelled(Drive(pci=WITH_CMB))), drive)
    with dut.loaded(use_cmb_sqes=int(wanted)) as record:
        for _ in range(2):
            for _ in range(3):
                dut.use_every_queue()
            dut.reset()
    assert [command.in_cmb for command in record.admin(Admin.CREATE_SQ)] == [wanted] * 6


@pytest.mark.rnvme_only("the C driver needs PCI_P2PDMA, which this kernel lacks")
def test_the_files_of_the_drives_memory_come_and_go_with_it(boot):
    dut = Dut(boot(modelled(Drive(pci=WITH_CMB))), Drive(pci=WITH_CMB))
    with dut.loaded(use_cmb_sqes=0):
        files = f"{dut.controller}/cmb*"
        dut.guest.set_timeout(30)
        for size, count in ((0, 0), (MIB, 3)):
            dut.model.change(pci=Pci(cmb_size=size))
            dut.reset()
            dut.wait_until(lambda n=count: len(dut.guest.glob(files)) == n, "the files")
        assert int(dut.guest.read(f"{dut.controller}/cmbsz")) == MIB | 1
        dut.model.change(pci=WITH_CMB)
