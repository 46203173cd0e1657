# SPDX-License-Identifier: GPL-2.0
"""The lab notices what it promises to notice."""

import pytest

from lab import fio
from lab.drivers import Driver
from lab.guest import Guest
from lab.machine import MIB, Machine
from lab.vm import GuestError

pytestmark = pytest.mark.guest

MACHINE = Machine(cpus=1)


def notes(failure):
    return "\n".join(failure.value.__notes__)


def test_a_missed_deadline_ends_the_guest_and_shows_its_stacks():
    guest = Guest(MACHINE, seconds=1)
    with pytest.raises(GuestError, match="missed its deadline") as failure, guest:
        guest.run("sleep", "infinity")
    assert "Call Trace" in notes(failure)
    assert not guest.vm.running


def test_a_crash_fails_at_once_and_shows_the_log():
    with pytest.raises(GuestError, match="died") as failure, Guest(MACHINE) as guest:
        guest.write("/proc/sysrq-trigger", "c")
    assert "sysrq triggered crash" in notes(failure)


def test_no_driver_loads_by_itself(boot):
    assert "nvme" not in boot(MACHINE).read("/proc/modules")


def test_a_warning_fails_unless_it_was_expected(boot):
    guest = boot(MACHINE)
    guest.allow_warnings("odd")
    guest.write("/dev/kmsg", "<4>something odd\n")
    guest.check_log()
    guest.write("/dev/kmsg", "<4>something odd\n")
    with pytest.raises(GuestError, match="something odd"):
        guest.check_log()


def test_arguments_reach_the_guest_as_they_are(boot):
    text = "$(reboot); 'é' \"\n*"
    assert boot(MACHINE).run("printf", "%s", text).stdout == text


def test_fio_notices_one_flipped_bit(boot):
    guest = boot(MACHINE)
    with Driver(guest).loaded() as driver:
        job = {"job": {"filename": driver.disk().path, "rw": "write", "size": MIB, **fio.VERIFY}}
        fio.run(guest, job)
        fio.run(guest, job, verify_only=1)
        with guest.image().open("r+b") as image:
            image.seek(70_000)
            image.write(bytes([guest.read_image(70_000, 1)[0] ^ 1]))
        with pytest.raises(GuestError, match="verify failed"):
            fio.run(guest, job, verify_only=1)
