# SPDX-License-Identifier: GPL-2.0
"""Zoned namespaces, with the tools that people use on them."""

import json
import random
import re

import pytest

from lab import fio
from lab.drivers import Driver
from lab.machine import KIB, MIB, Controller, Machine, Namespace

ZONE, CAPACITY, BLOCK = 4 * MIB, 3 * MIB, 4 * KIB
LIMITED = {
    "zoned": True,
    "zoned.zone_size": ZONE,
    "zoned.zone_capacity": CAPACITY,
    "zoned.max_open": 2,
    "zoned.max_active": 3,
}
#: More zones than one report holds.
MANY = 600
DRIVE = Controller(
    namespaces=[
        Namespace(1, 16 * ZONE, BLOCK, LIMITED),
        Namespace(2, MANY * ZONE, BLOCK, {"zoned": True, "zoned.zone_size": ZONE}),
        Namespace(3, 16 * ZONE, 512, {"zoned": True, "zoned.zone_size": ZONE, "ms": 8, "pi": 1}),
    ],
    options={"zoned.zasl": 4},
)


@pytest.fixture
def driver(boot):
    with Driver(boot(Machine([DRIVE]))).loaded() as driver:
        for disk in driver.disks().values():
            driver.guest.run("blkzone", "reset", disk.path)
        yield driver


def zones(driver, nsid=1):
    """Return each zone's start, capacity and written part in bytes, and its condition."""
    text = driver.guest.run("blkzone", "report", driver.disk(nsid=nsid).path).stdout
    rows = re.findall(r"start: (\w+), len \w+, cap (\w+), wptr (\w+) .*zcond: ?\d+\((\w+)\)", text)
    return [(*(512 * int(field, 16) for field in row[:3]), row[3]) for row in rows]


def manage(driver, action, zone):
    path = driver.disk().path
    return driver.guest.run("blkzone", action, "-o", zone * ZONE // 512, "-c", 1, path, check=False)


def test_limits_and_a_long_report(driver):
    expected = {
        "zoned": "host-managed",
        "nr_zones": "16",
        "chunk_sectors": str(ZONE // 512),
        "max_open_zones": "2",
        "max_active_zones": "3",
        "zone_append_max_bytes": str(64 * KIB),
    }
    queue = f"{driver.disk().sysfs}/queue"
    assert {name: driver.guest.read(f"{queue}/{name}") for name in expected} == expected
    assert zones(driver, 2) == [(n * ZONE, ZONE, 0, "em") for n in range(MANY)]


def test_each_action_moves_a_zone_as_the_drive_sees_it(driver):
    guest, path = driver.guest, driver.disk().path
    guest.write_direct(path, ZONE, bytes(2 * BLOCK))
    assert zones(driver)[1] == (ZONE, CAPACITY, 2 * BLOCK, "oi")
    for action, condition, state in (
        ("close", "cl", "CLOSED"),
        ("open", "oe", "EXP_OPENED"),
        ("finish", "fu", "FULL"),
        ("reset", "em", "EMPTY"),
    ):
        assert manage(driver, action, 1).status == 0
        assert [zone[3] for zone in zones(driver)[:3]] == ["em", condition, "em"]
        report = guest.run("nvme", "zns", "report-zones", path, "-d", 2, "-o", "json").stdout
        assert json.loads(report)["zone_list"][1]["state"] == state


def test_the_drives_limits_reach_the_application(driver):
    guest, path = driver.guest, driver.disk().path
    guest.allow_warnings(r"sc 0xb[cde]", "error, dev nvme")
    assert [manage(driver, "open", zone).status for zone in (0, 1)] == [0, 0]
    assert "Too many references" in manage(driver, "open", 2).stderr
    for zone in range(3):
        guest.write_direct(path, zone * ZONE, bytes(BLOCK))
        assert manage(driver, "close", zone).status == 0
    with pytest.raises(OSError, match="Value too large"):
        guest.write_direct(path, 3 * ZONE, bytes(BLOCK))


@pytest.mark.parametrize("nsid", [1, 3], ids=["plain", "protected"])
def test_fio_verifies_zones_through_a_reset(driver, nsid):
    job = {"rw": "randwrite", "bs": 64 * KIB, "size": 4 * ZONE, "io_size": 4 * MIB}
    options = {"zonemode": "zbd", "max_open_zones": 2, "ioengine": "libaio", "iodepth": 4}
    for offset in (0, 8 * ZONE):
        path = driver.disk(nsid=nsid).path
        [report] = fio.run(
            driver.guest, {"zbd": job}, filename=path, offset=offset, **options, **fio.VERIFY
        )
        assert report.read.size == report.write.size
        before = zones(driver, nsid)
        driver.guest.allow_warnings("resetting controller")
        driver.guest.write(f"{driver.controller()}/reset_controller", "1")
        assert [zone[:3] for zone in zones(driver, nsid)] == [zone[:3] for zone in before]
        driver.guest.run("blkzone", "reset", path)


def test_nvme_cli_appends(driver):
    guest, path = driver.guest, driver.disk().path
    data = random.randbytes(BLOCK)
    guest.write("/tmp/block", data)
    for block in range(2):
        output = guest.run(
            "nvme", "zns", "zone-append", path, "-s", ZONE // BLOCK, "-z", BLOCK, "-d", "/tmp/block"
        )
        assert f"LBA {ZONE // BLOCK + block:x}" in output.stdout
    assert guest.read_direct(path, ZONE, 2 * BLOCK) == 2 * data


def test_zonefs_keeps_a_file(driver):
    guest, path = driver.guest, driver.disk().path
    data = random.randbytes(256 * KIB)
    guest.run("mkzonefs", "-f", path)
    guest.run("mount", "-t", "zonefs", path, "/mnt")
    guest.write_direct("/mnt/seq/0", 0, data)
    guest.run("umount", "/mnt")
    assert guest.read_image(ZONE, len(data)) == data


def test_btrfs_finds_what_it_has_appended(driver):
    guest, path = driver.guest, driver.disk(nsid=2).path
    # With a slow checksum, zoned btrfs can swap parts of a file: see features.rst.
    guest.run("mkfs.btrfs", "-qf", "-m", "single", "--csum=xxhash", path)
    files = {"rw": "randwrite", "bs": 32 * KIB, "size": 2 * MIB, "directory": "/mnt", "direct": 0}
    with guest.vm.trace("pci_nvme_io_cmd") as commands:
        # No fsync: when two meet, zoned btrfs can fail one with an EAGAIN of its own.
        for phase in ({"do_verify": 0}, {"verify_only": 1}):
            guest.run("mount", path, "/mnt")
            fio.run(guest, {"a": files, "b": files}, **phase, **fio.VERIFY)
            guest.run("umount", "/mnt")
    assert 0x7D in {command["opc"] for command in commands}


@pytest.mark.rnvme_only("C goes on without the order of writes")
@pytest.mark.kernel_option("FAULT_INJECTION", True)
def test_a_report_is_retried_and_zones_that_cannot_be_read_cost_the_disk(driver):
    guest = driver.guest
    guest.allow_warnings("failed to revalidate zones", "namespace 1 is gone or has changed")

    def size_after_scan(**fault):
        for name, value in fault.items():
            guest.write(f"/sys/kernel/debug/{driver.disk().name}/fault_inject/{name}", str(value))
        # Unlike rescan_controller, a Format waits for its scan, even if it is refused.
        guest.run("nvme", "admin-passthru", "/dev/nvme0", "--opcode=0x80", "-n", 99, check=False)
        return 512 * int(guest.read(f"{driver.disk().sysfs}/size"))

    passing = {"verbose": 0, "opcode": 0x7A, "status": 0x82, "dont_retry": "N", "times": 2}
    assert size_after_scan(**passing, probability=100) == 16 * ZONE
    assert size_after_scan(dont_retry="Y", times=1) == 0
    assert size_after_scan() == 16 * ZONE
    assert len(zones(driver)) == 16
