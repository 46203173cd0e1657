# SPDX-License-Identifier: GPL-2.0
"""Disks follow their namespaces, and no write that was meant for one lands on another."""

import random
import uuid

import pytest

from lab import workloads
from lab.drivers import Driver, NotFoundError
from lab.machine import KIB, MIB, Controller, Machine

SIZE = 32 * MIB
IDENTITIES = {
    "uuid": [str(uuid.UUID(int=n)) for n in (1, 2)],
    "eui64": [1, 2],
    "nguid": [f"{n:032x}" for n in (1, 2)],
}
# QEMU's identifiers are otherwise ignored.
QUIRKS = "1b36:0010:^bogus_nid"
ABORT, EVENT_REQUEST_ID = 0x08, 30
WARNINGS = ("namespace 1 is gone or has changed", r"nvme0n1\b", "callbacks suppressed")

pytestmark = pytest.mark.rnvme_only("C resends before it scans")


class NamespaceHotplug:
    """Plugs namespaces into a controller and out of it."""

    def __init__(self, guest):
        self.guest = guest

    def plug(self, name, nsid, size=SIZE, **properties):
        """Return the file behind the new namespace, which is blank at first."""
        image = self.guest.folder / f"{name}.img"
        with image.open("ab") as file:
            file.truncate(size)
        node = f"media{random.getrandbits(32)}"
        backend = {"driver": "file", "filename": str(image), "locking": "off"}
        # QEMU stops the guest while it flushes, which on a busy host can look like an RCU stall.
        backend["cache"] = {"no-flush": True}
        self.guest.vm.qmp("blockdev-add", **{"node-name": node}, **backend)
        device = {"driver": "nvme-ns", "id": name, "bus": "lab0", "drive": node, "nsid": nsid}
        self.guest.vm.qmp("device_add", **device, **properties)
        return image

    def unplug(self, name):
        self.guest.vm.qmp("device_del", id=name)
        self.guest.vm.wait_event("DEVICE_DELETED")


@pytest.fixture(scope="module", params=["fast", pytest.param("debug", marks=pytest.mark.full)])
def kernel(request):
    return request.param


@pytest.fixture
def guest(boot, kernel):
    guest = boot(Machine([Controller(namespaces=[])], kernel=kernel))
    yield guest
    # The next test gets an empty controller again.
    for child in guest.vm.qmp("qom-list", path="/machine/peripheral") if guest.vm.running else ():
        if child["type"] == "child<nvme-ns>":
            NamespaceHotplug(guest).unplug(child["name"])


def abort_event_request(driver):
    """Abort the event request, so that no change is announced until the next reset."""
    node = f"/dev/{driver.controller().rpartition('/')[2]}"
    command = (f"--opcode={ABORT}", f"--cdw10={EVENT_REQUEST_ID << 16}")
    driver.guest.run("nvme", "admin-passthru", node, *command)


def sizes(driver):
    try:
        disks = driver.disks().items()
        return {nsid: int(driver.guest.read(f"{disk.sysfs}/size")) * 512 for nsid, disk in disks}
    except (NotFoundError, OSError):
        return None


@pytest.mark.parametrize("trigger", ["rescan_controller", "reset_controller"])
def test_namespaces_appear_change_size_and_vanish(guest, trigger):
    hotplug = NamespaceHotplug(guest)
    guest.allow_warnings("namespace 7 is gone or has changed")
    hotplug.plug("steady", 2, eui64=2)

    def scan_finds(expected):
        assert sizes(driver) != expected
        guest.write(f"{driver.controller()}/{trigger}", "1")
        guest.vm.wait_until(lambda: sizes(driver) == expected, f"disks of {expected}")
        abort_event_request(driver)

    def generation(nsid):
        return guest.read(f"{driver.disk(nsid=nsid).sysfs}/diskseq")

    with Driver(guest).loaded(quirks=QUIRKS) as driver:
        abort_event_request(driver)
        steady = generation(2)
        hotplug.plug("changing", 7, eui64=7)
        scan_finds({2: SIZE, 7: SIZE})
        driver.wait_for_disk(nsid=7)
        first = generation(7)

        for size in (2 * SIZE, SIZE // 2):
            hotplug.unplug("changing")
            image = hotplug.plug("changing", 7, size, eui64=7)
            scan_finds({2: SIZE, 7: size})
            assert generation(7) == first, "the same media lost its disk"
            data = random.randbytes(4 * KIB)
            guest.write_direct(driver.disk(nsid=7).path, size - len(data), data)
            assert image.read_bytes()[-len(data) :] == data

        hotplug.unplug("changing")
        scan_finds({2: SIZE})
        assert generation(2) == steady
        workloads.exercise(guest, driver.disk(nsid=2))


def across_a_reset(driver, swap):
    swap()
    driver.guest.write(f"{driver.controller()}/reset_controller", "1")


def across_a_suspend(driver, swap):
    guest = driver.guest
    guest.write("/sys/power/sync_on_suspend", "0")
    awake = guest.start_write("/sys/power/state", "mem")
    guest.vm.wait_event("SUSPEND")
    swap()
    guest.vm.qmp("system_wakeup")
    awake()


def mount_and_dirty(guest, disk):
    # No timer may write anything back between the swap and the driver's scan.
    guest.write("/proc/sys/vm/dirty_writeback_centisecs", "0")
    guest.run("mkfs.ext4", "-qF", "-E", "lazy_itable_init=0,nodiscard", disk.path)
    guest.run("mount", "--mkdir", "-o", "commit=3600", disk.path, "/tmp/mnt")
    guest.run("dd", "if=/dev/urandom", "of=/tmp/mnt/dirty", "bs=1M", "count=3")
    dirty = next(line for line in guest.read("/proc/meminfo").splitlines() if "Dirty:" in line)
    assert int(dirty.split()[1]) >= 2 * KIB


@pytest.mark.parametrize(
    ("way", "identifier"),
    [
        (across_a_reset, "uuid"),
        (across_a_suspend, "eui64"),
        pytest.param(across_a_reset, "nguid", marks=pytest.mark.full),
    ],
)
def test_cached_writes_stay_off_other_media(guest, way, identifier):
    hotplug = NamespaceHotplug(guest)
    old_id, new_id = ({identifier: value} for value in IDENTITIES[identifier])
    hotplug.plug(f"old-{identifier}", 1, **old_id)
    guest.allow_warnings(*WARNINGS)
    images = []

    def swap():
        hotplug.unplug(f"old-{identifier}")
        images.append(hotplug.plug(f"new-{identifier}", 1, **new_id))

    with Driver(guest).loaded(quirks=QUIRKS) as driver:
        abort_event_request(driver)
        old = driver.disk()
        mount_and_dirty(guest, old)
        way(driver, swap)
        assert guest.run("sync", "/tmp/mnt/dirty", check=False).status
        new = replacement(driver, old)
        guest.run("umount", "/tmp/mnt")
        assert_blank_and_usable(guest, new, *images)


@pytest.mark.kernel_option("FAULT_INJECTION", True)
def test_waiting_writes_stay_off_other_media(guest):
    """A write that the reset cancels is sent again before any scan could run."""
    hotplug = NamespaceHotplug(guest)
    hotplug.plug("old", 1, eui64=1)
    guest.allow_warnings(*WARNINGS)
    with Driver(guest).loaded(quirks=QUIRKS) as driver:
        abort_event_request(driver)
        old = driver.disk()
        # blk-mq ignores the write's completion, so it is still in flight at the reset.
        for name, value in {"verbose": 0, "probability": 100, "times": 1}.items():
            guest.write(f"/sys/kernel/debug/fail_io_timeout/{name}", str(value))
        guest.write(f"{old.sysfs}/io-timeout-fail", "1")
        guest.write(f"{old.sysfs}/queue/io_timeout", "600000")
        write = ("dd", "if=/dev/urandom", f"of={old.path}", "bs=4k", "count=1", "oflag=direct")
        in_flight = guest.start(*write)
        left = "/sys/kernel/debug/fail_io_timeout/times"
        guest.vm.wait_until(lambda: guest.read(left) == "0", "the write to be in flight")

        hotplug.unplug("old")
        image = hotplug.plug("new", 1, eui64=2)
        guest.write(f"{driver.controller()}/reset_controller", "1")
        assert in_flight.wait(check=False).status
        assert_blank_and_usable(guest, driver.wait_for_disk(), image)


def replacement(driver, old):
    """Return the new disk, which has another name because the old one is still mounted."""
    guest = driver.guest
    guest.vm.wait_until(lambda: not guest.glob(old.sysfs), "the old disk to go")
    return driver.wait_for_disk()


def assert_blank_and_usable(guest, disk, image):
    guest.run("sync")
    assert not image.read_bytes().strip(b"\0"), "a write reached the other media"
    data = random.randbytes(4 * KIB)
    guest.write_direct(disk.path, 0, data)
    assert image.read_bytes()[: len(data)] == data
