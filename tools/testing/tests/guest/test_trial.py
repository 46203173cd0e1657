# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl trial`, with which someone tries rnvme on a spare drive."""

import errno
import signal

import pytest

from lab import installation
from lab.klog import IO_ERRORS
from lab.machine import MIB, Controller, Machine, Namespace

pytestmark = pytest.mark.rnvme_only("it needs both drivers")

SERIAL, SPARE, DAMAGED = "S3CR3T", "0000:01:00.0", "0000:02:00.0"
BAD_SECTOR = {"event": "read_aio", "iotype": "read", "errno": errno.EIO, "sector": 3000}
MACHINE = Machine(
    [
        Controller(SERIAL, [Namespace(size=4 * MIB)]),
        Controller("damaged", [Namespace(size=2 * MIB, faults=[BAD_SECTOR])]),
    ]
)
REPORT = "/tmp/report.txt"
TRIAL = ("rnvmectl", "trial", "--report", REPORT)
PRESET = "/usr/lib/rnvme/tools/benchmark/presets/trial.toml"
NODE = f"/dev/$(ls /sys/bus/pci/devices/{SPARE}/nvme/* | grep nvme.n)"
SETTINGS = "/etc/modprobe.d/mine.conf"


@pytest.fixture
def guest(boot):
    guest = boot(MACHINE)
    installation.install(guest)
    guest.write(PRESET, "samples = 2\nseconds = 0.5\nwarm_up = 0\n[[cells]]\n")
    guest.run("modprobe", "nvme")
    yield guest
    if guest.vm.running:
        # Whatever has happened, the machine is as it was.
        assert installation.driver_of(guest, SPARE) == "nvme"
        assert guest.read(f"/sys/bus/pci/devices/{SPARE}/driver_override") == "(null)"
        assert not guest.glob("/sys/module/rnvme")
        guest.run("rm", "-f", REPORT, SETTINGS)
        guest.run("rmmod", "nvme", "nvme_core")


def failures(result):
    return [line for line in result.stdout.splitlines() if line.startswith("FAILED")]


def test_it_only_reads_and_reports_without_the_serial_number(guest):
    with guest.vm.trace("pci_nvme_io_cmd") as commands:
        result = guest.run(*TRIAL, SPARE)
    assert {command["opc"] for command in commands} == {0x02}
    assert result.stdout.endswith(f"rnvme has passed on this drive. The report is in {REPORT}.\n")
    report = guest.read(REPORT)
    for words in (
        "rnvme reads the same data",
        "C driver sees the same device",
        "lowest to highest",
    ):
        assert words in report
    assert "model: QEMU NVMe Ctrl" in report
    assert SERIAL not in report


@pytest.mark.full
def test_it_writes_when_told_to_and_the_c_driver_reads_that(guest):
    before = guest.read_image(0, MIB, SERIAL)
    result = guest.run(*TRIAL, SPARE, "--destroy-all-data-on-this-drive")
    assert "skipped" not in result.stdout
    assert guest.read_image(0, MIB, SERIAL) != before


def test_data_that_rnvme_reads_differently_fails_it_before_any_write(guest):
    # The command that loads rnvme changes a block, between the two surveys.
    change = f"dd if=/dev/urandom of={NODE}"
    load = "modprobe -C /dev/null rnvme beside=1"
    guest.write(SETTINGS, f"install rnvme {change} count=1 conv=fsync; {load}\n")
    result = guest.run(*TRIAL, SPARE, "--destroy-all-data-on-this-drive", check=False)
    assert result.status == 1
    assert failures(result)[0].endswith("these differ: namespace 1 from byte 0")
    assert "skipped" in result.stdout
    assert guest.read(REPORT).endswith("rnvme has FAILED on this drive.")


def test_a_drive_that_rnvme_does_not_take_goes_back_with_a_report(guest):
    refuse = "mount --bind /dev/full /sys/bus/pci/drivers/rnvme/bind"
    guest.write(SETTINGS, f"install rnvme modprobe -C /dev/null rnvme beside=1; {refuse}\n")
    result = guest.run(*TRIAL, SPARE, check=False)
    assert result.status == 1
    assert "rnvme takes the drive" in failures(result)[0]
    assert "ok      the C driver reads the same data" in guest.read(REPORT)


def test_a_closed_output_does_not_keep_the_drive_on_rnvme(guest):
    shown = guest.run("sh", "-c", '"$@" | head -n 2', "sh", *TRIAL, SPARE).stdout
    assert shown.count("ok ") == 2


def test_an_interrupted_trial_gives_the_drive_back(guest):
    trial = guest.start(*TRIAL, SPARE)
    guest.vm.wait_until(lambda: guest.glob("/dev/nvme1000n1"), "the move")
    trial.signal(signal.SIGTERM)
    assert trial.wait(check=False).status == 130


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"rnvmectl trial {DAMAGED}", "the C driver cannot read"),
        (f"exec 3</dev/$(ls /sys/bus/pci/devices/{SPARE}/nvme); rnvmectl trial {SPARE}", "open"),
        (f"rnvmectl trial {SPARE} --report /dev/null", "no plain file"),
        (
            f"pvcreate {NODE}; rnvmectl trial {SPARE}; s=$?; wipefs -a {NODE}; exit $s",
            "LVM2_member",
        ),
    ],
    ids=["unreadable", "in-use", "report", "lvm"],
)
def test_what_is_refused_is_not_moved(guest, script, words):
    guest.allow_warnings(*IO_ERRORS)
    result = guest.run("sh", "-c", script, check=False)
    assert result.status == 2
    assert words in result.stderr
    assert not [line for line in guest.log() if "rnvme" in line]
