# SPDX-License-Identifier: GPL-2.0
"""Records what user space sees of a driver, so that rnvme can be compared with the C driver.

observe.py takes a driver from load to unload, compare.py compares two such records, and
differences.py lists what may differ.
"""

#: Observed values by name. A name starts with its kind, as in "sysfs /sys/block/nvme0n1/size".
Observations = dict[str, str]
