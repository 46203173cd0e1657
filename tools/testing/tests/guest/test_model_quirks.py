# SPDX-License-Identifier: GPL-2.0
"""Drives that need their quirks, found by their real ids, and threaded interrupts."""

import re

import pytest

from common.nvme_ioctl import Request
from lab import workloads
from lab.drivers import under_both
from lab.dut import ANY_WARNING, PAGE, QUIET, Dut
from lab.machine import KIB, MIB, modelled
from lab.model import Cap, Drive, Io, Pci, Quirks

OLD_CNS = {"version": (1, 1), "identify": {"oacs": 0}}
T2 = Quirks(
    io_sqe_size=128, single_vector=True, shared_tags=True, skip_cid_gen=True, forbidden_cns=[2]
)
DRIVES = {
    "intel-750": (0x8086, 0x0953, Quirks(stripe_size=512 * KIB, deallocate_zeroes=True), {}),
    "intel-600p": (0x8086, 0xF1A5, Quirks(medium_prio_sq=True, no_write_zeroes=True), {}),
    "memblaze": (0x1C5F, 0x0555, Quirks(forbidden_cns=[3]), {}),
    "steam-deck": (0x1217, 0x8760, Quirks(list_alignment=512), {}),
    "amazon": (0x1D0F, 0x8061, Quirks(address_bits=48), {}),
    "macbook": (0x106B, 0x2001, Quirks(single_vector=True, qdepth_one=True), {}),
    "apple-t2": (0x106B, 0x2005, T2, OLD_CNS),
}
APPLE_CLASS = 0x018002


@pytest.mark.parametrize("name", DRIVES)
def test_a_drive_gets_what_it_demands(plug, name):
    vendor, device, quirks, more = DRIVES[name]
    kind = {"class_code": APPLE_CLASS} if vendor == 0x106B else {}
    dut = plug(pci=Pci(vendor=vendor, device=device, **kind), quirks=quirks, **more)
    with dut.loaded() as record:
        workloads.exercise(dut.guest, dut.disk)
        dut.reset()
        dut.round_trip(2 * MIB, QUIET - 3 * PAGE)
        dut.guest.run("blkdiscard", "-fz", f"-o{QUIET}", f"-l{MIB}", dut.disk.path)
        assert dut.guest.read_direct(dut.disk.path, QUIET, MIB) == bytes(MIB)
        function = f"/sys/bus/pci/devices/{dut.guest.address_of()}"
        assert int(dut.guest.read(f"{function}/dma_mask_bits")) == quirks.address_bits
    assert bool(record.io(Io.DATASET_MANAGEMENT)) == quirks.deallocate_zeroes


@pytest.mark.parametrize(
    ("quirks", "writable"),
    [
        ("^bogus_nid", ["temp1_max", "temp2_max"]),
        ("no_secondary_temp_thresh", ["temp1_max"]),
        ("no_temp_thresh_change", []),
    ],
)
def test_thresholds_that_must_not_be_set(plug, quirks, writable):
    dut = plug(temperatures=(310, 320))
    with dut.loaded(quirks=f"1b36:0f10:{quirks}"):
        find = ("find", f"{dut.controller}/", "-name", "temp?_max", "-perm", "-200")
        assert sorted(dut.guest.run(*find, "-printf", "%f ").stdout.split()) == writable


def test_a_drives_own_name_can_be_ignored(plug):
    dut = plug()

    def name(driver):
        return dut.guest.read(f"{driver.controller()}/subsysnqn")

    ours, theirs = under_both(dut.guest, name, quirks="1b36:0f10:ignore_dev_subnqn")
    assert ours == theirs
    assert ours.startswith("nqn.2014.08.org.nvmexpress:1b361b36lab0")


def test_admin_buffers_that_must_start_a_page(plug):
    dut = plug()
    script = (
        "import ctypes, fcntl, mmap, struct, sys; memory = mmap.mmap(-1, 8192);"
        "start = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + 512;"
        "command = bytearray(struct.pack('=B23xQ4xII28x', 6, start, 4096, 1));"
        f"assert not fcntl.ioctl(open(sys.argv[1]), {Request.ADMIN_CMD}, command);"
        "print(memory[516:520].decode())"
    )
    with dut.loaded(quirks="1b36:0f10:admin_page_align") as record:
        assert dut.guest.run("python3", "-ISc", script, dut.node).stdout == "lab0\n"
    assert {piece[0] % PAGE for command in record.admin() for piece in command.segments} == {0}


@pytest.mark.parametrize("threaded", [0, 1])
def test_interrupts_can_be_threaded(plug, threaded):
    dut = plug()
    with dut.loaded(use_threaded_interrupts=threaded):
        workloads.exercise(dut.guest, dut.disk)
        dut.reset()
        dut.use_every_queue()
        names = dut.guest.read_all("/proc/[0-9]*/comm").values()
        assert sum(bool(re.fullmatch(r"irq/\d+-nvme0q\d", name)) for name in names) == 5 * threaded


# The model's clock is exact only without posted writes.
WITHOUT_MSIX = {"msix": 0, "msi": 1, "posted_writes": False}
UNUSUAL = modelled(Drive(pci=Pci(**WITHOUT_MSIX)))


@pytest.mark.rnvme_only("the C driver goes back to MQES, and makes no queue")
def test_a_pm1725_is_left_alone_after_a_reset_and_gets_queues(boot):
    quirks = Quirks(delay_before_chk_rdy_ms=2200, real_mqes=63)
    pci = Pci(vendor=0x144D, device=0xA821, **WITHOUT_MSIX)
    dut = Dut(boot(UNUSUAL), Drive(pci=pci, cap=Cap(mqes=0), quirks=quirks, start="enabled"))
    with dut.loaded():
        assert dut.guest.read(f"{dut.controller}/sqsize") == "63"
        dut.round_trip()


def test_a_drive_whose_msi_never_fires_gets_its_pin(boot):
    drive = Drive(pci=Pci(vendor=0x15B7, device=0x5008, **WITHOUT_MSIX), broken_msi=True)
    dut = Dut(boot(UNUSUAL), drive)
    with dut.loaded() as record:
        dut.round_trip()
    assert {event.name for event in record.of("interrupt")} == {"pin"}


@pytest.mark.full
def test_every_id_that_c_knows_has_the_same_quirks(plug):
    guest = plug().guest
    aliases = guest.run("modinfo", "--field=alias", "nvme").stdout
    ids = sorted(set(re.findall(r"pci:v0000(\w{4})d0000(\w{4})", aliases)))
    assert len(ids) > 70
    for vendor, device in ids:
        dut = plug(pci=Pci(vendor=int(vendor, 16), device=int(device, 16)))
        guest.allow_warnings(ANY_WARNING)
        ours, theirs = under_both(guest, lambda it: guest.read(f"{it.controller()}/quirks"))
        assert ours == theirs, f"{vendor}:{device}"
        assert not dut.is_bound()
