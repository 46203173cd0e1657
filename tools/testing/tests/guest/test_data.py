# SPDX-License-Identifier: GPL-2.0
"""Data arrives intact with each kind of DMA mapping, queue and interrupt."""

import random
from dataclasses import replace

import pytest

from lab import fio, workloads
from lab.drivers import Driver, under_both
from lab.machine import GIB, KIB, MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER

NAMESPACES = [Namespace(1, GIB), Namespace(2, GIB, block_size=4096)]
SWIOTLB_USED = "/sys/kernel/debug/swiotlb/io_tlb_used"


def machine(options=None, **settings):
    return Machine(
        [Controller(namespaces=NAMESPACES, options={"mdts": 9, **(options or {})})], **settings
    )


MACHINES = {
    "1cpu": machine(cpus=1),
    "4cpus": machine(cpus=4),
    "swiotlb": machine(cmdline=["swiotlb=force"]),
    "iommu": machine(iommu=True),
    "mqes=1": machine({"mqes": 1}),
    "msix_qsize=1": machine({"msix_qsize": 1}),
    "dbcs=off": machine({"dbcs": False}),
    "nomsi": machine(cmdline=["pci=nomsi"]),
}
FULL = {
    **{f"debug-{name}": replace(each, kernel="debug") for name, each in MACHINES.items()},
    **{
        f"dma-debug-{name}": replace(MACHINES[name], kernel="dma-debug")
        for name in ("4cpus", "swiotlb", "iommu")
    },
}


@pytest.fixture(
    scope="module",
    params=[
        *(pytest.param(each, id=name) for name, each in MACHINES.items()),
        *(pytest.param(each, id=name, marks=pytest.mark.full) for name, each in FULL.items()),
    ],
)
def variant(request):
    return request.param


@pytest.fixture
def guest(boot, variant):
    return boot(variant, seconds=600)


def test_fio_matrix(guest):
    with Driver(guest).loaded(poll_queues=1) as driver:
        workloads.verify(guest, driver.disk(), workloads.matrix())
        if "swiotlb=force" in guest.machine.cmdline:
            assert guest.read(SWIOTLB_USED) == "0", "bounce buffers outlive their requests"


@pytest.mark.parametrize(
    ("kind", "nsid", "mkfs", "fsck"),
    [
        pytest.param("ext4", 1, ["-F", "-J", "size=4"], ["fsck.ext4", "-f", "-n"], id="ext4"),
        pytest.param("xfs", 2, ["-f"], ["xfs_repair", "-n"], id="xfs"),
    ],
)
def test_filesystem_survives_a_reload(guest, kind, nsid, mkfs, fsck):
    jobs = {
        "buffered": {"direct": 0, "nrfiles": 8, "bsrange": "1k-64k", "fsync": 16},
        "direct": {"bsrange": "4k-256k", **workloads.ENGINES["libaio"]},
    }
    common = {"directory": "/mnt", "size": 2 * MIB, "rw": "randwrite", **fio.VERIFY}
    with Driver(guest).loaded() as driver:
        path = driver.disk(nsid=nsid).path
        guest.run(f"mkfs.{kind}", "-q", *mkfs, path)
        guest.run("mount", "-t", kind, "-o", "discard", path, "/mnt")
        fio.run(guest, jobs, do_verify=0, **common)
        guest.run("umount", "/mnt")
    with Driver(guest).loaded() as driver:
        path = driver.disk(nsid=nsid).path
        guest.run(*fsck, path)
        guest.run("mount", "-t", kind, "-o", "ro", path, "/mnt")
        assert all(job.read.size for job in fio.run(guest, jobs, verify_only=1, **common))
        guest.run("umount", "/mnt")


def test_each_driver_reads_what_the_other_wrote(guest):
    """The backing file is checked too, since a driver's write and read errors could cancel out."""
    sizes = [4 * KIB, 8 * KIB, 12 * KIB, 260 * KIB]
    places = [(nsid, 900 * MIB + n * MIB, size) for nsid in (1, 2) for n, size in enumerate(sizes)]
    written = {}
    for name in (C_DRIVER, None, C_DRIVER):
        with Driver(guest, name).loaded() as driver:
            disks = driver.disks()
            for (nsid, offset, size), data in written.items():
                assert guest.read_direct(disks[nsid].path, offset, size) == data
            written = {place: random.randbytes(place[2]) for place in places}
            for (nsid, offset, _), data in written.items():
                guest.write_direct(disks[nsid].path, offset, data)
                assert guest.read_image(offset, len(data), nsid=nsid) == data


def test_queue_limits_are_those_of_c(guest):
    def limits(driver):
        names = ("queue/*", "size", "ro", "removable", "alignment_offset", "discard_alignment")
        return {
            (nsid, path.removeprefix(disk.sysfs)): text
            for nsid, disk in driver.disks().items()
            for path, text in guest.read_all(*(f"{disk.sysfs}/{name}" for name in names)).items()
            # It limits metadata, which rnvme does not carry.
            if not path.endswith("/max_integrity_segments")
        }

    ours, theirs = under_both(guest, limits)
    assert theirs[2, "/queue/logical_block_size"] == "4096"
    assert ours == theirs
