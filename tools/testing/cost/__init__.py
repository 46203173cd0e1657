# SPDX-License-Identifier: GPL-2.0
"""`make cost`: counts the kernel's instructions per I/O, for the C driver and for rnvme.

workload.c does the I/O in an emulated guest, and plugin.c counts inside QEMU. meter.py runs both,
profile.py attributes the counts to functions, and targets.py checks them.
Documentation/performance.rst has the method and the results.
"""
