# SPDX-License-Identifier: GPL-2.0
"""PRPs, SGLs and transfer limits, on a drive that checks every one of them."""

import json
import os
import zlib
from functools import partial

import pytest

from lab import fio, workloads
from lab.dut import PAGE, QUIET, QUIET_LBA, Dut
from lab.machine import KIB, MIB, modelled
from lab.model import Admin, Drive, Io, Namespace, io
from lab.model.spec import DNR, FUA, UNRECOVERED_READ

DEAC = 1 << 25


def copy(dut, buffers):
    """Copy fresh data within the disk through a buffer of each length and offset."""
    data = os.urandom(max(length for length, _ in buffers))
    with dut.guest.image().open("r+b") as image:
        image.seek(QUIET)
        image.write(data)
    step = -(-len(data) // PAGE) * PAGE
    copies = [(QUIET, QUIET + n * step, *buffer) for n, buffer in enumerate(buffers, 1)]
    script = ("python3", "-IS", "/opt/lab/copy_blocks.py", dut.disk.path, json.dumps(copies))
    sums = dut.guest.run(*script).stdout.split()
    for (_, destination, length, offset), crc in zip(copies, sums, strict=True):
        read = int(crc) == zlib.crc32(data[:length])
        written = dut.guest.read_image(destination, length) == data[:length]
        assert (read, written) == (True, True), (length, offset)


def allow_the_largest_requests(dut):
    path = f"{dut.disk.sysfs}/queue/max_sectors_kb"
    dut.guest.write(path, str(dut.limit("max_hw_sectors_kb")))


def ranges(command):
    """Return the first block and the length of each range of a Dataset Management."""
    entries = (command.data[16 * n :][:16] for n in range(command.selector + 1))
    return [(int.from_bytes(e[8:], "little"), int.from_bytes(e[4:8], "little")) for e in entries]


def erase(dut, length, *options):
    dut.guest.run("blkdiscard", "-f", *options, "-o", QUIET, "-l", length, dut.disk.path)


@pytest.mark.parametrize(
    "identify",
    [{}, {"sgls": 1, "oacs": 0x100}, pytest.param({"sgls": 2}, marks=pytest.mark.full)],
    ids=["prp", "sgl-shadow", "sgl-dwords"],
)
def test_fio_matrix(plug, identify):
    dut = plug(identify=identify)
    with dut.loaded(poll_queues=1) as record:
        workloads.verify(dut.guest, dut.disk, workloads.matrix())
    assert any(command.uses_sgl for command in record.io()) == ("sgls" in identify)


def test_prp_lists_are_chained(plug):
    pages = [*range(511, 515), *range(1023, 1027)]
    buffers = [(count * PAGE, offset) for count in pages for offset in (0, 512)]
    dut = plug(identify={"mdts": 0})
    with dut.loaded() as record:
        allow_the_largest_requests(dut)
        copy(dut, buffers)
    writes = record.io(Io.WRITE)
    assert [512 * write.blocks for write in writes] == [length for length, _ in buffers]
    assert {len(write.lists) for write in writes} == {1, 2, 3}


@pytest.mark.parametrize("mdts", [0, 1, 20, 255])
def test_mdts_limits_transfers_unless_it_is_zero_or_huge(plug, mdts):
    dut = plug(identify={"mdts": mdts})
    with dut.loaded() as record:
        allow_the_largest_requests(dut)
        copy(dut, [(2 * MIB if mdts != 1 else 64 * KIB, 512)])
    largest = max(512 * write.blocks for write in record.io(Io.WRITE))
    assert largest == (8 * KIB if mdts == 1 else 2 * MIB)


def test_mdts_binds_admin_commands(plug):
    dut = plug(identify={"mdts": 1})

    def get_log(length):
        log = f"--cdw10={(length // 4 - 1) << 16 | 1}"
        command = ("nvme", "admin-passthru", dut.node, "--opcode=2", "--read", "--raw-binary")
        return dut.guest.run(*command, log, f"--data-len={length}", check=False).status

    with dut.loaded() as record:
        assert (bool(get_log(8 * KIB)), bool(get_log(12 * KIB))) == (False, True)
    assert len(record.admin(Admin.GET_LOG_PAGE, 1)) == 1


@pytest.mark.parametrize(("sgls", "commands"), [(0, 16), (1, 1)], ids=["split", "sgl"])
def test_a_buffer_with_gaps(plug, sgls, commands):
    dut, layout = plug(identify={"sgls": sgls}), [(1024 * n + 512, 512) for n in range(16)]
    data = os.urandom(16 * 512)
    with dut.loaded() as record:
        dut.guest.write_direct(dut.disk.path, QUIET, data, layout=layout)
        assert dut.guest.read_direct(dut.disk.path, QUIET, len(data), layout) == data
    assert dut.guest.read_image(QUIET, len(data)) == data
    assert len(record.io(Io.WRITE)) == commands


def test_discards_obey_dmrl_and_dmrsl_and_need_no_oncs(plug):
    limits = {"dmrl": 2, "dmrsl": 256}
    dut = plug(identify={"oncs": 0}, nvm_identify=limits, namespaces=[Namespace(block_size=PAGE)])
    with dut.loaded() as record:
        assert (dut.limit("max_discard_segments"), dut.limit("discard_max_bytes")) == (2, MIB)
        erase(dut, 5 * MIB)
    found = [each for command in record.io(Io.DATASET_MANAGEMENT) for each in ranges(command)]
    assert sorted(found) == [(QUIET // PAGE + 256 * n, 256) for n in range(5)]


def test_a_drive_without_discard_or_write_zeroes_is_zeroed_by_writes(plug):
    dut = plug(identify={"oncs": 0})
    with dut.loaded() as record:
        assert dut.limit("discard_max_bytes") == 0
        dut.round_trip()
        erase(dut, 5 * PAGE, "--zeroout")
    assert dut.guest.read_image(QUIET, 5 * PAGE) == bytes(5 * PAGE)
    assert {command.opcode for command in record.io()} <= {Io.READ, Io.WRITE, Io.FLUSH}


@pytest.mark.parametrize(
    ("fields", "largest"),
    [
        pytest.param({"nvm_identify": {"wzsl": 9}}, 2 * MIB, id="wzsl"),
        pytest.param({"identify": {"mdts": 8}}, MIB, id="mdts"),
        pytest.param(
            {"nvm_identify": {"wzsl": 15}},
            32 * MIB,
            id="sixteen-bits",
            marks=pytest.mark.rnvme_only("the C driver lets the count overflow"),
        ),
    ],
)
def test_write_zeroes_keeps_to_its_limit(plug, fields, largest):
    dut, length = plug(**fields), 40 * MIB
    with dut.loaded() as record:
        dut.round_trip(offset=QUIET + length - 2 * PAGE)
        erase(dut, length, "--zeroout")
    sizes = [512 * command.blocks for command in record.io(Io.WRITE_ZEROES)]
    assert (sum(sizes), max(sizes)) == (length, largest)
    end = dut.guest.read_image(QUIET + length - PAGE, 2 * PAGE)
    assert (any(end[:PAGE]), any(end[PAGE:])) == (False, True)


@pytest.mark.parametrize(("dlfeat", "deac"), [(0, 0), (0b1000, 0), (0b0001, 0), (0b1001, DEAC)])
def test_write_zeroes_deallocates_only_where_that_gives_zeroes(plug, dlfeat, deac):
    dut = plug(namespaces=[Namespace(identify={"dlfeat": dlfeat})])
    with dut.loaded() as record:
        dut.guest.run("fallocate", "--punch-hole", "-o", QUIET, "-l", PAGE, dut.disk.path)
    assert [command.dwords[12] & DEAC for command in record.io(Io.WRITE_ZEROES)] == [deac]


@pytest.mark.parametrize(
    ("fields", "cached"),
    [
        pytest.param({}, True, id="cache"),
        pytest.param({"identify": {"vwc": 6}}, False, id="no-cache"),
        pytest.param(
            {"version": (2, 1), "namespaces": [Namespace(no_write_cache=True)]}, False, id="opt-out"
        ),
    ],
)
def test_flush_and_fua_are_sent_only_to_a_cache(plug, fields, cached):
    dut = plug(**fields)
    with dut.loaded() as record:
        path = dut.disk.path
        dut.guest.write_direct(path, QUIET, bytes(PAGE))
        dut.guest.write_direct(path, QUIET, bytes(PAGE), os.O_DSYNC)
        dut.guest.fsync(path)
    assert [bool(write.dwords[12] & FUA) for write in record.io(Io.WRITE)] == [False, cached]
    assert bool(record.io(Io.FLUSH)) == cached


@pytest.mark.parametrize(("is_lazy", "pages"), [(False, 1), (False, 4), (True, 4)])
def test_behind_an_iommu_a_batch_is_unreachable_once_it_has_ended(boot, is_lazy, pages):
    guest = boot(modelled(iommu=True, is_iommu_lazy=is_lazy, cpus=1, cmdline=["hugepages=1"]))
    dut = Dut(guest, Drive())
    job = {"rw": "read", "bs": pages * PAGE, "size": 8 * pages * PAGE, "iodepth": 8}
    with dut.driver.loaded():
        dut.stop_merging()
        # A scheduler's requests do not end in batches.
        guest.write(f"{dut.disk.sysfs}/queue/scheduler", "none")
        dut.model.inject(io(Io.READ).hold(8))
        with dut.model.record() as record:
            reader = fio.start(guest, {"job": job}, filename=dut.disk.path, ioengine="libaio")
            dut.wait_for_held(8)
            dut.model.release()
            fio.finish(reader)
        ends = [(at, at + size - 1) for command in record.io() for at, size in command.segments]
        assert {dut.model.is_mapped(at) for pair in ends for at in pair} == {False}


@pytest.mark.parametrize("sgls", [0, 1], ids=["prp", "sgl"])
def test_behind_an_iommu_no_buffer_is_reachable_once_its_request_has_ended(boot, sgls):
    guest = boot(modelled(iommu=True, cpus=1, cmdline=["hugepages=1"]))
    dut = Dut(guest, Drive(identify={"sgls": sgls}))
    model = dut.model
    guest.allow_warnings(r"nvme\d+n\d+")
    layouts = [[(0, 512)], [(PAGE - 512, PAGE)], [(2 * n * PAGE, PAGE) for n in range(8)]]
    layouts += [[(2 * n * PAGE + 512, 1024) for n in range(3)]] * sgls

    def reachable(commands):
        pieces = [piece for command in commands for piece in command.segments]
        return {model.is_mapped(at) for start, size in pieces for at in (start, start + size - 1)}

    def is_reused(read):
        later = (it for it in model.recorded().admin() if it.number > read.number)
        return any(at == read.segments[0][0] for it in later for at, _ in it.segments)

    with dut.driver.loaded(sgl_threshold=1):
        path = dut.disk.path
        for layout in layouts:
            length = sum(size for _, size in layout)
            with model.record() as record:
                guest.write_direct(path, QUIET, bytes(length), layout=layout)
                assert reachable(model.recorded().io()) == {False}
                guest.read_direct(path, QUIET, length, layout)
            assert reachable(record.io()) == {False}

        # Lists and discard ranges are the driver's own memory, which may stay mapped.
        read = ("--opcode=2", "--namespace-id=1", "--read", "--data-len=12288", "--cdw12=23")
        for command in (
            ("nvme", "id-ctrl", dut.node),
            ("nvme", "io-passthru", path, *read, "--raw-binary"),
        ):
            with model.record() as record:
                guest.run(*command)
            assert reachable(record.of("command")) == {False}

        # A read that fails, and one that a reset cancels: mapped while held, and not after.
        for ending in ("failure", "reset"):
            with model.record():
                model.inject(io(Io.READ, lba=QUIET_LBA).hold())
                job = dut.start_read()
                dut.wait_for_held()
                assert reachable(model.recorded().io(lba=QUIET_LBA)) == {True}
                if ending == "failure":
                    model.inject(io(Io.READ).fail(UNRECOVERED_READ | DNR))
                dut.reset()
                assert bool(job.wait(check=False).status) == (ending == "failure")
                reads = model.recorded().io(lba=QUIET_LBA)
                assert reads[0].segments
                # The scan after the reset gets the same addresses, once they have been unmapped.
                for read in (it for it in reads if True in reachable([it])):
                    dut.wait_until(partial(is_reused, read), "a later owner of a mapped address")


def test_bounce_buffers_keep_the_offset_within_a_page(boot):
    dut = Dut(boot(modelled(cpus=1, cmdline=["hugepages=4", "swiotlb=force"])), Drive())
    lengths = [pages * PAGE + extra for pages in (1, 2, 3, 64) for extra in (-512, 0, 512)]
    buffers = [(length, offset) for length in lengths for offset in (0, 4, 512, 2052, PAGE - 4)]
    with dut.loaded() as record:
        # Only without a scheduler do requests end in a batch, which unmaps them elsewhere.
        for scheduler in ("mq-deadline", "none"):
            dut.guest.write(f"{dut.disk.sysfs}/queue/scheduler", scheduler)
            copy(dut, buffers)
    offsets = {write.segments[0][0] % PAGE for write in record.io(Io.WRITE)}
    assert offsets >= {offset for _, offset in buffers}
