# SPDX-License-Identifier: GPL-2.0
"""scripts/check-drive.sh, with which users test rnvme on a real drive."""

import errno

import pytest

from lab.drivers import Driver
from lab.klog import IO_ERRORS
from lab.machine import MIB, Controller, Machine, Namespace

pytestmark = pytest.mark.rnvme_only("the check refuses a drive that the C driver has")

SERIAL, DAMAGED = "S3CR3T", "damaged"
BAD_SECTOR = {"event": "read_aio", "iotype": "read", "errno": errno.EIO, "sector": 3000}
MACHINE = Machine(
    [
        Controller(SERIAL, [Namespace(size=2 * MIB)]),
        Controller(DAMAGED, [Namespace(size=2 * MIB, faults=[BAD_SECTOR])]),
        Controller("pair", [Namespace(1, size=MIB), Namespace(2, size=MIB)]),
    ]
)
DESTROY = "--destroy-all-data-on-this-drive"
REPORT = "/tmp/report.txt"


@pytest.fixture
def driver(boot):
    with Driver(boot(MACHINE)).loaded() as driver:
        yield driver


def check(guest, *arguments):
    return guest.run("/opt/scripts/check-drive.sh", "--report", REPORT, *arguments, check=False)


def verdicts(result):
    return [line.split()[0] for line in result.stdout.splitlines()[:-1]]


def test_it_only_reads_and_hides_the_serial_number(driver):
    guest, disk = driver.guest, driver.disk(SERIAL)
    guest.write("/dev/kmsg", f"<6>{disk.name}: has the number {SERIAL}\n")
    with guest.vm.trace("pci_nvme_io_cmd", "pci_nvme_admin_cmd") as commands:
        result = check(guest, disk.path)
    assert (result.status, verdicts(result)) == (0, ["ok"] * 3 + ["skipped"] * 4 + ["ok"])
    sent = {(command.name.split("_")[2], command["opc"]) for command in commands}
    assert sent == {("io", 0x02), ("admin", 0x02), ("admin", 0x06)}
    report = guest.read(REPORT)
    assert "model: QEMU NVMe Ctrl" in report
    assert "has the number [hidden]" in report
    assert SERIAL not in report


def test_it_writes_when_told_to_and_only_to_that_drive(driver):
    guest = driver.guest
    before = [guest.read_image(0, MIB, serial) for serial in (SERIAL, DAMAGED)]
    assert check(guest, driver.disk(SERIAL).name, "--destroy").status == 2
    result = check(guest, driver.pci_address(SERIAL)[5:].upper(), DESTROY)
    assert (result.status, verdicts(result)) == (0, ["ok"] * 8)
    assert guest.read_image(0, MIB, SERIAL) != before[0]
    assert guest.read_image(0, MIB, DAMAGED) == before[1]


def test_a_bad_sector_fails_it(driver):
    driver.guest.allow_warnings(*IO_ERRORS)
    result = check(driver.guest, driver.controller(DAMAGED).rpartition("/")[2])
    assert (result.status, verdicts(result)[0], verdicts(result)[-1]) == (1, "FAILED", "FAILED")
    assert "critical medium error" in driver.guest.read(REPORT)


@pytest.mark.parametrize(
    ("use", "undo", "words"),
    [
        ('mkfs.ext4 -qF "$0" && mount "$0" /mnt', "umount /mnt", "is mounted"),
        ('mkswap -q "$0" && swapon "$0"', 'swapoff "$0"', "in use for swap"),
        ('losetup -f "$0"', "losetup -D", "loop0/loop is set up on"),
        ('exec 3<"$0"', "exec 3<&-", "open"),
    ],
    ids=["mounted", "swap", "loop", "open"],
)
def test_a_drive_in_use_is_refused(driver, use, undo, words):
    script = f'{use} && /opt/scripts/check-drive.sh "$0" {DESTROY} 3<&-; echo $?; {undo}'
    result = driver.guest.run("sh", "-c", script, driver.disk(SERIAL).path)
    assert result.stdout == "2\n"
    assert words in result.stderr


def test_it_destroys_no_more_than_was_named(driver):
    guest, disk = driver.guest, driver.disk("pair", 2)
    for arguments, words in (
        ([disk.path, DESTROY], "only a part"),
        ([f"{disk.path} ", DESTROY], "only a part"),
        ([disk.sysfs, DESTROY], "only a part"),
        ([disk.path, "--report", disk.path], "plain file"),
    ):
        result = check(guest, *arguments)
        assert result.status == 2
        assert words in result.stderr
    assert guest.read_image(0, MIB, "pair", 1) == guest.read_image(0, MIB, "pair", 2) == bytes(MIB)


@pytest.mark.parametrize("name", ["nvme9", "/dev/null", "vda", "00:00.0", "*", ""])
def test_what_is_no_drive_of_rnvme_is_refused(driver, name):
    result = check(driver.guest, name)
    assert result.status == 2
    assert "names no drive" in result.stderr or "rnvme does not drive" in result.stderr
