# SPDX-License-Identifier: GPL-2.0
"""Tests a real drive through rnvme. It needs root, and only the standard library."""
