# SPDX-License-Identifier: GPL-2.0
"""What was fsynced survives a drive that loses a random part of its cache."""

import random

import pytest

from lab.dut import ANY_WARNING, PAGE
from lab.machine import MIB
from lab.model import Namespace, io

FOLDER = "/tmp/mounted"
#: The writer appends a byte to this file for each step that it has made durable.
PROGRESS = "/tmp/progress"
SCRIPT = ("python3", "-IS", "/opt/lab/durable.py")
MAKE = {
    "ext4": ("mkfs.ext4", "-qF", "-b", PAGE, "-E", "nodiscard,lazy_itable_init=0"),
    "xfs": ("mkfs.xfs", "-qfK"),
}
CHECK = {"ext4": ("e2fsck", "-fn"), "xfs": ("xfs_repair", "-n", "-P", "-o", "bhash=64")}


def cut(dut, kind, seed):
    """Cut the power under a writer, and check. Return the steps kept and the blocks lost."""
    guest, model = dut.guest, dut.model
    guest.run("mount", "-t", kind, dut.disk.path, FOLDER)
    model.inject(io().surprise_remove().after(random.Random(seed).randrange(40, 300)))
    guest.write(PROGRESS, "")
    writer = guest.start(*SCRIPT, "write", FOLDER, seed, PROGRESS)
    dut.wait_until(lambda: model.state().removed, "the power cut")
    lost = model.cut_power(seed)
    # Count before any I/O has failed: on its way down, XFS can return 0 from a folder's fsync.
    steps = len(guest.read(PROGRESS))

    # As when the drive is pulled: its I/O fails, and nothing in memory can reach it later.
    guest.allow_warnings(ANY_WARNING)
    guest.remove_function()
    writer.wait()
    guest.run("umount", FOLDER)
    model.power_on()
    guest.rescan_bus()
    path = dut.driver.wait_for_disk().path

    guest.run("mount", "-t", kind, path, FOLDER)
    missing = guest.run(*SCRIPT, "check", FOLDER, seed, steps).stdout.split()
    guest.run("umount", FOLDER)
    assert not missing, f"cut {seed} lost these of {steps} acknowledged writes"
    guest.run(*CHECK[kind], path)
    return steps, lost


@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.full)])
@pytest.mark.parametrize("kind", MAKE)
def test_what_was_fsynced_survives(plug, kind, count):
    # A drive tears nothing smaller than its block, and ext4's superblock needs that to be 1 KiB.
    dut = plug(namespaces=[Namespace(size=320 * MIB, block_size=PAGE)])
    guest, results = dut.guest, []
    with dut.driver.loaded():
        guest.run("mkdir", "-p", FOLDER)
        guest.run(*MAKE[kind], dut.disk.path)
        dut.model.change(track_write_cache=True)
        for seed in range(count):
            guest.set_timeout(300)
            results.append(cut(dut, kind, seed))
    steps, lost = map(sum, zip(*results, strict=True))
    print(f"{count} cuts: {steps} acknowledged writes kept, {lost} cached blocks lost")
    assert steps > count
    assert lost or count == 2
