# SPDX-License-Identifier: GPL-2.0
"""Metadata and protection information, through the block layer and through passthrough."""

import random
from errno import EINVAL

import pytest

from lab import fio, klog, passthrough, workloads
from lab.drivers import Driver
from lab.in_guest.passthrough.abi import Command, Request
from lab.in_guest.passthrough.memory import ARENA
from lab.in_guest.passthrough.script import Step
from lab.machine import KIB, MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER

SIZE = 32 * MIB
#: Each format's block size, its properties, and the block layer's name for its profile.
FORMATS = {
    "opaque": (512, {"ms": 8}, "nop"),
    "type 1": (512, {"ms": 8, "pi": 1}, "T10-DIF-TYPE1-CRC"),
    "type 2": (4096, {"ms": 8, "pi": 2}, "T10-DIF-TYPE1-CRC"),
    "type 3": (512, {"ms": 8, "pi": 3}, "T10-DIF-TYPE3-CRC"),
    "type 1, last": (4096, {"ms": 64, "pi": 1}, "T10-DIF-TYPE1-CRC"),
    "type 1, first": (512, {"ms": 16, "pi": 1, "pil": 1}, "T10-DIF-TYPE1-CRC"),
    "type 1, 64-bit": (4096, {"ms": 16, "pi": 1, "pif": 2}, "EXT-DIF-TYPE1-CRC64"),
    "type 3, 64-bit": (4096, {"ms": 64, "pi": 3, "pif": 2}, "EXT-DIF-TYPE3-CRC64"),
    "extended": (512, {"ms": 8, "pi": 1, "mset": 1}, "none"),
    "extended, 64-bit": (4096, {"ms": 16, "pi": 1, "pif": 2, "mset": 1}, "none"),
}
NSIDS = {name: nsid for nsid, name in enumerate(FORMATS, 1)}
DRIVE = Controller(
    namespaces=[Namespace(NSIDS[name], SIZE, *FORMATS[name][:2]) for name in FORMATS]
)
MACHINES = {
    "direct": Machine([DRIVE]),
    "iommu": Machine([DRIVE], iommu=True),
    "bounced": Machine([DRIVE], kernel="debug", cmdline=["swiotlb=force"]),
}
# Small requests that are merged have their metadata in many pieces.
JOBS = {
    "merged": {"rw": "write", "bs": 4 * KIB, "size": 256 * KIB, "iodepth": 32, "iodepth_batch": 32},
    "split": {"rw": "write", "bs": MIB, "size": MIB, "offset": MIB},
}


def disk(driver, name):
    return driver.disk(nsid=NSIDS[name])


def metadata_offset(name, offset):
    """Return where QEMU keeps the metadata of the block at an offset: after all of the data."""
    block, options, _ = FORMATS[name]
    return SIZE // (block + options["ms"]) * block + offset // block * options["ms"]


@pytest.mark.parametrize(
    ("mapping", "names"),
    [("direct", FORMATS), ("iommu", ["type 1"]), ("bounced", ["type 1, 64-bit"])],
    ids=MACHINES,
)
def test_block_io_is_verified_in_every_format(boot, mapping, names):
    guest = boot(MACHINES[mapping])
    with Driver(guest).loaded() as driver:
        for name in names:
            assert guest.read(f"{disk(driver, name).sysfs}/integrity/format") == FORMATS[name][2]
            workloads.verify(guest, disk(driver, name), JOBS, ioengine="libaio")


def test_either_driver_reads_what_the_other_has_written(boot):
    guest = boot(MACHINES["direct"])
    drivers = [Driver(guest), Driver(guest, C_DRIVER)]
    for writer, reader in (drivers, reversed(drivers)):
        data = random.randbytes(64 * KIB)
        with writer.loaded():
            for name in FORMATS:
                guest.write_direct(disk(writer, name).path, 4 * MIB, data)
        with reader.loaded():
            for name in FORMATS:
                assert guest.read_direct(disk(reader, name).path, 4 * MIB, len(data)) == data, name


@pytest.mark.rnvme_only("C leaves reference tags zero unless they are all of the metadata")
def test_zeroed_blocks_pass_their_checks(boot):
    guest = boot(MACHINES["direct"])
    with Driver(guest).loaded() as driver:
        for name in FORMATS:
            path = disk(driver, name).path
            guest.write_direct(path, 6 * MIB, random.randbytes(16 * KIB))
            guest.run("fallocate", "--zero-range", "-o", 6 * MIB, "-l", 16 * KIB, path)
            assert guest.read_direct(path, 6 * MIB, 16 * KIB) == bytes(16 * KIB), name


@pytest.mark.parametrize(
    ("name", "byte", "code"),
    [
        ("type 1", 0, 0x82),
        ("type 1", 7, 0x84),
        ("type 1, last", 56, 0x82),
        ("type 3, 64-bit", 48, 0x82),
    ],
)
def test_corruption_is_a_protection_error(boot, name, byte, code):
    guest, offset = boot(MACHINES["direct"]), 8 * MIB
    guest.allow_warnings(*klog.IO_ERRORS)
    with Driver(guest).loaded() as driver:
        path = disk(driver, name).path
        guest.write_direct(path, offset, random.randbytes(8 * KIB))
        with guest.image(nsid=NSIDS[name]).open("r+b") as image:
            image.seek(metadata_offset(name, offset) + byte)
            flipped = image.read(1)[0] ^ 1
            image.seek(-1, 1)
            image.write(bytes([flipped]))
        with pytest.raises(OSError, match="Invalid or incomplete multibyte"):
            guest.read_direct(path, offset, 4 * KIB)
        guest.read_direct(path, offset + 4 * KIB, 4 * KIB)
    assert any(f"sct 0x2 / sc {code:#x}" in line for line in guest.log())


@pytest.mark.parametrize("name", ["type 1", "type 1, 64-bit", "type 3, 64-bit", "extended"])
def test_fio_makes_its_own_protection_through_io_uring(boot, name):
    guest = boot(MACHINES["direct"])
    block, options, _ = FORMATS[name]
    # At 768 blocks, separate metadata spans pages.
    blocks = 768 if block == 512 else 64
    sizes = (
        {"bs": blocks * (block + options["ms"])}
        if options.get("mset")
        else {"bs": blocks * block, "md_per_io_size": blocks * options["ms"]}
    )
    checks = "GUARD,APPTAG" if options["pi"] == 3 else "GUARD,REFTAG,APPTAG"
    job = {"ioengine": "io_uring_cmd", "pi_act": 0, "pi_chk": checks, "apptag": 0x1234, "direct": 0}
    with Driver(guest).loaded() as driver:
        node = disk(driver, name).path.replace("nvme", "ng")
        for direction in ("write", "read"):
            [report] = fio.run(
                guest, {name: job | sizes}, filename=node, rw=direction, size=3 * sizes["bs"]
            )
            assert getattr(report, direction).ios == 3
        guest.vm.wait_until(
            lambda: guest.read(f"/sys/module/{driver.name}/refcnt") == "0", "the close"
        )


def test_nvme_cli_moves_metadata_through_the_ioctl(boot):
    guest = boot(MACHINES["direct"])
    data, metadata = random.randbytes(8 * 512), random.randbytes(8 * 8)
    guest.write("/tmp/data", data)
    guest.write("/tmp/metadata", metadata)
    sizes = ("-s", 20480, "-c", 7, "-z", len(data), "-y", len(metadata))
    with Driver(guest).loaded() as driver:
        path = disk(driver, "opaque").path
        guest.run("nvme", "write", path, *sizes, "-d", "/tmp/data", "-M", "/tmp/metadata")
        guest.run("nvme", "read", path, *sizes, "-d", "/tmp/data2", "-M", "/tmp/metadata2")
    guest.run("cmp", "/tmp/data", "/tmp/data2")
    guest.run("cmp", "/tmp/metadata", "/tmp/metadata2")
    assert guest.read_image(metadata_offset("opaque", 10 * MIB), len(metadata)) == metadata


@pytest.mark.rnvme_only("C points the drive at bus address 0")
def test_a_command_without_room_for_its_metadata_is_refused(boot):
    guest = boot(MACHINES["direct"])

    def read(name, data, metadata=0, pract=False):
        fields = {"cdw12": pract << 29 | 7, "iovecs": [(ARENA, data)], "privileged": False}
        room = (ARENA + MIB, metadata)
        return Step(Command(Request.IO_CMD, name, 0x02, NSIDS[name], metadata=room, **fields))

    expected = [
        (read("opaque", 4096), -EINVAL),
        (read("opaque", 4096, 60), -EINVAL),
        # Without protection information, the drive ignores PRACT.
        (read("opaque", 4096, pract=True), -EINVAL),
        (read("opaque", 4096, 64), 0),
        (read("type 1", 4096, pract=True), 0),
        (read("type 1, first", 4096, pract=True), -EINVAL),
        (read("extended", 4096), -EINVAL),
        (read("extended", 4160), 0),
    ]
    with Driver(guest).loaded() as driver:
        nodes = {name: disk(driver, name).path for name in FORMATS}
        outcomes = passthrough.run(driver, nodes, [step for step, _ in expected])
    assert [outcome.value for outcome in outcomes] == [value for _, value in expected]
