# SPDX-License-Identifier: GPL-2.0
"""Kernel instructions per I/O, for C and rnvme. See Documentation/performance.rst."""
