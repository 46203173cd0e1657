# SPDX-License-Identifier: GPL-2.0
"""The accepted differences between rnvme and the C driver with multipath=N.

Disks are called by their NSID here, and drives.py says what each controller is.
An entry that no longer applies fails the test, so it leaves with the feature that ends it.
"""

from parity.compare import ABSENT, Difference

# Its metadata is interleaved with its data.
_EMPTY = "nvme0n9"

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
        "The kernel's DMA pools add this file. rnvme's own keep their free lists from the drive.",
        [r"sysfs /sys/bus/pci/devices/\S+/pools"],
        ours=ABSENT,
    ),
    Difference(
        "Additions: why a disk has size 0, why a controller was reset, and parameters.",
        [
            r"sysfs \S+/unusable_reason( mode)?",
            r"sysfs \S+/last_reset_cause( mode)?",
            "parameter (as_nvme|beside|max_queues|priorities|fail_request)",
            "parameter (high|medium|low)_weight",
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
        "A disk of size 0 offers no flush, discard or special write, since it takes no request.",
        [
            rf"sysfs \S+/{_EMPTY}/queue/(fua|write_cache|\w*discard\w+|write_zeroes\w+)",
            rf"sysfs \S+/{_EMPTY}/queue/atomic_write_\w+",
            f"lsblk blockdevices {_EMPTY} disc-(gran|max)",
        ],
        ours=r"[01]\n?|write through\n",
    ),
]
