# SPDX-License-Identifier: GPL-2.0
"""Describing data to a drive that checks every pointer."""

import os

import pytest

from lab import workloads
from lab.drivers import Driver
from lab.machine import KIB, MIB, modelled
from lab.model import Drive

MACHINE = modelled()


@pytest.mark.parametrize("identify", [{}, {"sgls": 1, "oacs": 0x100}], ids=["prp", "sgl-shadow"])
def test_fio_matrix(boot, identify):
    guest = boot(MACHINE)
    guest.plug(Drive(identify=identify))
    with Driver(guest).loaded(poll_queues=1) as driver:
        workloads.verify(guest, driver.disk(), workloads.matrix())
        data = os.urandom(64 * KIB)
        guest.write_direct(driver.disk().path, 250 * MIB, data)
        assert guest.read_image(250 * MIB, len(data)) == data
