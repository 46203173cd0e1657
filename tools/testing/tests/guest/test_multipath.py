# SPDX-License-Identifier: GPL-2.0
"""What works through a disk that two of QEMU's controllers share, and how it comes and goes."""

import errno
import os
from contextlib import contextmanager
from pathlib import PurePosixPath

import pytest

from common.nvme_ioctl import Request
from lab import fio, passthrough
from lab.drivers import Driver
from lab.klog import IO_ERRORS
from lab.machine import KIB, MIB, Controller, Machine, Namespace
from lab.multipath import PATH_WARNINGS

PAGE, ZONE = 4 * KIB, 4 * MIB
PLAIN, PROTECTED, ZONED, FORMATTED = 1, 2, 3, 4
ZONE_APPEND = 0x7D
TWIN = {"serial": "twin", "subsys": "twins"}
NAMESPACES = [
    Namespace(PLAIN, 64 * MIB),
    Namespace(PROTECTED, 16 * MIB, options={"ms": 8, "pi": 1}),
    Namespace(ZONED, 64 * ZONE, PAGE, {"zoned": True, "zoned.zone_size": ZONE}),
    Namespace(FORMATTED, 16 * MIB),
]
CONTROLLERS = [
    Controller("first", NAMESPACES, TWIN),
    # The shared disk has to keep to the smaller transfers of this one.
    Controller("second", [], {**TWIN, "mdts": 4}),
    Controller("single", [Namespace(size=16 * MIB)]),
]
FIRST, SECOND, SINGLE = (f"0000:0{bus}:00.0" for bus in (1, 2, 3))
NO_PATH = (*IO_ERRORS, "no (path is left|available path|usable path)")


class Twins:
    """The two controllers are nvme0 and nvme1, and the other one is nvme2."""

    def __init__(self, guest):
        self.guest, self.driver = guest, Driver(guest)

    @contextmanager
    def loaded(self, **parameters):
        self.guest.write("/sys/bus/pci/drivers_autoprobe", "0")
        self.driver.load(**parameters)
        self.guest.write("/sys/bus/pci/drivers_autoprobe", "1")
        for address in (FIRST, SECOND, SINGLE):
            self.driver.bind(address)
        yield
        passthrough.unload(self.driver)

    def disk(self, nsid=PLAIN):
        return self.driver.disk("twin", nsid)

    def stats(self, nsid=PLAIN):
        """Return the reads, the writes and the sectors written of the disk and of each path."""
        sysfs = self.disk(nsid).sysfs
        folders = (sysfs, *self.guest.glob(f"{sysfs}/multipath/*"))
        fields = (self.guest.read(f"{folder}/stat").split() for folder in folders)
        return [(int(row[0]), int(row[4]), int(row[6])) for row in fields]

    def keep_resetting(self):
        """Start to reset the controllers in turn, and return a function that stops that."""
        self.guest.allow_warnings(*PATH_WARNINGS, "recoverable transport", "Aborting plugged")
        passthrough.expect_resets(self.driver)
        self.guest.write("/tmp/resetting", "")
        reset = "for c in 0 1; do echo 1 >/sys/class/nvme/nvme$c/reset_controller; done"
        job = self.guest.start("sh", "-ec", f"while [ -e /tmp/resetting ]; do {reset}; done")
        return lambda: (self.guest.run("rm", "/tmp/resetting"), job.wait())

    def start_write(self, path):
        """Start a process that opens a disk at once, and writes a page once it reads a line."""
        write = f"exec 3>{path}; : >/tmp/opened; read _; dd if=/dev/zero count=1 conv=fsync >&3"
        self.guest.run("rm", "-f", "/tmp/opened")
        job = self.guest.start("sh", "-c", write)
        self.guest.vm.wait_until(lambda: self.guest.glob("/tmp/opened"), "the open")
        return job


@pytest.fixture(params=["fast", pytest.param("debug", marks=pytest.mark.full)])
def twins(boot, request):
    return Twins(boot(Machine(CONTROLLERS, request.param, subsystems={"twins": {}}), seconds=120))


def names(guest, pattern):
    return [PurePosixPath(path).name for path in guest.glob(pattern)]


@pytest.mark.parametrize(
    ("parameters", "disks", "paths"),
    [
        ({}, ["nvme0n1", "nvme2n1"], ["nvme0c0n1", "nvme0c1n1"]),
        ({"multipath": "N"}, ["nvme0n1", "nvme1n1", "nvme2n1"], []),
        (
            {"multipath_always_on": "Y"},
            ["nvme0n1", "nvme2n1"],
            ["nvme0c0n1", "nvme0c1n1", "nvme2c2n1"],
        ),
    ],
    ids=["default", "off", "always_on"],
)
def test_the_parameters_choose_the_layout(twins, parameters, disks, paths):
    guest = twins.guest
    guest.allow_warnings("[Ss]hared namespace|one disk for each path")
    with twins.loaded(**parameters):
        assert names(guest, "/dev/nvme*n1") == disks
        assert names(guest, "/dev/ng*n1") == [name.replace("nvme", "ng") for name in disks]
        assert names(guest, "/sys/block/*n1/multipath/*") == paths


@pytest.mark.rnvme_only("the C driver's probe does not wait for the partitions")
def test_the_partitions_exist_once_a_path_is_bound(twins):
    guest = twins.guest
    with twins.loaded():
        path = twins.disk().path
        guest.run("sfdisk", "--wipe=always", path, stdin="size=4MiB\n")
        twins.driver.unbind(FIRST)
        twins.driver.unbind(SECOND)
        bind = f"echo {FIRST} >{twins.driver.sysfs}/bind; set /dev/nvme0n*p1; test -b $1"
        guest.run("taskset", "-c", 0, "chrt", "-f", 1, "sh", "-ec", bind)
        guest.run("wipefs", "-a", path)


def test_a_file_system_outlives_each_path_and_is_written_back_through_the_last(twins):
    guest, data = twins.guest, os.urandom(MIB)
    guest.allow_warnings("shut down requested", "Aborting journal", "JBD2", *IO_ERRORS)
    with twins.loaded(iopolicy="round-robin"):
        path = twins.disk().path
        guest.run("mkfs.ext4", "-qF", path)
        guest.run("mount", "-m", path, "/tmp/mnt")
        # With a disk for each path, this would succeed on the other one.
        for disk in guest.glob(path.replace("nvme0", "nvme[01]")):
            assert guest.run("mkfs.ext4", "-qF", disk, check=False).status
        twins.driver.unbind(FIRST)
        guest.write("/tmp/mnt/file", data)
        twins.driver.unbind(SECOND)
        assert not guest.glob(path)
        guest.run("umount", "/tmp/mnt")

        twins.driver.bind(FIRST)
        guest.run("mount", twins.disk().path, "/tmp/mnt")
        assert guest.read_bytes("/tmp/mnt/file") == data
        guest.run("umount", "/tmp/mnt")


def test_io_is_split_for_both_paths_and_counted_on_the_shared_disk(twins):
    guest = twins.guest
    with twins.loaded(iopolicy="round-robin"):
        disk, data = twins.disk(), os.urandom(MIB)
        assert guest.read(f"{disk.sysfs}/queue/max_hw_sectors_kb") == "64"
        for path in guest.glob(f"{disk.sysfs}/multipath/*"):
            guest.write(f"{path}/queue/nomerges", "2")
        guest.write_direct(disk.path, MIB, data)
        assert guest.read_image(MIB, MIB, "first") == data
        assert [row[1:] for row in twins.stats()] == [(16, 2048), (8, 1024), (8, 1024)]
        assert guest.read(f"{disk.sysfs}/inflight").split() == ["0", "0"]
        guest.run("blkdiscard", "--zeroout", "-f", "-o", MIB, "-l", MIB, disk.path)
        assert guest.read_direct(disk.path, MIB, MIB) == bytes(MIB)


@pytest.mark.parametrize("polled", [0, 1], ids=["interrupts", "polled"])
def test_io_uring_takes_both_paths_on_both_nodes(twins, polled):
    guest = twins.guest
    with twins.loaded(iopolicy="round-robin", poll_queues=1):
        disk = twins.disk()
        for folder in (disk.sysfs, *guest.glob(f"{disk.sysfs}/multipath/*")):
            guest.write(f"{folder}/queue/iostats_passthrough", "1")
        node = disk.path.replace("nvme", "ng")
        generic = {"filename": node, "ioengine": "io_uring_cmd", "direct": 0}
        jobs = {"block": {"filename": disk.path, "ioengine": "io_uring"}, "generic": generic}
        jobs["registered"] = {**generic, "fixedbufs": 1}
        for name, job in jobs.items():
            before = twins.stats()
            options = {"rw": "randwrite", "size": MIB, "iodepth": 8, **fio.VERIFY}
            fio.run(guest, {name: {**job, "hipri": polled}}, **options)
            head, *paths = (new[2] - old[2] for old, new in zip(before, twins.stats(), strict=True))
            assert head == sum(paths) == MIB // 512, name
            assert all(paths), name


def test_protected_and_flushed_writes_survive_resets(twins):
    with twins.loaded(iopolicy="round-robin"):
        jobs = {
            "protected": {"filename": twins.disk(PROTECTED).path, "bsrange": "4k-128k"},
            "flushed": {"filename": twins.disk().path, "fsync": 2, "size": MIB},
        }
        options = {"rw": "randwrite", "ioengine": "io_uring", "iodepth": 8, "size": 8 * MIB}
        stop = twins.keep_resetting()
        fio.run(twins.guest, jobs, loops=2, **options, **fio.VERIFY)
        stop()


@pytest.mark.rnvme_only("the C driver's paths disagree about the write pointers")
def test_zone_writes_stay_in_order_as_paths_change(twins):
    guest = twins.guest
    with twins.loaded(iopolicy="round-robin"):
        disk = twins.disk(ZONED)
        assert guest.read(f"{disk.sysfs}/queue/nr_zones") == "64"
        guest.run("blkzone", "reset", disk.path)
        # The block layer makes io_uring itself reorder writes that have to be split.
        jobs = {
            "split": {"ioengine": "libaio", "bsrange": "4k-256k"},
            "nowait": {"ioengine": "io_uring", "bsrange": "4k-32k", "offset": 2 * ZONE},
        }
        options = {"zonemode": "zbd", "rw": "write", "size": 2 * ZONE, "iodepth": 16, "loops": 2}
        stop = twins.keep_resetting()
        fio.run(guest, jobs, filename=disk.path, **options, **fio.VERIFY)
        stop()
        assert all(writes for _, writes, _ in twins.stats(ZONED))


def test_btrfs_finds_what_it_has_appended(boot):
    twins = Twins(boot(Machine(CONTROLLERS, subsystems={"twins": {}})))
    guest, data = twins.guest, os.urandom(MIB)
    with twins.loaded():
        path = twins.disk(ZONED).path
        # With a slow checksum, zoned btrfs can swap parts of a file: see features.rst.
        guest.run("mkfs.btrfs", "-qf", "-m", "single", "--csum=xxhash", path)
        with guest.vm.trace("pci_nvme_io_cmd") as commands:
            guest.run("mount", "-m", path, "/tmp/mnt")
            guest.write("/tmp/mnt/file", data)
            guest.run("umount", "/tmp/mnt")
        assert ZONE_APPEND in {command["opc"] for command in commands}
        guest.run("mount", path, "/tmp/mnt")
        assert guest.read_bytes("/tmp/mnt/file") == data
        guest.run("umount", "/tmp/mnt")


@pytest.mark.rnvme_only("the C driver goes on using the old format on the other path")
def test_a_format_through_one_path_reaches_the_other(twins):
    guest = twins.guest
    with twins.loaded(iopolicy="round-robin"):
        disk = twins.disk(FORMATTED)
        for lbaf, size in ((4, 4096), (0, 512)):
            format_nvm = ("admin-passthru", "/dev/nvme0", "-O128", f"-n{FORMATTED}")
            guest.run("nvme", *format_nvm, f"--cdw10={lbaf}")
            assert guest.read(f"{disk.sysfs}/queue/logical_block_size") == str(size)
            before = twins.stats(FORMATTED)[2]

            def writes_through_the_other_path(before=before):
                data = os.urandom(PAGE)
                guest.write_direct(disk.path, MIB, data)
                assert guest.read_image(MIB, PAGE, "first", FORMATTED) == data
                return twins.stats(FORMATTED)[2][1] > before[1]

            guest.vm.wait_until(writes_through_the_other_path, "a write through the other path")


def test_without_a_path_the_disk_goes_and_io_fails(twins):
    twins.guest.allow_warnings(*NO_PATH)
    with twins.loaded():
        disk = twins.disk()
        job = twins.start_write(disk.path)
        twins.driver.unbind(FIRST)
        twins.driver.unbind(SECOND)
        assert twins.guest.glob("/dev/n[vg]*0n*") == []
        assert names(twins.guest, "/sys/class/nvme-subsystem/*") == ["nvme-subsys2"]
        assert job.wait(stdin="\n", check=False).status


def test_an_open_generic_node_outlives_its_subsystem(twins):
    guest = twins.guest
    ask = f"import fcntl; open('/tmp/held', 'w'); input(); fcntl.ioctl(3, {Request.ID})"
    with twins.loaded():
        job = guest.start("sh", "-c", 'exec python3 -ISc "$0" 3</dev/ng0n1', ask)
        guest.vm.wait_until(lambda: guest.glob("/tmp/held"), "the open")
        guest.run("rm", "/tmp/held")
        twins.driver.unbind(FIRST)
        twins.driver.unbind(SECOND)
        assert guest.glob("/dev/ng0n1") == []
        assert os.strerror(errno.EAGAIN) in job.wait(stdin="\n", check=False).stderr


def test_delayed_removal_holds_io_until_a_path_returns_or_time_is_up(twins):
    guest = twins.guest
    guest.allow_warnings(*NO_PATH)
    with twins.loaded():
        disk = twins.disk()
        delay = f"{disk.sysfs}/delayed_removal_secs"
        held = f"{disk.sysfs}/diag/io_requeue_no_usable_path_count"
        guest.write(delay, "600")
        guest.write_direct(disk.path, 0, b"x" * PAGE)
        twins.driver.unbind(FIRST)
        twins.driver.unbind(SECOND)
        assert guest.run("rmmod", twins.driver.module_of("iopolicy"), check=False).status
        identify = guest.run("nvme", "get-ns-id", disk.path, check=False)
        assert os.strerror(errno.EAGAIN) in identify.stderr
        write = ("dd", "if=/dev/zero", f"of={disk.path}", "bs=4k", "count=1", "oflag=direct")
        job = guest.start(*write)
        guest.vm.wait_until(lambda: int(guest.read(held)), "the write to be held")
        twins.driver.bind(SECOND)
        job.wait()
        assert guest.read_image(0, PAGE, "first") == bytes(PAGE)

        guest.write(delay, "1")
        job = twins.start_write(disk.path)
        twins.driver.unbind(SECOND)
        assert job.wait(stdin="\n", check=False).status
        guest.vm.wait_until(lambda: not guest.glob("/sys/class/nvme-subsystem/*0"), "the removal")
