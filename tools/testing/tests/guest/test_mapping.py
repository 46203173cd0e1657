# SPDX-License-Identifier: GPL-2.0
"""Buffers are described by PRPs or SGLs, depending on their layout and on sgl_threshold."""

import random

import pytest

from lab import workloads
from lab.drivers import Driver
from lab.machine import GIB, KIB, MIB, Controller, Machine, Namespace

PRP, SGL = "pci_nvme_map_prp", "pci_nvme_map_sgl"
PAGE, HUGE_PAGE = 4 * KIB, 2 * MIB

# An MDTS of 2 MiB is QEMU's maximum. An unaligned buffer of that size just fills a PRP list page.
DRIVE = Controller(namespaces=[Namespace(1, GIB), Namespace(2, GIB, 4096)], options={"mdts": 9})


def scattered(count, length=PAGE):
    return [(2 * PAGE * n, length) for n in range(count)]


def two_runs(start):
    """Return the largest buffer, in two segments that cannot be physically adjacent."""
    return [(start, MIB - start), (HUGE_PAGE + PAGE, MIB + start)]


# The list lengths on both sides of each limit at which a driver may change its DMA pool.
WITHOUT_GAPS = {
    **{f"{count} pages": scattered(count) for count in (2, 3, 16, 17, 33, 34, 256)},
    "512 pages": two_runs(start=0),
    "513 pages": two_runs(start=512),
}
WITH_GAPS = {
    **{f"{count} sectors": scattered(count, 512) for count in (2, 16, 17, 256)},
    "late start": [(0, PAGE), (2 * PAGE + 512, PAGE)],
}
ONE_SEGMENT = {
    "one page": [(0, PAGE)],
    "across a boundary": [(PAGE - 4, 512)],
    "two pages": [(0, 2 * PAGE)],
}


@pytest.fixture(scope="module", params=["fast", pytest.param("debug", marks=pytest.mark.full)])
def kernel(request):
    return request.param


@pytest.fixture
def guest(boot, kernel):
    return boot(Machine([DRIVE], kernel=kernel, cmdline=["hugepages=4"]))


def transfer(guest, disk, layout):
    """Write and read through a layout, each in one command. Return the kind of data pointer."""
    data = random.randbytes(sum(length for _, length in layout))
    with guest.vm.trace(PRP, SGL) as events:
        guest.write_direct(disk.path, MIB, data, layout=layout)
        intact = guest.read_direct(disk.path, MIB, len(data), layout) == data
    stored = guest.read_image(MIB, len(data)) == data
    assert (stored, intact) == (True, True), layout
    assert [event["len"] for event in events] == [len(data)] * 2, layout
    (kind,) = {event.name for event in events}
    return kind


@pytest.mark.parametrize(
    ("threshold", "layouts", "kind"),
    [
        pytest.param(0, WITHOUT_GAPS, PRP, id="prp-lists"),
        pytest.param(PAGE, {count: scattered(count) for count in (2, 16, 17, 256)}, SGL, id="sgls"),
        pytest.param(PAGE + 1, {"": scattered(8)}, PRP, id="just-below-the-threshold"),
        pytest.param(32 * KIB, {"": two_runs(start=0)}, SGL, id="long-segments"),
        pytest.param(0, WITH_GAPS, SGL, id="gaps-force-an-sgl"),
        pytest.param(1, ONE_SEGMENT, PRP, id="two-prps-need-no-list"),
        pytest.param(0, {"": [(4, 64 * KIB)]}, SGL, id="one-long-segment-needs-no-list"),
    ],
)
def test_data_pointer(guest, threshold, layouts, kind):
    with Driver(guest).loaded(sgl_threshold=threshold) as driver:
        disk = driver.disk()
        kinds = {name: transfer(guest, disk, layout) for name, layout in layouts.items()}
    assert kinds == dict.fromkeys(layouts, kind)


@pytest.mark.parametrize("threshold", [0, 1], ids=["prp", "sgl"])
def test_fio_matrix_on_4k_blocks(guest, threshold):
    with Driver(guest).loaded(poll_queues=1, sgl_threshold=threshold) as driver:
        workloads.verify(guest, driver.disk(nsid=2), workloads.matrix(4096))
