# SPDX-License-Identifier: GPL-2.0
"""debugfs shows where a stuck drive has stopped, and what has happened before."""

import re

import pytest

from lab.dut import ANY_WARNING, PAGE, QUIET, QUIET_LBA
from lab.model import Io, io
from lab.model.spec import DNR, UNRECOVERED_READ

pytestmark = pytest.mark.rnvme_only("C has no such files")

QUIET_READ = io(Io.READ, lba=QUIET_LBA)


def show(dut, name):
    return dut.guest.read(f"/sys/kernel/debug/nvme0/{name}")


def test_a_command_in_flight_is_listed_with_its_queue_and_age(plug):
    dut = plug(submission_queues=2, completion_queues=2)

    def ages():
        pattern = r"command 0x\w+: Read \(opcode 0x2, nsid 0x1\), medium, age (\d+) ms$"
        return list(map(int, re.findall(pattern, show(dut, "queues"), re.MULTILINE)))

    with dut.loaded():
        dut.model.inject(QUIET_READ.hold())
        read = dut.start_read(cpu=3)
        dut.wait_for_held()
        [first] = ages()
        dut.wait_until(lambda: ages()[0] > first, "the command to age")

        _, idle, busy = re.split("^(?=queue)", show(dut, "queues"), flags=re.MULTILINE)[1:]
        pattern = r"queue (\d): cpus (.*), vector (\d)\n.*head (\d+), phase 1\n.*tail (\d+)"
        found = [re.match(pattern, text).groups() for text in (idle, busy)]
        assert [groups[:3] for groups in found] == [("1", "0 1", "1"), ("2", "2 3", "2")]
        assert [int(tail) - int(head) for *_, head, tail in found] == [0, 1]

        dut.model.release()
        read.wait()
        assert not ages()


def test_a_lost_interrupt_shows_as_a_waiting_entry(plug):
    dut = plug(submission_queues=1)
    with dut.loaded():
        dut.model.inject(QUIET_READ.lose_interrupt())
        read = dut.start_read()
        dut.wait_until(lambda: "entries waiting" in show(dut, "queues"), "the entry")
        dut.round_trip(offset=QUIET + PAGE)
        read.wait()
        assert "entries waiting" not in show(dut, "queues")


def test_errors_and_resets_are_remembered_in_order(plug):
    dut = plug(submission_queues=1)
    dut.guest.allow_warnings(ANY_WARNING)

    def history(name):
        return re.findall(r"^\[\d+\.\d{3}\] (.*)", show(dut, name), re.MULTILINE)

    with dut.loaded():
        dut.reset()
        dut.model.inject(QUIET_READ.fail(UNRECOVERED_READ | DNR))
        assert dut.start_read().wait(check=False).status
        dut.set_timeout(1000)
        dut.model.inject(QUIET_READ.hold())
        dut.start_read().wait()
        errors, resets = history("errors"), history("resets")

    timeout = r"timeout of Read \(opcode 0x2, id 0x\w+\) on queue 1"
    failure = (
        "Read (opcode 0x2, nsid 0x1) on queue 1: Unrecovered Read Error (sct 0x2 / sc 0x81) DNR"
    )
    assert re.fullmatch(f"aborting: {timeout}", errors[errors.index(failure) + 1])
    assert re.fullmatch(f"requested,{timeout}", ",".join(resets))
