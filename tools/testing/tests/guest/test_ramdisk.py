# SPDX-License-Identifier: GPL-2.0
"""The sample driver, which has kernel_ext without a PCI device."""

import random

import pytest

from lab import fio, kernel, module
from lab.machine import KIB, MIB, Machine

pytestmark = pytest.mark.rnvme_only("it builds on kernel_ext")

DISK = "/dev/ramdisk0"


@pytest.mark.parametrize("flavour", ["fast", pytest.param("debug", marks=pytest.mark.full)])
def test_it_keeps_data_and_unloads(boot, flavour):
    built = module.ramdisk(kernel.ensure(flavour))
    guest = boot(Machine(kernel=flavour))
    guest.write("/tmp/ramdisk.ko", built)
    guest.run("insmod", "/tmp/ramdisk.ko", "size_mb=8")
    assert guest.run("blockdev", "--getsize64", DISK).stdout == f"{8 * MIB}\n"

    data = random.Random(1).randbytes(300 * KIB)
    start = 8 * MIB - len(data)
    guest.write_direct(DISK, start, data)
    assert guest.read_direct(DISK, start - 512, MIB) == bytes(512) + data

    batches = {"ioengine": "io_uring", "iodepth": 16, "iodepth_batch_submit": 8}
    job = {"rw": "randwrite", "bsrange": "512-192k", **batches, **fio.VERIFY}
    fio.run(guest, {"verify": job}, filename=DISK)

    guest.run("rmmod", "ramdisk")
    assert not guest.glob(DISK)
