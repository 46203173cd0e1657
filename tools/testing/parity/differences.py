# SPDX-License-Identifier: GPL-2.0
"""The accepted differences between rnvme and the C driver with multipath=N.

Disks are called by their NSID here, and drives.py says what each controller is.
An entry that no longer applies fails the test, so it leaves with the feature that ends it.
"""

from parity.compare import ABSENT, Difference

_NOTHING = r'0\n?|"?none"?\n?'
# Those that have metadata or zones, and of these the ones that C can use.
_EMPTY, _USABLE_IN_C = "nvme(0n9|5n[12])", "nvme5n[12]"

DIFFERENCES = [
    Difference(
        "The driver has a name of its own, so that both can be installed.",
        [r"uevent \S+ #\d+ DRIVER"],
        ours="rnvme",
        theirs="nvme",
    ),
    Difference(
        "C lists its work queues in sysfs. They are not part of its interface.",
        [r"uevent /devices/virtual/workqueue/nvme-\S+ .*"],
        ours=ABSENT,
    ),
    Difference(
        "Additions: why a disk has size 0, why a controller was reset, and two parameters.",
        [
            r"sysfs \S+/unusable_reason( mode)?",
            r"sysfs \S+/last_reset_cause( mode)?",
            "parameter (beside|max_queues)",
        ],
        theirs=ABSENT,
    ),
    Difference(
        "C means to take SUBMIT_IO in the layout of 32-bit x86, but its #ifdef is misspelt.",
        [r"ioctl \S+ SUBMIT_IO packed .*"],
        ours="0x0 .*",
        theirs="ENOTTY .*",
    ),
    Difference(
        "No native multipath. C lacks these too when it is built without NVME_MULTIPATH.",
        [
            r"sysfs \S+/(numa_nodes|queue_depth|diag/multipath_failover_count)( mode)?",
            "parameter (iopolicy|multipath|multipath_always_on)",
        ],
        ours=ABSENT,
    ),
    Difference(
        "Not yet: block I/O with metadata or zones. Such a disk has size 0 and a working ng node.",
        [
            rf"sysfs \S+/{_USABLE_IN_C}/(size|integrity/\w+)",
            r"sysfs \S+/nvme5n2/queue/(\w*zone\w*|chunk_sectors)( mode)?",
            r"sysfs \S+/queue/max_integrity_segments",
            rf"sysfs \S+/{_EMPTY}/queue/atomic_write_\w+",
            rf"lsblk blockdevices {_USABLE_IN_C} (size|zone\S+)",
            f"nvme-list .* {_USABLE_IN_C} (MaximumLBA|PhysicalSize)",
            "parameter disable_pi_offsets",
        ],
        ours=f"{_NOTHING}|{ABSENT}",
    ),
    Difference(
        "Not yet: zones, so the block layer does not rule out partitions on a zoned disk.",
        [r"sysfs \S+/nvme5n2/(ext_range|partscan)"],
    ),
    Difference(
        "A disk of size 0 offers no flush, discard or write-zeroes, since it takes no request.",
        [
            rf"sysfs \S+/{_EMPTY}/queue/(fua|write_cache|\w*discard\w+|write_zeroes\w+)",
            f"lsblk blockdevices {_EMPTY} disc-(gran|max)",
        ],
        ours=r"[01]\n?|write through\n",
    ),
    Difference(
        "Not yet: persistent reservations through the block layer's ioctls.",
        [r"ioctl \S+ IOC_PR_REGISTER .*"],
        ours="ENOTSUP .*",
    ),
]
