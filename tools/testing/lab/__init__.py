# SPDX-License-Identifier: GPL-2.0
"""The lab: a pinned toolchain, test kernels, and QEMU guests with NVMe drives.

Documentation/testing.rst describes it.
"""
