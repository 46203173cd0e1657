# SPDX-License-Identifier: GPL-2.0
"""Testing the tests: one-line mistakes in the driver, each of which a test must catch."""
