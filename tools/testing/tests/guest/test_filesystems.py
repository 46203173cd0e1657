# SPDX-License-Identifier: GPL-2.0
"""fsx and stress-ng, which verify their own data, on each of the common file systems."""

import pytest

from lab import fsx
from lab.drivers import Driver
from lab.machine import GIB, Controller, Machine, Namespace

MACHINE = Machine([Controller(namespaces=[Namespace(size=GIB)])])
CHECK = {"ext4": ("e2fsck", "-fn"), "xfs": ("xfs_repair", "-n"), "btrfs": ("btrfs", "check")}
FSX_WEIGHTS = "[weights]\nfsync = 5\npunch_hole = 1\nposix_fadvise = 10\n"
EVICT = "while echo 1 >/proc/sys/vm/drop_caches; do sleep 0.1; done"
STRESSORS = (
    *("--hdd=1", "--hdd-bytes=4M", "--hdd-opts=direct,wr-rnd,rd-rnd,fsync", "--hdd-ops=150"),
    *("--readahead=1", "--readahead-bytes=4M", "--readahead-ops=200"),
    *("--seek=1", "--seek-size=4M", "--seek-ops=100"),
    *("--aiol=1", "--aiol-requests=16", "--aiol-ops=10"),
)


def reads_and_writes(guest, disk):
    fields = guest.read(f"{disk.sysfs}/stat").split()
    return int(fields[0]), int(fields[4])


@pytest.mark.parametrize("kind", CHECK)
def test_fsx_and_stress_ng(boot, kind):
    program = fsx.program().read_bytes()
    guest = boot(MACHINE)
    guest.write("/tmp/fsx", program, 0o755)
    guest.write("/tmp/fsx.toml", FSX_WEIGHTS)
    exercisers = (
        ("/tmp/fsx", "-N1500", "-S1", "-f/tmp/fsx.toml", "-P/tmp", "/mnt/file"),
        ("stress-ng", "--verify", "--seed=1", "--temp-path=/mnt", *STRESSORS),
    )
    with Driver(guest).loaded() as driver:
        disk = driver.disk()
        guest.run("wipefs", "--all", disk.path)
        guest.run(f"mkfs.{kind}", "-q", disk.path)
        guest.run("mount", "-t", kind, disk.path, "/mnt")
        # What the page cache serves says nothing about the driver.
        evictor = guest.start("sh", "-c", EVICT)
        for command in exercisers:
            before = reads_and_writes(guest, disk)
            guest.run(*command)
            after = reads_and_writes(guest, disk)
            assert min(new - old for old, new in zip(before, after, strict=True)) > 20, command
        evictor.signal()
        evictor.wait(check=False)
        guest.run("umount", "/mnt")
        guest.run(*CHECK[kind], disk.path)
