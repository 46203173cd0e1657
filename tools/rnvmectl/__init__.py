# SPDX-License-Identifier: GPL-2.0
"""Chooses between the C driver and rnvme. It needs only Python's own library."""
