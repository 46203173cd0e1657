# SPDX-License-Identifier: GPL-2.0
"""Flexible Data Placement gives the block layer write streams."""

import json

from lab import fio
from lab.drivers import Driver
from lab.machine import KIB, MIB, PLACEMENT, Controller, Machine, Namespace

DRIVE = Controller("lab0", [Namespace(options={"fdp.ruhs": "0;2;5"})], {"subsys": "shared"})
MACHINE = Machine([DRIVE], subsystems={"shared": PLACEMENT})


def room(guest, disk):
    """Return how many blocks each placement's reclaim unit still takes."""
    status = json.loads(guest.run("nvme", "fdp", "status", disk.path, "-o", "json").stdout)
    return [handle["ruamw"] for handle in status["ruhss"]]


def taken(before, after):
    return [old - new for old, new in zip(before, after, strict=True)]


def test_each_stream_fills_its_own_reclaim_unit(boot):
    guest = boot(MACHINE)
    with Driver(guest).loaded() as driver:
        disk = driver.disk()
        guest.write(f"{driver.controller()}/rescan_controller", "1")
        assert guest.read(f"{disk.sysfs}/queue/max_write_streams") == "3"
        assert int(guest.read(f"{disk.sysfs}/queue/write_stream_granularity")) == 16 * MIB

        before = room(guest, disk)
        for stream in (1, 2, 3):
            guest.run("python3", "/opt/lab/write_stream.py", disk.path, stream, stream * 4 * KIB)
        assert taken(before, room(guest, disk)) == [8, 16, 24]


def test_fio_places_data_through_io_uring(boot):
    guest = boot(MACHINE)
    job = {
        "ioengine": "io_uring_cmd",
        "direct": 0,
        "rw": "write",
        "size": MIB,
        "fdp": 1,
        "fdp_pli": 1,
    }
    with Driver(guest).loaded() as driver:
        disk = driver.disk()
        before = room(guest, disk)
        fio.run(guest, {"placed": job}, filename=disk.path.replace("nvme", "ng"), **fio.VERIFY)
        assert taken(before, room(guest, disk)) == [0, 2048, 0]
        guest.vm.wait_until(
            lambda: guest.read(f"/sys/module/{driver.name}/refcnt") == "0", "the close"
        )
