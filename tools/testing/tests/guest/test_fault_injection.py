# SPDX-License-Identifier: GPL-2.0
"""fault_inject in debugfs makes commands fail as it does under the C driver."""

import errno

import pytest

from lab import klog
from lab.drivers import Driver, under_both
from lab.machine import KIB, MIB, Machine

pytestmark = pytest.mark.kernel_option("FAULT_INJECTION", True)

UNRECOVERED_READ, READ, WRITE = 0x281, 0x02, 0x01


def inject(guest, owner, **settings):
    for name, value in {"verbose": 0, "times": 1, **settings, "probability": 100}.items():
        guest.write(f"/sys/kernel/debug/{owner}/fault_inject/{name}", str(value))


def read_error(guest):
    try:
        guest.read_direct("/dev/nvme0n1", 16 * MIB, 4 * KIB)
    except OSError as error:
        return error.errno
    return 0


def test_the_files_and_their_defaults_are_those_of_c(boot):
    guest = boot(Machine())
    ours, theirs = under_both(
        guest, lambda _: guest.read_all("/sys/kernel/debug/nvme*/fault_inject/*")
    )
    assert theirs["/sys/kernel/debug/nvme0n1/fault_inject/opcode"] == "0xffff"
    assert ours == theirs


def test_a_fault_ends_a_read_or_is_retried(boot):
    guest = boot(Machine())
    guest.allow_warnings(*klog.IO_ERRORS)

    def outcomes(driver):
        found = []
        for settings in (
            {"status": UNRECOVERED_READ},
            {"opcode": WRITE},
            {"opcode": READ, "dont_retry": "N", "times": 2},
            {"times": 6},
        ):
            inject(guest, "nvme0n1", **settings)
            found += [read_error(guest)]
        retries = guest.read(f"{driver.disk().sysfs}/diag/command_retries_count")
        return [*found, read_error(guest), int(retries)]

    ours, theirs = under_both(guest, outcomes)
    assert ours == theirs == [errno.ENODATA, 0, 0, errno.ENODATA, 0, 7]


def test_passthrough_gets_the_injected_status(boot):
    guest = boot(Machine())
    with Driver(guest).loaded():
        for owner, command in (("nvme0", "id-ctrl"), ("nvme0n1", "flush")):
            inject(guest, owner, status=0x6)
            argv = ("nvme", command, f"/dev/{owner}")
            assert "(0x4006)" in guest.run(*argv, check=False).stderr
            guest.run(*argv)


def test_an_open_file_does_not_keep_the_drive(boot):
    guest = boot(Machine())
    with Driver(guest).loaded() as driver:
        script = 'exec 3<"$0"; echo "$1" >"$2"; cat <&3; echo $?'
        path = "/sys/kernel/debug/nvme0n1/fault_inject/status"
        result = guest.run("sh", "-c", script, path, driver.pci_address(), f"{driver.sysfs}/unbind")
        assert (result.stdout, guest.glob("/sys/kernel/debug/nvme*")) == ("1\n", [])
