# SPDX-License-Identifier: GPL-2.0
"""Opal through the kernel's library: which security commands arrive, and when."""

import errno
import json

import pytest

from lab.bench import PAGE, QUIET, Bench
from lab.klog import IO_ERRORS
from lab.machine import modelled
from lab.model import Admin, Drive, admin

# Of the kernels that `make test` builds, only this has Opal. It is faster without these two.
WITH_OPAL = modelled(kernel="debug", cpus=1, cmdline=["debugfs=off", "kmemleak=off"])

PASSWORD = "sesame"
OPAL = {"identify": {"oacs": 1}, "opal_password": PASSWORD}
UNLOCKING = ["discovery", "start session", "unlock", "end session"]

#: The flags of IOC_OPAL_GET_STATUS: Opal and locking are supported, and locking is enabled.
ENABLED, LOCKED = 0b0111, 0b1000
NOT_AUTHORIZED = 1


def ioctls(bench, *steps, password=PASSWORD):
    script = ("python3", "-IS", "/opt/lab/opal.py", password)
    return json.loads(bench.guest.run(*script, *steps).stdout)


def security_steps(record):
    return [command.name for command in record.admin() if command.name not in ("", "response")]


def check_locking(bench):
    disk, generic = bench.disk.path, "/dev/ng0n1"
    outcomes = ioctls(bench, f"status:{disk}", f"lock:{disk}", f"status:{generic}")
    assert outcomes == [ENABLED, 0, ENABLED | LOCKED]
    assert ioctls(bench, f"unlock:{disk}", password="barley") == [NOT_AUTHORIZED]
    bench.guest.expect_log(*IO_ERRORS)
    with pytest.raises(OSError, match=rf"Errno {errno.ENODATA}\b"):
        bench.guest.read_direct(disk, QUIET, PAGE)
    assert ioctls(bench, f"unlock:{generic}", f"save:{disk}") == [0, 0]
    bench.round_trip()


def check_resume(bench):
    # Slow enough for a read to get ahead, if the driver lets it.
    bench.model.inject(admin(Admin.SECURITY_SEND).delay(500, None))
    with bench.model.record() as record:
        bench.start_sleep()()
        bench.round_trip()
    assert len(record.states("shut down")) == 1
    assert security_steps(record) == UNLOCKING
    assert record.admin(Admin.SECURITY_RECEIVE)[-1].number < record.io()[0].number


# One test, since a second might go to another process and boot this slow kernel again.
def test_a_drive_is_found_locked_and_unlocked_and_unlocked_again_after_resume(boot):
    bench = Bench(boot(WITH_OPAL), Drive(**OPAL))
    with bench.loaded():
        assert security_steps(bench.model.recorded()) == ["discovery"]
        check_locking(bench)
        # The drive keeps its power through a reset, so the password is not sent.
        with bench.model.record() as record:
            bench.reset()
        assert not security_steps(record)
        check_resume(bench)

    bench = Bench(bench.guest, Drive())
    with bench.loaded() as record:
        assert ioctls(bench, f"status:{bench.disk.path}") == [-errno.EOPNOTSUPP]
    assert not record.admin(Admin.SECURITY_RECEIVE)


def test_a_kernel_without_opal_leaves_security_to_user_space(plug):
    bench = plug(**OPAL)
    with bench.loaded() as record:
        assert ioctls(bench, f"status:{bench.disk.path}") == [-errno.ENOTTY]
        bench.guest.run("nvme", "security-recv", bench.node, "--secp=0", "--size=16", "--al=16")
    assert security_steps(record) == ["protocols"]
