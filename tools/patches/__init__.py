# SPDX-License-Identifier: GPL-2.0
"""Turns the checkout into a series of patches for Linux. See Documentation/upstream.rst."""
