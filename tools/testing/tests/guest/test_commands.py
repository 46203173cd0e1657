# SPDX-License-Identifier: GPL-2.0
"""Block requests become the right NVMe commands."""

import os
import random
from types import SimpleNamespace

import pytest

from lab import fio
from lab.drivers import Driver
from lab.machine import GIB, KIB, MIB, Controller, Machine, Namespace
from lab.model import Io
from lab.module import C_DRIVER
from lab.rings import CREATE_SQ, DOORBELL, IO_COMMAND, Rings

# The first namespace has more blocks than 32 bits can count.
NAMESPACES = [Namespace(1, 3072 * GIB), Namespace(2, GIB, block_size=4096)]
MACHINE = Machine([Controller(namespaces=NAMESPACES, options={"dbcs": False})], cpus=1)

each_namespace = pytest.mark.parametrize("ns", NAMESPACES, ids=lambda ns: f"{ns.block_size}B")


def load(guest, name=None):
    driver = Driver(guest, name)
    with guest.vm.trace(CREATE_SQ) as creations:
        driver.load()
    paths = {nsid: disk.path for nsid, disk in driver.disks().items()}
    return SimpleNamespace(driver=driver, paths=paths, record=Rings(guest, creations).record)


@pytest.fixture
def guest(boot):
    return boot(MACHINE)


@each_namespace
def test_the_last_blocks_are_where_they_belong(guest, ns):
    data, offset = random.randbytes(8 * KIB), ns.size - 8 * KIB
    drive = load(guest)
    with drive.record() as commands:
        guest.write_direct(drive.paths[ns.nsid], offset, data)
        assert guest.read_direct(drive.paths[ns.nsid], offset, len(data)) == data
    blocks = range(offset // ns.block_size, ns.size // ns.block_size)
    assert [(c.opcode, c.nsid, c.blocks) for c in commands] == [
        (Io.WRITE, ns.nsid, blocks),
        (Io.READ, ns.nsid, blocks),
    ]
    assert guest.read_image(offset, len(data), nsid=ns.nsid) == data
    drive.driver.unload()


def test_fsync_flushes_its_own_namespace(guest):
    drive = load(guest)
    with drive.record() as commands:
        guest.fsync(drive.paths[2])
    assert [(c.opcode, c.nsid) for c in commands] == [(Io.FLUSH, 2)]
    drive.driver.unload()


def test_only_a_synchronous_write_has_fua(guest):
    drive = load(guest)
    with drive.record() as commands:
        guest.write_direct(drive.paths[1], MIB, bytes(4 * KIB), os.O_DSYNC)
        guest.write_direct(drive.paths[1], MIB, bytes(4 * KIB))
    # Linux 7.2 also asks for a flush after such a write.
    flush = [(Io.FLUSH, False)] * guest.read("/proc/sys/kernel/osrelease").startswith("7.2.")
    assert [(c.opcode, c.fua) for c in commands] == [(Io.WRITE, True), *flush, (Io.WRITE, False)]
    drive.driver.unload()


def test_only_read_ahead_is_marked_speculative_and_not_worth_retrying(guest):
    drive = load(guest)
    with drive.record() as ahead:
        guest.run("dd", f"if={drive.paths[1]}", "of=/dev/null", "bs=4k", "count=1")
    with drive.record() as direct:
        guest.read_direct(drive.paths[1], 0, 4 * KIB)
    assert {(c.speculative, c.limited_retry) for c in ahead} == {(True, True)}
    assert {(c.speculative, c.limited_retry) for c in direct} == {(False, False)}
    drive.driver.unload()


@each_namespace
@pytest.mark.parametrize(
    ("options", "opcode"),
    [([], Io.DATASET_MANAGEMENT), (["--zeroout"], Io.WRITE_ZEROES)],
    ids=["discard", "write-zeroes"],
)
def test_erasing_reaches_exactly_its_range(guest, ns, options, opcode):
    data, offset, edge = random.randbytes(192 * KIB), ns.size - MIB, 64 * KIB
    drive = load(guest)
    path = drive.paths[ns.nsid]
    guest.write_direct(path, offset, data)
    with drive.record() as commands:
        guest.run("blkdiscard", "-f", *options, "-o", offset + edge, "-l", edge, path)
    assert [c.opcode for c in commands if c.opcode != Io.READ] == [opcode]
    assert (
        guest.read_image(offset, len(data), nsid=ns.nsid)
        == data[:edge] + bytes(edge) + data[-edge:]
    )
    drive.driver.unload()


def test_one_discard_carries_several_ranges(guest):
    """XFS trims its free extents under a plug, so the block layer merges them."""
    piece = 64 * KIB
    data = bytearray(random.randbytes(16 * piece))
    with Driver(guest).loaded() as driver:
        path = driver.disk(nsid=2).path
        guest.run("mkfs.xfs", "-q", "-f", path)
        guest.run("mount", path, "/mnt")
        guest.write("/mnt/comb", bytes(data))
        guest.fsync("/mnt/comb")
        holes = range(0, len(data), 2 * piece)
        guest.run("xfs_io", *(f"-cfpunch {hole} {piece}" for hole in holes), "-cfsync", "/mnt/comb")

        def stored():
            image = guest.read_image(0, 8 * MIB, nsid=2)
            return [data[hole : hole + 512] in image for hole in holes]

        assert all(stored())
        with guest.vm.trace("pci_nvme_dsm") as discards:
            guest.run("fstrim", "/mnt")
        assert max(event["nr"] for event in discards) > 1
        assert not any(stored())
        for hole in holes:
            data[hole : hole + piece] = bytes(piece)
        assert guest.read_direct("/mnt/comb", 0, len(data)) == data
        guest.run("umount", "/mnt")
        guest.run("xfs_repair", "-n", path)


def test_every_field_is_what_c_sends(guest):
    def commands_of(name):
        drive = load(guest, name)
        with drive.record() as commands:
            for path in drive.paths.values():
                guest.write_direct(path, MIB, bytes(8 * KIB), os.O_DSYNC)
                guest.read_direct(path, MIB, 4 * KIB)
                guest.fsync(path)
                guest.run("fallocate", "--punch-hole", "-o", MIB, "-l", MIB, path)
                guest.run("fallocate", "--zero-range", "-o", MIB, "-l", MIB, path)
                guest.run("blkdiscard", "-f", "-o", MIB, "-l", MIB, path)
        drive.driver.unload()
        # Buffered reads depend on the page cache, and blkdiscard makes some.
        return [c for c in commands if c.opcode != Io.READ or c.blocks.start in (256, 2048)]

    ours, theirs = commands_of(None), commands_of(C_DRIVER)
    assert {command.opcode for command in theirs} == {
        Io.FLUSH,
        Io.WRITE,
        Io.READ,
        Io.WRITE_ZEROES,
        Io.DATASET_MANAGEMENT,
    }
    assert ours == theirs


def test_a_batch_rings_the_doorbell_once(guest):
    batch = {"iodepth": 16, "iodepth_batch": 16, "iodepth_batch_complete_min": 16, "number_ios": 16}
    with Driver(guest).loaded() as driver:
        disk = driver.disk(nsid=2)
        guest.write(f"{disk.sysfs}/queue/scheduler", "none")
        guest.write(f"{disk.sysfs}/queue/nomerges", "2")
        with guest.vm.trace(DOORBELL, IO_COMMAND) as events:
            fio.run(guest, {"batch": batch}, filename=disk.path, ioengine="io_uring", rw="read")
    assert [event.name for event in events] == [DOORBELL] + [IO_COMMAND] * 16
