# SPDX-License-Identifier: GPL-2.0
"""User space sees the same of both drivers, but for the list in parity/differences.py."""

import pytest

from lab.drivers import Driver
from lab.module import C_DRIVER
from parity import compare, drives
from parity.differences import DIFFERENCES
from parity.observe import observe, prepare


def check(boot, must_observe, *, act, **parameters):
    guest = boot(drives.MACHINE, seconds=900)
    guest.allow_warnings(*drives.WARNINGS)
    driver = Driver(guest)
    prepare(driver)
    # C goes second, so that it cannot leave a setting in a drive that rnvme fails to make.
    ours = observe(driver, act=act, **parameters)
    theirs = observe(Driver(guest, C_DRIVER), act=act, **parameters)

    found = compare.mismatches(ours, theirs)
    accepted = [] if driver.name == C_DRIVER else DIFFERENCES
    problems = compare.unexplained(found, accepted)
    if act:
        problems += compare.outdated(found, accepted)
    if problems:
        pytest.fail(
            "\n".join([f"{len(problems)} of {len(theirs)} observations:", *problems[:200]]), False
        )

    # Two runs that saw nothing would agree too.
    assert {name: ours.get(name) for name in must_observe} == must_observe
    assert not [name for name in ours if name.endswith(f" {drives.FORGED}")]


@pytest.mark.parametrize("multipath", ["Y", pytest.param("N", marks=pytest.mark.full)])
def test_parity(boot, multipath):
    twin_link = "../../nvme2n1" if multipath == "Y" else "2 claims"
    must_observe = {
        "link /dev/disk/by-label/label": "../../nvme0n1p1",
        "link /dev/disk/by-path/pci-0000:01:00.0-nvme-7": "../../nvme0n7",
        "link /dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_twin_1": twin_link,
        "smartctl nvme0 serial_number": '"plain"',
        "lsblk blockdevices nvme0n2 log-sec": "4096",
        "failure read": "ENODATA",
        "alarm": "1",
    }
    check(boot, must_observe, act=True, multipath=multipath)


def test_parity_with_identifiers(boot):
    """Both drivers distrust QEMU's identifiers unless they are told otherwise."""
    by_id = "link /dev/disk/by-id/nvme-"
    must_observe = {
        f"{by_id}uuid.11111111-2222-4333-8444-555555555555": "../../nvme0n1",
        f"{by_id}eui.0102030405060708090a0b0c0d0e0f10": "../../nvme0n2",
        f"{by_id}eui.000000000a0b0c0d": "../../nvme0n7",
        "node /dev/nvme2n4": None,
    }
    check(boot, must_observe, act=False, quirks="1b36:0010:^bogus_nid")
