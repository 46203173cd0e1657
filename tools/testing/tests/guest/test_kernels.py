# SPDX-License-Identifier: GPL-2.0
"""The driver builds and works on other architectures and kernel configurations."""

import json
from dataclasses import replace

import pytest

from lab import fio, kernel, module, workloads
from lab.drivers import Driver
from lab.dut import Dut
from lab.machine import GIB, MIB, Controller, Machine, Namespace, modelled
from lab.model import Drive
from parity import drives
from parity.observe import observe, prepare
from stress import catalog, machines
from stress.harness import Harness

pytestmark = pytest.mark.full

#: Without ACPI, the firmware's tables name no interrupt for a drive behind a port.
NO_ACPI = "using bridge .* to get IRQ"

#: For each kernel, a script and what it prints if the kernel is what it is meant to be.
TRAITS = {
    "arm64": ("uname -m; python3 -c 'import mmap; print(mmap.PAGESIZE)'", "aarch64 65536"),
    "minimal": ("cat /sys/devices/system/cpu/possible; ls /sys/class/hwmon || echo none", "0 none"),
    "everything": ("uname -v | grep -o PREEMPT_RT", "PREEMPT_RT"),
    "distribution": (
        "grep -o '(gcc' /proc/version; modinfo -F vermagic rnvme | grep -o modversions",
        "(gcc modversions",
    ),
}


@pytest.fixture(scope="module", params=TRAITS)
def flavour(request):
    return request.param


def cpus(flavour):
    return 2 if kernel.ensure(flavour).has("SMP") else 1


def verify_every_buffer_layout(guest, driver):
    has_io_uring = kernel.ensure(guest.machine.kernel).has("IO_URING")
    jobs = workloads.matrix()
    usable = {
        name: job for name, job in jobs.items() if has_io_uring or job["ioengine"] != "io_uring"
    }
    workloads.verify(guest, driver.disk(), usable)


def test_the_module_is_free_of_warnings(flavour):
    assert module.lint(kernel.ensure(flavour)).exists()


def test_io_passthrough_reset_and_rebind(boot, flavour):
    drive = Controller(namespaces=[Namespace(size=GIB)], options={"mdts": 9})
    guest = boot(Machine([drive], kernel=flavour, cpus=cpus(flavour)), seconds=600)
    guest.allow_warnings(NO_ACPI)
    script, traits = TRAITS[flavour]
    assert guest.run("sh", "-c", script).stdout.split() == traits.split()
    with Driver(guest).loaded(poll_queues=1) as driver:
        verify_every_buffer_layout(guest, driver)
        identity = guest.run("nvme", "id-ctrl", "/dev/nvme0", "--output-format=json").stdout
        assert json.loads(identity)["sn"].strip() == "lab0"

        job = {"filename": driver.disk().path, "size": MIB, "rw": "randwrite", **fio.VERIFY}
        traffic = fio.start(guest, {"job": job}, loops=4, **workloads.ENGINES["libaio"])
        for _ in range(3):
            guest.run("nvme", "reset", "/dev/nvme0")
        fio.finish(traffic)

        address = driver.pci_address()
        driver.unbind(address)
        driver.bind(address)
        workloads.exercise(guest, driver.wait_for_disk())


def test_the_strict_model_has_no_complaint(boot, flavour):
    guest = boot(modelled(kernel=flavour, cpus=cpus(flavour)), seconds=600)
    guest.allow_warnings(NO_ACPI)
    # The host memory buffer, like PRPs, is counted in the controller's pages and not the kernel's.
    dut = Dut(guest, Drive(identify={"mdts": 0, "hmpre": 512}))
    with dut.loaded(poll_queues=1) as record:
        verify_every_buffer_layout(guest, dut.driver)
        assert sum(length for _, length in dut.model.state().hmb) == 2 * MIB
        dut.reset()
        dut.round_trip()
    assert any(command.lists for command in record.io())


@pytest.mark.parametrize("group", ["IN_PLACE", "REMOVALS"], ids=str.lower)
def test_every_disturbance_in_real_time(boot, group):
    harness = Harness(boot(machines.standard("everything")))
    for disturbance in getattr(catalog, group):
        disturbance.run(harness)
    harness.close()


def test_what_user_space_calls_passes_the_check_of_indirect_calls(boot):
    guest = boot(replace(drives.MACHINE, kernel="everything"), seconds=900)
    guest.allow_warnings(*drives.WARNINGS)
    driver = Driver(guest)
    prepare(driver)
    facts = observe(driver, act=True)
    assert (facts["failure read"], facts["alarm"]) == ("ENODATA", "1")

    job = {"ioengine": "io_uring_cmd", "cmd_type": "nvme", "rw": "randread", "size": MIB // 8}
    with driver.loaded(poll_queues=1):
        node = driver.disk("plain").path.replace("nvme", "ng")
        fio.run(guest, {"plain": {}, "polled": {"hipri": 1}}, filename=node, direct=0, **job)
