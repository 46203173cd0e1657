# SPDX-License-Identifier: GPL-2.0
"""The stress tests' own traffic must pass on any correct drive, however it reorders commands."""

from lab.model import Io, io
from stress.traffic import Load, Traffic

# Enough for several passes of every job.
COMMANDS = 2000


def test_a_slow_write_is_not_overtaken_on_its_own_block(plug):
    dut = plug()
    model, lbas = dut.model, [stream.offset // 512 for stream in Load.DEEP.value]
    with dut.loaded():
        disks = {dut.guest.image(dut.serial, 1): dut.disk}
        traffic = Traffic(dut.guest, disks, Load.DEEP, is_direct=False)
        traffic.wait_for_progress()
        with model.record() as record:
            model.inject(*(io(Io.WRITE, lba=lba).hold() for lba in lbas))
            dut.wait_for_held(len(lbas))
            start = model.state()
            dut.wait_until(lambda: model.state().commands > start.commands + COMMANDS, "traffic")
        assert {record.io(lba=lba)[-1].number for lba in lbas} == set(start.held)
        model.release()
        traffic.wait_for_progress()
        traffic.stop()
