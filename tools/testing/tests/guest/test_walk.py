# SPDX-License-Identifier: GPL-2.0
"""Direct mapping and the block layer's DMA iterator both describe exactly the caller's pages."""

import json

import pytest

from lab import fio
from lab.drivers import Driver
from lab.kernel import IN_PLACE_OF_FAST
from lab.machine import KIB, Machine

pytestmark = pytest.mark.rnvme_only("C always uses the iterator")

PAGE = 4 * KIB
PRP, SGL, PIECE = "pci_nvme_map_prp", "pci_nvme_map_sgl", "pci_nvme_map_addr"
COMMANDS = ("pci_nvme_write", "pci_nvme_read")
TRANSLATION = "vtd_dmar_translate"
MEMPOOL = "/sys/kernel/debug/fail_mempool_alloc"

# Each is "small" or "huge" pages, and the offset and length of each piece.
WITHOUT_GAPS = {
    "scattered": ("small", [(0, 24 * PAGE)]),
    "unaligned": ("small", [(516, 20 * PAGE)]),
    "vectored": ("small", [(PAGE * n, PAGE) for n in (9, 2, 3, 7, 0)]),
    # The later requests start in the middle of a vector.
    "split": ("small", [(512, 300 * PAGE)]),
    "huge and split": ("huge", [(1024, 200 * PAGE - 1024), (300 * PAGE, 100 * PAGE)]),
    "huge, vectored": ("huge", [(64 * PAGE + 512, 5 * PAGE - 512), (0, 3 * PAGE), (9 * PAGE, 512)]),
    "huge, neighbours": ("huge", [(0, PAGE), (PAGE, 2 * PAGE), (8 * PAGE, PAGE)]),
}
WITH_GAPS = {
    "sectors": ("small", [(2 * PAGE * n + 4 * n, 512) for n in range(20)]),
    "straddling": ("huge", [(4 * PAGE * n + PAGE - 260, PAGE + 512) for n in range(6)]),
}


def by_page(runs):
    """Return runs of memory in a form that does not depend on where they were cut or joined."""
    pieces = []
    for start, length in runs:
        at, end = start, start + length
        while at < end:
            stop = min(end, at - at % PAGE + PAGE)
            if at % PAGE and pieces and pieces[-1][1] == at:
                at = pieces.pop()[0]
            pieces.append((at, stop))
            at = stop
    return pieces


def translate(address, later_events):
    """Return where the IOMMU sent the next access to an address's page."""
    for event in later_events:
        if event.name == TRANSLATION and event["iova"] // PAGE == address // PAGE:
            mask = event["mask"]
            return event["gpa"] & ~mask | address & mask
    raise AssertionError(f"the drive never touched {address:#x}")


def lists_seen(events, iommu):
    """Return the physical memory that the writes, and the reads, named in the order of blocks."""
    lists = {name: {} for name in COMMANDS}
    for index, event in enumerate(events):
        if event.name in COMMANDS:
            runs = lists[event.name].setdefault(event["lba"], [])
        elif event.name == PIECE:
            for start, end in by_page([(event["addr"], event["len"])]):
                runs.append((translate(start, events[index:]) if iommu else start, end - start))
    return [
        by_page(run for _, runs in sorted(commands.items()) for run in runs)
        for commands in lists.values()
    ]


def transfer(guest, disk, pages, layout):
    """Check the lists of a write and a read, and return the kinds of data pointer."""
    script = ("python3", "-I", "-S", "/opt/lab/transfer.py")
    with guest.vm.trace(*COMMANDS, PRP, SGL, PIECE, TRANSLATION) as events:
        buffer = json.loads(guest.run(*script, disk.path, pages, json.dumps(layout)).stdout)
    assert lists_seen(events, guest.machine.iommu) == [by_page(buffer)] * 2, layout
    return {event.name for event in events} & {PRP, SGL}


def uses_iterator(guest, disk):
    """Only the iterator keeps records, and for many segments it takes them from a mempool."""
    guest.check_log()
    for name, value in {"times": -1, "probability": 100}.items():
        guest.write(f"{MEMPOOL}/{name}", str(value))
    transfer(guest, disk, *WITH_GAPS["sectors"])
    guest.write(f"{MEMPOOL}/probability", "0")
    return any("forcing mempool usage" in line and "[rnvme]" in line for line in guest.log())


@pytest.mark.parametrize(("threshold", "kind"), [(0, PRP), (1, SGL)], ids=["prp", "sgl"])
@pytest.mark.parametrize(
    ("kernel", "iommu", "iterator"),
    [
        pytest.param("fast", False, False, id="walk"),
        pytest.param("fast", True, True, id="iterator-iommu"),
        pytest.param("dma-debug", False, True, id="iterator-dma-debug", marks=pytest.mark.full),
    ],
)
def test_the_list_is_the_buffer(boot, kernel, iommu, iterator, threshold, kind):
    cmdline = ["hugepages=1", "transparent_hugepage=never"]
    guest = boot(Machine(kernel=kernel, iommu=iommu, cpus=1, cmdline=cmdline))
    with Driver(guest).loaded(sgl_threshold=threshold) as driver:
        disk = driver.disk()
        # Debian's kernels lack the fault injection that tells the two apart.
        if not IN_PLACE_OF_FAST:
            assert uses_iterator(guest, disk) == iterator
        kinds = {name: transfer(guest, disk, *buffer) for name, buffer in WITHOUT_GAPS.items()}
        # An IOMMU joins such a buffer into one segment, and the threshold has no say on that.
        assert iommu or kinds["scattered"] == kinds["huge, vectored"] == {kind}
        for buffer in WITH_GAPS.values():
            assert transfer(guest, disk, *buffer) == {SGL}


def test_an_iommu_links_merged_requests_that_meet_inside_a_page(boot):
    guest = boot(Machine(iommu=True, cpus=1, cmdline=["hugepages=1"]))
    batches = {"iodepth": 8, "iodepth_batch_submit": 8, "iodepth_batch_complete_min": 8}
    job = {"rw": "write", "bs": 512, "size": "64k", "ioengine": "libaio", **batches, **fio.VERIFY}
    with Driver(guest).loaded() as driver, guest.vm.trace("pci_nvme_write") as writes:
        fio.run(guest, {"neighbours": job}, filename=driver.disk().path)
    assert max(event["nlb"] for event in writes) == 8
