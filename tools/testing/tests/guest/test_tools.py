# SPDX-License-Identifier: GPL-2.0
"""nvme-cli, smartctl, sensors and fio's passthrough engine work unchanged."""

import json
import random

import pytest

from lab import fio
from lab.drivers import Driver
from lab.machine import KIB, MIB, Controller, Machine, Namespace
from lab.rings import IO_COMMAND

SIZE = 32 * MIB
NAMESPACES = [Namespace(1, SIZE), Namespace(6, SIZE, 4096), Namespace(8, SIZE)]
MACHINE = Machine([Controller(namespaces=NAMESPACES)])
CONTROLLER = "/dev/nvme0"
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")

URING_JOBS = {
    "plain": {"nonvectored": 1},
    "vectored": {"nonvectored": 0},
    "fixed": {"nonvectored": 1, "fixedbufs": 1},
    "polled": {"nonvectored": 1, "hipri": 1},
    "polled-fixed": {"nonvectored": 1, "hipri": 1, "fixedbufs": 1},
}


@pytest.fixture
def guest(boot):
    return boot(MACHINE)


def generic(disk):
    return disk.path.replace("nvme", "ng")


def nvme(guest, *words, prefix=()):
    return json.loads(guest.run(*prefix, "nvme", *words, "--output-format=json").stdout)


@pytest.mark.parametrize("prefix", [(), NOBODY], ids=["root", "user"])
def test_list(guest, prefix):
    with Driver(guest).loaded() as driver:
        fields = ("DevicePath", "GenericPath", "SerialNumber", "PhysicalSize", "SectorSize")
        listed = nvme(guest, "list", prefix=prefix)["Devices"]
        disks = driver.disks()
        assert {each["NameSpace"]: [each[field] for field in fields] for each in listed} == {
            ns.nsid: [disks[ns.nsid].path, generic(disks[ns.nsid]), "lab0", SIZE, ns.block_size]
            for ns in NAMESPACES
        }


@pytest.mark.kernel_option("IO_STRICT_DEVMEM", False)
def test_identify_logs_and_registers(guest):
    with Driver(guest).loaded() as driver:
        disk = driver.disk(nsid=6)
        for node in (CONTROLLER, disk.path, generic(disk)):
            assert nvme(guest, "id-ctrl", node)["sn"].strip() == "lab0"
        for words in ([CONTROLLER, "-n6"], [disk.path], [generic(disk)]):
            assert nvme(guest, "id-ns", *words)["nsze"] == SIZE // 4096
        assert nvme(guest, "smart-log", CONTROLLER)["temperature"] == 323
        (entry,) = nvme(guest, "error-log", CONTROLLER)["errors"]
        assert entry["error_count"] == 0
        assert nvme(guest, "fw-log", CONTROLLER)["nvme0"]["Active Firmware Slot (afi)"] == 1
        registers = nvme(guest, "show-regs", CONTROLLER)
        assert (registers["cc"] & 1, registers["csts"]) == (1, 1)


def test_features(guest):
    with Driver(guest).loaded() as driver:
        for kelvin in (350, 343):
            guest.run("nvme", "set-feature", CONTROLLER, "-f4", f"-V{kelvin}")
            assert f"{kelvin:#010x}" in guest.run("nvme", "get-feature", CONTROLLER, "-f4").stdout
            limit = guest.read(f"{driver.controller()}/hwmon0/temp1_max")
            assert int(limit) == kelvin * 1000 - 273150


@pytest.mark.parametrize("node_of", [lambda disk: disk.path, generic], ids=["disk", "generic"])
def test_write_read_compare_and_dsm(guest, node_of):
    data = random.randbytes(12 * KIB)
    guest.write("/tmp/data", data)
    with Driver(guest).loaded() as driver:
        node = node_of(driver.disk(nsid=6))

        def transfer(verb, file, **more):
            return guest.run(
                "nvme", verb, node, "-s256", "-c2", f"-z{len(data)}", "-d", file, **more
            )

        transfer("write", "/tmp/data")
        assert guest.read_image(MIB, len(data), nsid=6) == data
        guest.write("/tmp/back", b"")
        transfer("read", "/tmp/back")
        guest.run("cmp", "/tmp/data", "/tmp/back")
        transfer("compare", "/tmp/data")
        guest.run("nvme", "dsm", node, "--ad", "--slbs=257", "--blocks=1")
        assert guest.read_image(MIB, len(data), nsid=6) == data[:4096] + bytes(4096) + data[8192:]
        assert "Compare Failure" in transfer("compare", "/tmp/data", check=False).stderr


@pytest.mark.parametrize("way", ["format", "passthru"])
def test_a_new_block_size_is_in_force_when_format_returns(guest, way):
    with Driver(guest).loaded() as driver:
        disk = driver.disk(nsid=8)
        for lbaf, block in ((4, 4096), (0, 512)):
            words = {
                "format": f"format {disk.path} --force --lbaf={lbaf}",
                "passthru": f"admin-passthru {CONTROLLER} -O128 -n8 --cdw10={lbaf}",
            }
            # The shell reads it at once, before a scan that is merely queued could end.
            script = f'nvme {words[way]} >&2; read -r size <"$0"; echo "$size"'
            shown = guest.run("sh", "-ec", script, f"{disk.sysfs}/queue/logical_block_size")
            assert int(shown.stdout) == block
            data = random.randbytes(block)
            guest.write_direct(disk.path, 3 * block, data)
            assert guest.read_image(0, 5 * block, nsid=8) == bytes(3 * block) + data + bytes(block)


def test_reset_and_rescan(guest):
    guest.allow_warnings("resetting controller")
    data = random.randbytes(4 * KIB)
    with Driver(guest).loaded() as driver:
        disks = driver.disks()
        guest.write_direct(disks[1].path, 0, data)
        with guest.vm.trace("pci_nvme_mmio_start_success") as starts:
            guest.run("nvme", "reset", CONTROLLER)
            assert guest.read(f"{driver.controller()}/state") == "live"
        assert len(starts) == 1
        assert guest.read_direct(disks[1].path, 0, len(data)) == data

        # A passthrough command with effects waits for the scan that the reset began.
        guest.run("nvme", "format", disks[8].path, "--force")

        def rescanned():
            with guest.vm.trace("pci_nvme_identify_nslist") as lists:
                guest.run("nvme", "ns-rescan", CONTROLLER)
            return lists

        guest.vm.wait_until(rescanned, "a scan")
        assert driver.disks() == disks


def test_smartctl_finds_the_drive(guest):
    with Driver(guest).loaded():
        (found,) = json.loads(guest.run("smartctl", "--scan", "-j").stdout)["devices"]
        assert (found["name"], found["type"]) == (CONTROLLER, "nvme")
        report = json.loads(guest.run("smartctl", "-iH", "-j", found["name"]).stdout)
        assert (report["serial_number"], report["smart_status"]["passed"]) == ("lab0", True)


def test_sensors(guest):
    with Driver(guest).loaded():
        chips = json.loads(guest.run("sensors", "-j").stdout)
    celsius = {"input": 49.85, "max": 69.85, "min": -273.15, "crit": 99.85, "alarm": 0}
    assert chips["nvme-pci-0100"]["Composite"] == {f"temp1_{k}": v for k, v in celsius.items()}


@pytest.mark.parametrize("prefix", [(), NOBODY], ids=["root", "user"])
def test_fio_verifies_through_io_uring_passthrough(guest, prefix):
    common = {"ioengine": "io_uring_cmd", "cmd_type": "nvme", "rw": "randwrite", "iodepth": 8}
    common |= {"bssplit": "512/30:4k/40:20k/20:132k/10", "size": MIB, "thread": 1, **fio.VERIFY}
    words = [f"--{key}={value}" for key, value in common.items()]
    for index, (name, options) in enumerate(URING_JOBS.items()):
        own = {"name": name, "offset": index * MIB, "randseed": random.getrandbits(31), **options}
        words += [f"--{key}={value}" for key, value in own.items()]

    with Driver(guest).loaded(poll_queues=1) as driver:
        node = generic(driver.disk())
        guest.run("chmod", "666", node)
        argv = (*prefix, "fio", "--output-format=json", f"--filename={node}", *words)
        with guest.vm.trace(IO_COMMAND) as commands:
            reports = fio.finish(guest.start(*argv))
    assert [job.name for job in reports] == list(URING_JOBS)
    assert all(job.read.size == job.write.size for job in reports)
    polled = sum(job.read.ios + job.write.ios for job in reports if "polled" in job.name)
    assert sum(command["sqid"] == MACHINE.cpus + 1 for command in commands) == polled
