# SPDX-License-Identifier: GPL-2.0
"""Checks a real drive through rnvme. It needs root, and only Python's own library."""
