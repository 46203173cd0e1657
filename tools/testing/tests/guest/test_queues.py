# SPDX-License-Identifier: GPL-2.0
"""Queues, their interrupts and their CPUs."""

import re

import pytest

from lab import fio, workloads
from lab.drivers import Driver, under_both
from lab.machine import GIB, Controller, Machine
from lab.model import Io
from lab.rings import CREATE_SQ, IO_COMMAND

CREATE_CQ = "pci_nvme_create_cq"
CPUS = 4
PLAIN = Machine(cpus=CPUS)
#: Controllers with few queues, few vectors, or extreme queue depths.
LIMITED = Machine(
    [
        Controller("one-queue", options={"max_ioqpairs": 1}),
        Controller("three-queues", options={"max_ioqpairs": 3}),
        Controller("one-vector", options={"msix_qsize": 1}),
        Controller("two-vectors", options={"msix_qsize": 2}),
        Controller("three-vectors", options={"msix_qsize": 3}),
        Controller("shallow", options={"mqes": 2}),
        Controller("deep", options={"mqes": 65535}),
    ],
    cpus=CPUS,
)
NUMA = Machine(cpus=CPUS, numa_nodes=2, memory=GIB)


def interrupts(guest, controller):
    """Return a controller's interrupt numbers by queue id."""
    name = controller.rpartition("/")[2]
    found = re.findall(
        rf"^ *(\d+):(.*\b{name}q\d.*)$", guest.read("/proc/interrupts"), re.MULTILINE
    )
    return {int(qid): irq for irq, rest in found for qid in re.findall(rf"\b{name}q(\d+)", rest)}


def layout(driver, serial="lab0"):
    guest, controller, disk = driver.guest, driver.controller(serial), driver.disk(serial)
    irqs = interrupts(guest, controller)
    files = guest.read_all(
        f"{disk.sysfs}/mq/*/cpu_list", f"{disk.sysfs}/mq/*/nr_tags", f"{disk.sysfs}/queue/io_poll"
    )
    return {
        "queue_count": guest.read(f"{controller}/queue_count"),
        "sqsize": guest.read(f"{controller}/sqsize"),
        "vectors": len(set(irqs.values())),
        "affinity": {
            qid: guest.read(f"/proc/irq/{irq}/smp_affinity_list") for qid, irq in irqs.items()
        },
        **{path.removeprefix(disk.sysfs): text for path, text in files.items()},
    }


def queue_used(guest, disk, cpu):
    with guest.vm.trace(IO_COMMAND) as events:
        guest.run(
            "taskset", "-c", cpu, "dd", f"if={disk.path}", "of=/dev/null", "iflag=direct", "count=1"
        )
    (event,) = events
    return event["sqid"]


def test_each_cpu_has_a_queue_and_a_managed_vector(boot):
    guest = boot(PLAIN)
    with Driver(guest).loaded() as driver:
        irqs, disk = interrupts(guest, driver.controller()), driver.disk()
        assert len(set(irqs.values())) == CPUS + 1
        for cpu in range(CPUS):
            affinity = f"/proc/irq/{irqs[queue_used(guest, disk, cpu)]}/smp_affinity_list"
            assert guest.read(affinity) == str(cpu)
            with pytest.raises(PermissionError):
                guest.write(affinity, "0")


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"write_queues": 1},
        {"write_queues": CPUS, "poll_queues": CPUS},
        {"poll_queues": 2, "io_queue_depth": 2},
        {"io_queue_depth": 4095},
    ],
    ids=lambda parameters: ",".join(f"{k}={v}" for k, v in parameters.items()) or "default",
)
def test_parameters_give_the_layout_of_c(boot, parameters):
    ours, theirs = under_both(boot(PLAIN), layout, **parameters)
    assert ours == theirs


@pytest.mark.rnvme_only("C has no max_queues")
@pytest.mark.parametrize(("most", "queues"), [(1, 1), (2, 2), (1000, CPUS)])
def test_cpus_share_the_queues_that_max_queues_leaves(boot, most, queues):
    guest = boot(PLAIN)
    with Driver(guest).loaded(max_queues=most) as driver:
        used = {queue_used(guest, driver.disk(), cpu) for cpu in range(CPUS)}
        assert used == set(range(1, queues + 1))
        assert layout(driver)["queue_count"] == str(queues + 1)


def test_reads_writes_and_polled_io_keep_to_their_queues(boot):
    guest = boot(PLAIN)
    driver = Driver(guest)
    with guest.vm.trace(CREATE_CQ) as created:
        driver.load(write_queues=2, poll_queues=1)
    silent = {event["cqid"] for event in created if not event["ien"]}
    with guest.vm.trace(IO_COMMAND) as events:
        workloads.exercise(guest, driver.disk())
    with guest.vm.trace(IO_COMMAND) as polled:
        job = {"rw": "randrw", "number_ios": 32, **workloads.ENGINES["polled"]}
        fio.run(guest, {"polled": job}, filename=driver.disk().path)
    driver.unload()

    writes = {event["sqid"] for event in events if event["opc"] == Io.WRITE}
    reads = {event["sqid"] for event in events if event["opc"] == Io.READ}
    assert (len(writes), len(reads), len(silent)) == (2, CPUS, 1)
    assert len(writes | reads | silent) == 2 + CPUS + 1
    assert {event["sqid"] for event in polled} == silent


def test_shadow_doorbells_carry_the_tail(boot):
    guest = boot(PLAIN)
    with (
        guest.vm.trace("pci_nvme_dbbuf_config", "pci_nvme_update_sq_tail") as events,
        Driver(guest).loaded() as driver,
    ):
        workloads.exercise(guest, driver.disk())
    assert events[0].name == "pci_nvme_dbbuf_config"
    assert {event["sqid"] for event in events[1:] if event["new_tail"]} >= set(range(1, CPUS + 1))


@pytest.mark.parametrize(
    "parameters", [{}, {"write_queues": 2, "poll_queues": 1}], ids=["default", "three-kinds"]
)
def test_limited_controllers_work_and_are_laid_out_as_by_c(boot, parameters):
    guest = boot(LIMITED)
    serials = [controller.serial for controller in LIMITED.controllers]
    with Driver(guest).loaded(**parameters) as driver:
        workloads.exercise(guest, *map(driver.disk, serials))
    ours, theirs = under_both(
        guest, lambda d: {serial: layout(d, serial) for serial in serials}, **parameters
    )
    assert ours == theirs


def test_two_nodes_have_a_working_queue_for_each_cpu(boot):
    guest = boot(NUMA)
    with Driver(guest).loaded() as driver:
        disk = driver.disk()
        workloads.exercise(guest, disk)
        assert len({queue_used(guest, disk, cpu) for cpu in range(CPUS)}) == CPUS


@pytest.mark.rnvme_only("C puts all rings on the device's node")
def test_rings_are_on_the_node_of_their_cpu(boot):
    guest = boot(NUMA)
    driver = Driver(guest)
    with guest.vm.trace(CREATE_SQ, CREATE_CQ) as created:
        driver.load()
    queues = [queue_used(guest, driver.disk(), cpu) for cpu in range(CPUS)]
    driver.unload()

    def nodes(name, key):
        node = {e[key]: e["addr"] // (NUMA.memory // 2) for e in created if e.name == name}
        return [node[queue] for queue in queues]

    assert nodes(CREATE_SQ, "sqid") == nodes(CREATE_CQ, "cqid") == [0, 0, 1, 1]
