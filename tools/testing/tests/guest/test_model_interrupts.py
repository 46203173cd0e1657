# SPDX-License-Identifier: GPL-2.0
"""Each kind of interrupt, drives behind bridges, and drives with duplicate identifiers."""

import re
from dataclasses import replace

import pytest

from lab import workloads
from lab.dut import Dut
from lab.machine import modelled
from lab.model import Admin, Drive, Namespace, Pci

DRIVES = {
    drive.serial: drive
    for drive in (
        Drive("switched", pci=Pci(behind="switch", intx=False)),
        Drive("two-msix", pci=Pci(msix=2)),
        Drive("four-msi", pci=Pci(msix=0, msi=4)),
        Drive("one-msi", pci=Pci(msix=0, msi=1)),
        Drive("pin-a", pci=Pci(msix=0, behind="bridge")),
    )
}
NEIGHBOUR = replace(DRIVES["pin-a"], serial="pin-b")
# Without interrupt remapping, x86 gives a function only one MSI vector.
MACHINE = modelled(*DRIVES.values(), cpus=4, iommu=True, cmdline=["iommu.passthrough=1"])
SHARED_LINE = replace(MACHINE, models=(*MACHINE.models, NEIGHBOUR))


@pytest.mark.parametrize(
    ("serial", "kind", "vectors"),
    [
        ("switched", "msix", [1, 2, 3, 4]),
        ("two-msix", "msix", [1]),
        ("four-msi", "msi", [1, 2, 3]),
        ("one-msi", "msi", [0]),
        ("pin-a", "pin", [0]),
    ],
    ids=lambda value: value if value in list(DRIVES) else "",
)
def test_the_queues_follow_the_vectors(boot, serial, kind, vectors):
    dut = Dut(boot(MACHINE), DRIVES[serial])
    with dut.loaded() as record:
        dut.use_every_queue()
        dut.reset()
        dut.use_every_queue()
    assert [command.dwords[11] >> 16 for command in record.admin(Admin.CREATE_CQ)] == 2 * vectors
    interrupts = {(event.name, event.vector) for event in record.of("interrupt")}
    assert interrupts == {(kind, vector) for vector in (0, *vectors)}


def test_all_drives_work_at_once_and_a_shared_line_disturbs_no_neighbour(boot):
    guest = boot(SHARED_LINE)
    dut, neighbour = Dut(guest, DRIVES["pin-a"]), guest.models["pin-b"]
    # QEMU can leave the line up if both drives are probed at once.
    address = guest.address_of("pin-b")
    override = f"/sys/bus/pci/devices/{address}/driver_override"
    guest.write(override, "none")
    with dut.driver.loaded() as driver:
        guest.write(override, "\n")
        driver.bind(address)
        driver.wait_for_disk("pin-b")
        names = [driver.controller(serial).rpartition("/")[2] for serial in ("pin-a", "pin-b")]
        lines = guest.read("/proc/interrupts").splitlines()
        (line,) = (line for line in lines if f"{names[0]}q1" in line)
        assert re.search(f"IO-APIC.*{names[1]}q1", line)
        with neighbour.record() as record:
            workloads.exercise(guest, *(driver.disk(it) for it in DRIVES))
        assert not [event for event in record.of("head") if event.queue]
        dut.round_trip()


@pytest.mark.parametrize("field", ["eui64", "nguid"])
def test_the_second_of_two_equal_drives_keeps_its_disk_without_the_identifier(boot, field):
    guest, serials = boot(MACHINE), ("switched", "two-msix")
    media = Namespace(identify={field: b"the same"})
    duts = [Dut(guest, replace(DRIVES[serial], namespaces=[media])) for serial in serials]
    duts[0].expect(ours="another drive's identifiers", c="duplicate IDs|VID:DID|clearing|by-id")
    with duts[0].driver.loaded():
        shown = [guest.glob(f"{b.disk.sysfs}/{field.removesuffix('64')}") for b in duts]
        assert sorted(map(len, shown)) == [0, 1]
        for dut in duts:
            dut.round_trip()
