# SPDX-License-Identifier: GPL-2.0
"""Copies between drives through the controller memory buffer of one of them."""

import json
import random
from errno import EFAULT, EINVAL, EIO
from typing import NamedTuple

import pytest

from lab import passthrough
from lab.drivers import Driver
from lab.in_guest.passthrough import PYTHON
from lab.in_guest.passthrough.peer import BLOCK, HOST, Step
from lab.machine import KIB, MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER

PAGE, CMB, SIZE, METADATA = 4 * KIB, 2 * MIB, 16 * MIB, 8
#: What is left of the buffer beside the one submission queue.
AVAILABLE = CMB - 64 * KIB
PLAIN, WITH_METADATA = Namespace(1, SIZE), Namespace(2, SIZE, options={"ms": METADATA})

# The provider and its neighbour share a root port, so the kernel gives them bus addresses unless
# an IOMMU redirects their traffic. The way to the third drive leads through the host bridge.
PROVIDER, NEIGHBOUR, DISTANT = "lab0", "lab1", "lab2"
DRIVES = [
    Controller(serial, [PLAIN, WITH_METADATA], options)
    for serial, options in {
        PROVIDER: {"cmb_size_mb": CMB // MIB, "addr": "0.0", "multifunction": True},
        NEIGHBOUR: {"bus": "port0", "addr": "0.1"},
        DISTANT: {},
    }.items()
]


def machine(*, host_bridge_forwards, **options):
    """The kernel trusts the host bridge of AMD's Zen CPUs, and not that of a q35 otherwise."""
    cpu = "EPYC" if host_bridge_forwards else "qemu64,+rdrand"
    return Machine(DRIVES, kernel="debug", cpus=1, qemu_args=["-cpu", cpu], **options)


class Copy(NamedTuple):
    """A read into the buffer, and a write from there."""

    how: str
    pieces: list
    metadata: tuple | None = None
    timeout_ms: int = 0
    #: Whether the drives get a copy of the buffer in host memory.
    bounces: bool = False

    @property
    def length(self):
        return sum(length for _, length in self.pieces)

    @property
    def nsid(self):
        return 2 if self.metadata else 1

    @property
    def bytes_in_place(self):
        pieces = [] if self.bounces else [*self.pieces, self.metadata or (0, 0)]
        return sum(length for start, length in pieces if start < HOST)


ONE_PAGE = Copy("direct", [(0, PAGE)])
PASSTHROUGH = Copy("ioctl", [(BLOCK, 3 * PAGE)])
ONLY_METADATA = Copy("ioctl", [(HOST, PAGE)], metadata=(PAGE, 8 * METADATA))
#: QEMU refuses an SGL in host memory that describes its own buffer, so these need no SGL segment.
WITH_PROVIDER = [
    ONE_PAGE,
    Copy("direct", [(BLOCK, 64 * KIB)]),
    Copy("ioctl", [(0, PAGE)], metadata=(2 * PAGE - METADATA, 8 * METADATA)),
]
WITHIN_PEER = [
    Copy("direct", [(2 * PAGE * n, PAGE) for n in range(5)]),
    Copy("direct", [(PAGE * n, BLOCK) for n in range(4)]),
    PASSTHROUGH,
    Copy("uring", [(0, PAGE), (2 * PAGE, PAGE)]),
    Copy("ioctl", [(1, 2 * PAGE)], bounces=True),
    Copy("uring", [(0, PAGE)], metadata=(HOST, 8 * METADATA)),
    ONLY_METADATA,
]
#: With a timeout below the queue's, only rnvme copies the buffers.
SHORT_TIMEOUT = Copy("ioctl", [(0, PAGE)], (PAGE, 8 * METADATA), timeout_ms=25_000, bounces=True)
#: The C driver maps all of this by the route of its first page.
MIXED = Copy("ioctl", [(0, PAGE), (HOST, PAGE)])


class Plan:
    """Collects steps with their expected results, and then runs them in one process."""

    def __init__(self, driver):
        self.driver, self.guest = driver, driver.guest
        self.address = self.guest.address_of(PROVIDER)
        self.function = f"/sys/bus/pci/devices/{self.address}"
        self.disks = {drive.serial: driver.disks(drive.serial) for drive in DRIVES}
        self.steps, self.results, self.contents = [], [], []
        self.offset = MIB
        self.bytes_in_place = 0

    def add(self, step, result=0):
        self.steps.append(step)
        self.results.append(result)

    def transfer(self, copy, serial, *, is_write, result=0):
        """Add one half of a copy."""
        path = self.disks[serial][copy.nsid].path
        path = path.replace("nvme", "ng") if copy.how == "uring" else path
        buffers = (copy.pieces, copy.metadata, copy.nsid, copy.timeout_ms)
        self.add(Step(copy.how, path, is_write, self.offset, *buffers), result)
        self.bytes_in_place += 0 if result else copy.bytes_in_place

    def extents(self, copy):
        """Return where a transfer's data and metadata are in the image. QEMU puts data first."""
        metadata = SIZE // (BLOCK + METADATA) * BLOCK + self.offset // BLOCK * METADATA
        both = [(self.offset, copy.length), (metadata, copy.length // BLOCK * METADATA)]
        return both if copy.metadata else both[:1]

    def copy(self, copy, source, destination, meanwhile=None):
        """Add a copy of new random data, to the blocks after those that it comes from."""
        contents = []
        with self.guest.image(source, copy.nsid).open("r+b") as image:
            for start, length in self.extents(copy):
                contents.append(random.randbytes(length))
                image.seek(start)
                image.write(contents[-1])
        self.transfer(copy, source, is_write=False)
        if meanwhile:
            meanwhile()
        self.offset += copy.length
        self.transfer(copy, destination, is_write=True)
        for (start, _), data in zip(self.extents(copy), contents, strict=True):
            self.contents.append((copy, destination, start, data))
        self.offset += copy.length

    def copy_in_every_way(self, peer):
        for copy in WITH_PROVIDER:
            self.copy(copy, PROVIDER, peer)
            self.copy(copy, peer, PROVIDER)
        for copy in WITHIN_PEER:
            self.copy(copy, peer, peer)
        if self.driver.name != C_DRIVER:
            self.copy(SHORT_TIMEOUT, peer, peer)
            self.transfer(MIXED, peer, is_write=False, result=-EFAULT)

    def expect_refusals(self, serial):
        self.guest.allow_warnings(r"invalid error, dev nvme\d")
        for copy in (ONE_PAGE, PASSTHROUGH, ONLY_METADATA, PASSTHROUGH._replace(how="uring")):
            self.transfer(copy, serial, is_write=False, result=-EINVAL)
        if self.driver.name != C_DRIVER:
            # RAID 1 would take EINVAL for a write that has succeeded.
            self.guest.allow_warnings(r"I/O error, dev nvme\d")
            self.transfer(ONE_PAGE, serial, is_write=True, result=-EIO)

    def run(self):
        """Run the steps, and check their results and what they have copied."""
        with self.guest.vm.trace("pci_nvme_map_addr") as mapped:
            done = self.guest.run(
                *PYTHON, "passthrough.peer", self.function, json.dumps(self.steps)
            )
        results = zip(self.steps, json.loads(done.stdout), self.results, strict=True)
        assert [(step, got) for step, got, expected in results if got != expected] == []
        for copy, serial, start, data in self.contents:
            is_intact = self.guest.read_image(start, len(data), serial, copy.nsid) == data
            assert is_intact, (copy, serial)
        if not self.guest.machine.iommu:
            bar = int(self.guest.read(f"{self.function}/resource").splitlines()[2].split()[0], 0)
            in_cmb = [event["len"] for event in mapped if 0 <= event["addr"] - bar < CMB]
            assert sum(in_cmb) == self.bytes_in_place

    def files(self):
        """Return the numbers in the provider's p2pmem folder."""
        names = ("size", "available", "published")
        found = self.guest.read_all(*(f"{self.function}/p2pmem/{name}" for name in names))
        return {path.rpartition("/")[2]: int(text) for path, text in found.items()}


def load(guest, **parameters):
    driver = Driver(guest)
    if driver.name == C_DRIVER:
        guest.allow_warnings("resetting controller", "using unchecked", "No UUID available")
    passthrough.expect_resets(driver)
    driver.load(**parameters)
    return Plan(driver)


def test_drives_copy_through_the_memory_of_one(boot):
    plan = load(boot(machine(host_bridge_forwards=False)))
    guest, driver = plan.guest, plan.driver
    files = {"size": CMB, "available": AVAILABLE, "published": 1}
    assert plan.files() == files

    plan.copy_in_every_way(NEIGHBOUR)
    guest.allow_warnings("not in P2PDMA whitelist", "cannot be used for peer-to-peer DMA")
    plan.expect_refusals(DISTANT)

    def submit_a_command():
        plan.transfer(Copy("direct", [(HOST, PAGE)]), PROVIDER, is_write=False)

    # The user has every page but the queue's, so a queue anywhere else would spoil the data.
    plan.add(Step("sysfs", f"{driver.controller(PROVIDER)}/reset_controller", text="1"))
    plan.copy(Copy("direct", [(0, AVAILABLE)]), PROVIDER, NEIGHBOUR, submit_a_command)

    # Unbinding takes the memory away from its user, and does not wait for the process to end.
    plan.add(Step("sysfs", f"{driver.sysfs}/unbind", text=plan.address))
    plan.transfer(ONE_PAGE, NEIGHBOUR, is_write=False, result=-EFAULT)
    plan.run()
    assert plan.files() == {}

    driver.bind(plan.address)
    driver.wait_for_disk(PROVIDER, nsid=2)
    assert plan.files() == files
    passthrough.unload(driver)


@pytest.mark.full
@pytest.mark.parametrize(
    "iommu",
    [False, pytest.param(True, marks=pytest.mark.rnvme_only("C warns when it maps metadata"))],
    ids=["direct", "iommu"],
)
def test_drives_copy_through_the_host_bridge(boot, iommu):
    # The provider needs its buffer enabled even if no queue is there.
    plan = load(boot(machine(host_bridge_forwards=True, iommu=iommu)), use_cmb_sqes=0)
    plan.guest.allow_warnings("ACS redirect")
    assert plan.files() == {"size": CMB, "available": CMB, "published": 1}
    plan.copy_in_every_way(DISTANT)
    plan.copy(ONE_PAGE, DISTANT, NEIGHBOUR)
    plan.run()
    passthrough.unload(plan.driver)


@pytest.mark.full
@pytest.mark.rnvme_only("the C driver retries such a request for ever")
def test_a_drive_that_must_bounce_reaches_peers_only_by_bus_address(boot):
    plan = load(boot(machine(host_bridge_forwards=True, cmdline=["swiotlb=force"])))
    plan.guest.set_timeout(20)
    plan.copy_in_every_way(NEIGHBOUR)
    plan.expect_refusals(DISTANT)
    plan.run()
    passthrough.unload(plan.driver)
