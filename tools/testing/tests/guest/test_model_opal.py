# SPDX-License-Identifier: GPL-2.0
"""Opal through the kernel's library: which security commands arrive, and when."""

import errno
import json

import pytest

from lab.dut import PAGE, QUIET, Dut
from lab.klog import IO_ERRORS
from lab.machine import modelled
from lab.model import Admin, Drive, admin

# Of the kernels that `make test` builds, only this has Opal. It is faster without debugfs.
WITH_OPAL = modelled(kernel="debug", cpus=1, cmdline=["debugfs=off"])

PASSWORD = "sesame"
OPAL = {"identify": {"oacs": 1}, "opal_password": PASSWORD}
UNLOCKING = ["discovery", "start session", "unlock", "end session"]

#: The flags of IOC_OPAL_GET_STATUS: Opal and locking are supported, and locking is enabled.
ENABLED, LOCKED = 0b0111, 0b1000
NOT_AUTHORIZED = 1


def ioctls(dut, *steps, password=PASSWORD):
    script = ("python3", "-IS", "/opt/lab/opal.py", password)
    return json.loads(dut.guest.run(*script, *steps).stdout)


def security_steps(record):
    return [command.name for command in record.admin() if command.name not in ("", "response")]


def check_locking(dut):
    disk, generic = dut.disk.path, "/dev/ng0n1"
    outcomes = ioctls(dut, f"status:{disk}", f"lock:{disk}", f"status:{generic}")
    assert outcomes == [ENABLED, 0, ENABLED | LOCKED]
    assert ioctls(dut, f"unlock:{disk}", password="barley") == [NOT_AUTHORIZED]
    dut.guest.allow_warnings(*IO_ERRORS)
    with pytest.raises(OSError, match=rf"Errno {errno.ENODATA}\b"):
        dut.guest.read_direct(disk, QUIET, PAGE)
    assert ioctls(dut, f"unlock:{generic}", f"save:{disk}") == [0, 0]
    dut.round_trip()


def check_resume(dut):
    # Slow enough for a read to get ahead, if the driver lets it.
    dut.model.inject(admin(Admin.SECURITY_SEND).delay(500, None))
    with dut.model.record() as record:
        dut.start_sleep()()
        dut.round_trip()
    assert len(record.states("shut down")) == 1
    assert security_steps(record) == UNLOCKING
    assert record.admin(Admin.SECURITY_RECEIVE)[-1].number < record.io()[0].number


# One test, since a second might go to another process and boot this slow kernel again.
def test_a_drive_is_found_locked_and_unlocked_and_unlocked_again_after_resume(boot):
    dut = Dut(boot(WITH_OPAL), Drive(**OPAL))
    with dut.loaded():
        assert security_steps(dut.model.recorded()) == ["discovery"]
        check_locking(dut)
        # The drive keeps its power through a reset, so the password is not sent.
        with dut.model.record() as record:
            dut.reset()
        assert not security_steps(record)
        check_resume(dut)

    dut = Dut(dut.guest, Drive())
    with dut.loaded() as record:
        assert ioctls(dut, f"status:{dut.disk.path}") == [-errno.EOPNOTSUPP]
    assert not record.admin(Admin.SECURITY_RECEIVE)


@pytest.mark.kernel_option("BLK_SED_OPAL", False)
def test_a_kernel_without_opal_leaves_security_to_user_space(plug):
    dut = plug(**OPAL)
    with dut.loaded() as record:
        assert ioctls(dut, f"status:{dut.disk.path}") == [-errno.ENOTTY]
        dut.guest.run("nvme", "security-recv", dut.node, "--secp=0", "--size=16", "--al=16")
    assert security_steps(record) == ["protocols"]
