# SPDX-License-Identifier: GPL-2.0
"""What user space sees of a driver, as facts that can be compared with the C driver's."""

#: Values by name. A name starts with its topic, such as "sysfs" or "uevent".
Facts = dict[str, str]
