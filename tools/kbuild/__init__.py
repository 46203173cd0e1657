# SPDX-License-Identifier: GPL-2.0
"""Builds a Rust module for an installed kernel, and proves that the two match.

Documentation/kernels.rst lists the checks. This needs only the standard library.
"""
