# SPDX-License-Identifier: GPL-2.0
"""rmmod and unbind shut the controller down in order, and leave nothing behind."""

import re

import pytest

from lab import leaks, workloads
from lab.drivers import Driver
from lab.machine import MIB, Controller, Machine, Namespace

MACHINE = Machine()
BUS_MASTER = 0x4

each_way = pytest.mark.parametrize("way", ["rmmod", "unbind"])


def remove_driver(driver, way):
    if way == "rmmod":
        driver.unload()
    else:
        driver.unbind(driver.pci_address())


def finish(driver, way):
    if way == "unbind":
        driver.unload()


@each_way
def test_queues_are_deleted_before_the_shutdown(boot, way):
    guest = boot(MACHINE)
    driver = Driver(guest)
    driver.load()
    workloads.exercise(guest, driver.disk())
    with guest.vm.trace(
        "pci_nvme_del_*q", "pci_nvme_mmio_shutdown_set", "pci_nvme_mmio_read"
    ) as events:
        remove_driver(driver, way)
    finish(driver, way)

    steps = [event.name.removeprefix("pci_nvme_") for event in events]
    shutdown = steps.index("mmio_shutdown_set")
    for qid in range(1, MACHINE.cpus + 1):
        order = [
            step
            for step, event in zip(steps[:shutdown], events, strict=False)
            if step.startswith("del_") and event[f"{step[-2:]}id"] == qid
        ]
        assert order == ["del_sq", "del_cq"]
    csts = 0x1C
    assert any(e.name.endswith("read") and e["addr"] == csts for e in events[shutdown:]), (
        "nobody waited for it"
    )


@each_way
def test_the_device_is_left_as_it_was_found(boot, way):
    guest = boot(MACHINE)
    with Driver(guest).loaded() as driver:
        address = driver.pci_address()

    def state():
        return {
            "nodes": guest.glob("/dev/nvme*")
            + guest.glob("/sys/class/nvme/*")
            + guest.glob("/sys/block/nvme*"),
            "claims": re.findall(
                r".*nvme.*", guest.read("/proc/interrupts") + guest.read("/proc/iomem")
            ),
            "vectors": guest.glob(f"/sys/bus/pci/devices/{address}/msi_irqs/*"),
            "enabled": int(guest.read(f"/sys/bus/pci/devices/{address}/enable")),
            "master": int(guest.run("setpci", "-s", address, "COMMAND").stdout, 16) & BUS_MASTER,
        }

    driver.load()
    assert all(state().values())
    remove_driver(driver, way)
    assert not {name: value for name, value in state().items() if value}
    finish(driver, way)


def test_an_open_disk_pins_the_module_but_not_the_device(boot):
    guest = boot(MACHINE)
    with Driver(guest).loaded() as driver:
        address, path = driver.pci_address(), driver.disk().path
        # The shell holds the disk open until its input ends.
        script = 'exec 3<"$1"; : >/tmp/held; cat'
        holder = guest.start("sh", "-ec", script, "holder", path)
        guest.vm.wait_until(lambda: guest.glob("/tmp/held"), "the disk to be opened")
        assert "in use" in guest.run("rmmod", driver.name, check=False).stderr
        driver.unbind(address)
        assert not guest.glob(path)
        holder.wait()
        driver.bind(address)
        workloads.exercise(guest, driver.wait_for_disk())


@pytest.mark.parametrize("kernel", ["debug", pytest.param("dma-debug", marks=pytest.mark.full)])
def test_nothing_leaks_and_no_sanitizer_objects(boot, kernel):
    """This also runs the whole I/O path under the sanitizers, whose kernels are slow to boot.

    The dma-debug kernel reports coherent memory and mappings that are left at unbind.
    """
    bad_sector = {"event": "read_aio", "iotype": "read", "sector": 8 * MIB // 512}
    namespaces = [Namespace(1, faults=[bad_sector]), Namespace(5, block_size=4096)]
    controller = Controller(namespaces=namespaces, options={"mdts": 9})
    guest = boot(Machine([controller], kernel=kernel, kmemleak=True))
    guest.allow_warnings(r"nvme\d+n\d+", "callbacks suppressed")
    with Driver(guest).loaded(write_queues=1, poll_queues=1) as driver:
        address = driver.pci_address()
        workloads.verify(guest, driver.disk(nsid=5), workloads.matrix(4096))
        guest.run("blkdiscard", "-f", driver.disk(nsid=5).path)
        with pytest.raises(OSError, match="No data"):
            guest.read_direct(driver.disk().path, 8 * MIB, MIB // 8)
        driver.unbind(address)
        driver.bind(address)
        driver.wait_for_disk(nsid=5)

    leaks.check(guest)
