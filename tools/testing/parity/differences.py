# SPDX-License-Identifier: GPL-2.0
"""The accepted differences between rnvme and the C driver.

In these patterns, the last number of a disk's name is its NSID. drives.py describes each drive.
An entry that matches nothing fails the test, so remove it together with the difference.
"""

from parity.compare import ABSENT, AcceptedDifference

# This namespace has extended LBAs, with metadata that the block layer cannot use.
_ZERO_SIZE_DISK = "nvme0n9"

DIFFERENCES = [
    AcceptedDifference(
        "The driver has a name of its own, so that both can be installed.",
        [r"uevent \S+ #\d+ DRIVER"],
        ours="rnvme",
        theirs="nvme",
    ),
    AcceptedDifference(
        "C lists its work queues in sysfs. They are not part of its interface.",
        [r"uevent /devices/virtual/workqueue/nvme-\S+ .*"],
        ours=ABSENT,
    ),
    AcceptedDifference(
        "The kernel's dma_pool adds this file. rnvme has its own pools, whose free lists are not "
        "in memory that the drive can write.",
        [r"sysfs /sys/bus/pci/devices/\S+/pools"],
        ours=ABSENT,
    ),
    AcceptedDifference(
        "rnvme adds parameters, and shows why a disk has size 0 and why a controller was reset.",
        [
            r"sysfs \S+/unusable_reason( mode)?",
            r"sysfs \S+/last_reset_cause( mode)?",
            "parameter (as_nvme|beside|max_queues|priorities|fail_request)",
            "parameter (high|medium|low)_weight",
        ],
        theirs=ABSENT,
    ),
    AcceptedDifference(
        "C is meant to accept SUBMIT_IO in the layout of 32-bit x86, but its #ifdef is misspelt.",
        [r"ioctl \S+ SUBMIT_IO packed .*"],
        ours="0x0 .*",
        theirs="ENOTTY .*",
    ),
    AcceptedDifference(
        "A disk of size 0 offers no flush, discard or special write, since it takes no request.",
        [
            rf"sysfs \S+/{_ZERO_SIZE_DISK}/queue/(fua|write_cache|\w*discard\w+|write_zeroes\w+)",
            rf"sysfs \S+/{_ZERO_SIZE_DISK}/queue/atomic_write_\w+",
            f"lsblk blockdevices {_ZERO_SIZE_DISK} disc-(gran|max)",
        ],
        ours=r"[01]\n?|write through\n",
    ),
]
