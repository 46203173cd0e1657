# SPDX-License-Identifier: GPL-2.0
"""The host memory buffer, and submission queues in the controller memory buffer."""

import pytest

from lab.dut import PAGE, Dut
from lab.machine import MIB, modelled
from lab.model import Admin, Cap, Drive, Feature, Pci, admin
from lab.model.spec import DNR, INVALID_FIELD

ENABLE, RETURNED = 1, 2
WITH_CMB = Pci(cmb_size=2 * MIB)
# In CMBSZ: submission queues, and data in both directions. The size counts units of 4 KiB.
SQS, DATA = 0x01, 0x18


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


@pytest.mark.kernel_option("FAULT_INJECTION", True)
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


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("fast", marks=pytest.mark.rnvme_only("C needs PCI_P2PDMA, which this lacks")),
        pytest.param("debug", marks=pytest.mark.full),
    ],
)
def with_cmb(request):
    """Return a machine whose drive has memory. The debug kernel makes that peer-to-peer memory."""
    return modelled(Drive(pci=WITH_CMB), kernel=request.param)


@pytest.mark.parametrize(
    ("version", "wanted"), [((1, 3), True), ((1, 4), True), ((1, 4), False)], ids=str
)
def test_submission_queues_go_in_the_drives_memory(boot, with_cmb, version, wanted):
    drive = Drive(pci=WITH_CMB, version=version, cap=Cap(cmbs=version >= (1, 4), mqes=3))
    dut = Dut(boot(with_cmb), drive)
    with dut.loaded(use_cmb_sqes=int(wanted)) as record:
        for _ in range(2):
            for _ in range(3):
                dut.use_every_queue()
            dut.reset()
    assert [command.in_cmb for command in record.admin(Admin.CREATE_SQ)] == [wanted] * 6


@pytest.mark.rnvme_only("the C driver adds these files only at probe")
def test_the_files_of_the_drives_memory_come_and_go_with_it(boot, with_cmb):
    dut = Dut(boot(with_cmb), Drive(pci=WITH_CMB))
    dut.guest.allow_warnings("the CMB has changed")
    with dut.loaded(use_cmb_sqes=0):
        files = f"{dut.controller}/cmb*"
        dut.guest.set_timeout(30)
        for size, count in ((0, 0), (MIB, 3)):
            dut.model.change(pci=Pci(cmb_size=size))
            dut.reset()
            dut.wait_until(lambda n=count: len(dut.guest.glob(files)) == n, "the files")
        assert int(dut.guest.read(f"{dut.controller}/cmbsz")) == MIB | 1
        dut.model.change(pci=WITH_CMB)


@pytest.mark.rnvme_only("the C driver does not look for these mistakes")
@pytest.mark.parametrize(
    "location",
    [0, PAGE, 4, 2, 7],
    ids=["registers", "doorbells", "msi-x-table", "absent-bar", "reserved-bar"],
)
def test_no_queue_goes_where_the_drives_memory_cannot_be(plug, location):
    dut = plug(cmb_registers=(location, 2 * MIB | SQS | DATA), cap=Cap(mqes=63))
    dut.guest.set_timeout(30)
    with dut.loaded():
        dut.use_every_queue()


@pytest.mark.full
@pytest.mark.rnvme_only("the C driver looks at the drive's memory only once")
def test_peers_and_queues_get_the_drives_memory_only_while_it_is_there(boot):
    whole = 2 * MIB | SQS
    drive = Drive(pci=Pci(cmb_size=4 * MIB), cap=Cap(cmbs=True), cmb_registers=(2, whole | DATA))
    dut = Dut(boot(modelled(drive, kernel="debug", cpus=1)), drive)
    folder = f"/sys/bus/pci/devices/{dut.guest.address_of()}/p2pmem"
    dut.guest.allow_warnings("the CMB has changed")
    # The registers after each reset, whether the memory is published, and whether it has the queue.
    stages = {
        "gone": ((0, 0), False, False),
        "back": ((2, whole | DATA), True, True),
        "moved": ((2 * MIB | 2, whole | DATA), False, False),
        "grown": ((2, 4 * MIB | SQS | DATA), True, True),
        "only for queues": ((2, whole), False, True),
        "only for data": ((2, 2 * MIB | DATA), True, False),
    }
    with dut.loaded() as record:
        for name, (registers, is_published, has_queue) in stages.items():
            dut.model.change(cmb_registers=registers)
            dut.reset()
            dut.round_trip()
            files = [int(dut.guest.read(f"{folder}/{it}")) for it in ("published", "available")]
            assert files == [is_published, 2 * MIB - has_queue * 16 * PAGE], name
    assert dut.logged("the CMB has changed") == 2
    in_cmb = [command.in_cmb for command in record.admin(Admin.CREATE_SQ)]
    assert in_cmb == [True, *(has_queue for *_, has_queue in stages.values())]
