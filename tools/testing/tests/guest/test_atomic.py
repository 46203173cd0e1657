# SPDX-License-Identifier: GPL-2.0
"""RWF_ATOMIC writes are accepted up to the drive's atomic write unit, and refused beyond it."""

import pytest

from lab import fio
from lab.drivers import Driver, under_both
from lab.machine import MIB, Controller, Machine, Namespace
from lab.vm import GuestError

UNIT = 32 * 512
ATOMIC = {"atomic.nawun": 31, "atomic.nawupf": 31, "atomic.nabsn": 63, "atomic.nabspf": 63}
MACHINE = Machine([Controller(namespaces=[Namespace(options=ATOMIC)])])


def test_the_limits_are_those_of_c(boot):
    guest = boot(MACHINE)

    def limits(driver):
        found = guest.read_all(f"{driver.disk().sysfs}/queue/atomic_write_*")
        return {path.split("/")[-1]: int(text) for path, text in found.items()}

    ours, theirs = under_both(guest, limits)
    assert theirs["atomic_write_unit_max_bytes"] == UNIT
    assert theirs["atomic_write_boundary_bytes"] == 2 * UNIT
    assert ours == theirs


def test_only_writes_within_the_unit_are_taken(boot):
    guest = boot(MACHINE)
    job = {"rw": "write", "size": MIB, "ioengine": "pvsync2", "atomic": 1, **fio.VERIFY}
    with Driver(guest).loaded() as driver:
        path = driver.disk().path
        [report] = fio.run(guest, {"fits": job}, filename=path, bs=UNIT)
        assert report.write.size == report.read.size == MIB
        with pytest.raises(GuestError, match="Invalid argument"):
            fio.run(guest, {"too-long": job}, filename=path, bs=2 * UNIT)
