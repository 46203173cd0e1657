# SPDX-License-Identifier: GPL-2.0
"""An installed rnvme: which driver gets the drives, with which settings, and rnvmectl."""

import random

import pytest

from lab import installation, udev
from lab.machine import KIB, MIB, Controller, Machine, Namespace

pytestmark = pytest.mark.rnvme_only("it takes both drivers")

FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"
MACHINE = Machine(
    [Controller(serial, [Namespace(size=16 * MIB)]) for serial in ("first", "second")],
    cmdline=["nvme_core.io_timeout=77", "nvme_core.max_retries=9", "rnvme.max_retries=2"],
)
SETTINGS = "/etc/modprobe.d/mine.conf"
MODULE = "/lib/modules/*/updates/rnvme.ko"


@pytest.fixture
def guest(boot):
    guest = boot(MACHINE)
    installation.install(guest)
    yield guest
    if guest.vm.running:
        unload(guest)
        guest.run("sh", "-c", "rm -f /etc/modprobe.d/rnvme* $0", SETTINGS)


def unload(guest):
    guest.run("rmmod", "rnvme", "nvme", "nvme_core", check=False)
    for address in (FIRST, SECOND):
        guest.write(f"/sys/bus/pci/devices/{address}/driver_override", "\n")


def drivers(guest):
    links = (f"/sys/bus/pci/devices/{address}/driver" for address in (FIRST, SECOND))
    return [guest.realpath(link).rpartition("/")[2] for link in links]


def coldplug(guest):
    """Let udev load what it would load at boot, and return the modules that it has."""
    unload(guest)
    guest.run("udevadm", "control", "--reload")
    guest.run("udevadm", "trigger", "--action=add", "--attr-match=class=0x010802")
    udev.settle(guest)
    return [path.split("/")[3] for path in guest.glob("/sys/module/*nvme*/initstate")]


def test_only_replacing_gives_it_the_drives_and_c_steps_in_when_it_cannot(guest):
    with udev.running(guest):
        assert coldplug(guest) == ["nvme", "nvme_core"]
        assert "module_blacklist=rnvme" in guest.run("rnvmectl", "replace").stdout
        assert drivers(guest) == ["nvme", "nvme"]
        assert coldplug(guest) == ["rnvme"]
        assert drivers(guest) == ["rnvme", "rnvme"]
        assert (
            "rnvmectl restore" in guest.run("rnvmectl", "move", FIRST, "nvme", check=False).stderr
        )

        guest.expect_log("invalid for parameter")
        for setting in ("io_queue_depth=1", "beside=1"):
            guest.write(SETTINGS, f"options rnvme {setting}\n")
            coldplug(guest)
            assert drivers(guest) == ["nvme", "nvme"], setting

        guest.write(SETTINGS, "")
        guest.run("rnvmectl", "restore")
        assert coldplug(guest) == ["nvme", "nvme_core"]


def test_it_takes_over_where_modprobe_heeds_blacklists_as_in_an_initramfs(guest):
    guest.run("rnvmectl", "replace")
    guest.run("env", "MODPROBE_OPTIONS=-qb", "modprobe", "nvme")
    assert drivers(guest) == ["rnvme", "rnvme"]


def test_the_settings_of_c_count_unless_rnvme_has_its_own(guest):
    guest.expect_log("unknown parameter '(multipath|nonsense)'")
    guest.write(
        SETTINGS,
        "options rnvme io_queue_depth=64 nonsense=;touch${IFS}/tmp/ran\n"
        "options nvme io_queue_depth=32 poll_queues=1 write_queues=1\n"
        "options nvme-core default_ps_max_latency_us=0 multipath=N\n",
    )
    guest.run("modprobe", "rnvme", "write_queues=2")
    expected = {
        "io_timeout": "77",
        "max_retries": "2",
        "io_queue_depth": "64",
        "poll_queues": "1",
        "write_queues": "2",
        "default_ps_max_latency_us": "0",
    }
    assert {it: guest.read(f"/sys/module/rnvme/parameters/{it}") for it in expected} == expected
    assert not guest.glob("/tmp/ran")


def test_a_drive_is_moved_there_and_back_with_its_data(guest):
    guest.run("modprobe", "nvme")
    [disk] = guest.glob(f"/sys/bus/pci/devices/{SECOND}/nvme/*/nvme*n1")
    disk, data = disk.rpartition("/")[2], random.randbytes(8 * KIB)
    guest.write_direct(f"/dev/{disk}", 0, data)

    assert "as nvme1000" in guest.run("rnvmectl", "move", disk, "rnvme").stdout
    assert guest.read_direct("/dev/nvme1000n1", 0, len(data)) == data
    _, first, second = (line.split() for line in guest.run("rnvmectl", "list").stdout.splitlines())
    assert first[:2] == [FIRST, "nvme"]
    assert second == [SECOND, "rnvme", "nvme1000", "nvme1000n1", "QEMU", "NVMe", "Ctrl"]

    guest.run("rnvmectl", "move", "/dev/nvme1000", "nvme")
    assert drivers(guest) == ["nvme", "nvme"]
    assert guest.read(f"/sys/bus/pci/devices/{SECOND}/driver_override") == "(null)"


def test_a_drive_in_use_and_other_devices_are_refused(guest):
    guest.run("modprobe", "nvme")
    guest.run("sh", "-c", "mkswap /dev/nvme0n1 && swapon /dev/nvme0n1")
    for name, reason in (
        ("nvme0", "in use for swap"),
        ("00:1F.0", "is not an NVMe drive"),
        ("nvme7", "names no drive"),
    ):
        result = guest.run("rnvmectl", "move", name, "rnvme", check=False)
        assert (result.status, reason in result.stderr) == (2, True), result
    guest.run("swapoff", "/dev/nvme0n1")
    assert drivers(guest) == ["nvme", "nvme"]


def test_it_explains_what_is_missing(guest):
    assert "ok  CONFIG_RUST is on." in guest.run("rnvmectl", "explain").stdout
    [path] = guest.glob(MODULE)
    guest.run("mv", path, "/tmp/aside")
    explained, refused = (guest.run("rnvmectl", it, check=False) for it in ("explain", "replace"))
    guest.run("mv", "/tmp/aside", path)
    assert (explained.status, refused.status) == (1, 2)
    assert "NO  rnvme is not installed" in explained.stdout
    assert "is not a kernel build tree" in explained.stdout
    assert not guest.glob("/etc/modprobe.d/rnvme*")


def test_replacing_is_refused_if_nothing_would_load_rnvme(guest):
    guest.write(SETTINGS, "blacklist nvme\n")
    result = guest.run("rnvmectl", "replace", check=False)
    assert (result.status, "blacklisted" in result.stderr) == (2, True), result
    assert not guest.glob("/etc/modprobe.d/rnvme*")


def test_replacing_is_refused_if_a_drive_has_two_paths(boot):
    paths = [Controller(serial, [], {"subsys": "both", "serial": "one"}) for serial in "ab"]
    guest = boot(Machine(paths, subsystems={"both": {}}))
    installation.install(guest)
    guest.run("modprobe", "nvme")
    guest.vm.wait_until(lambda: len(guest.glob("/sys/class/nvme-subsystem/*/nvme?")) == 2, "both")
    result = guest.run("rnvmectl", "replace", check=False)
    guest.run("rmmod", "nvme", "nvme_core")
    assert (result.status, "reaches the same drive" in result.stderr) == (2, True), result
