# SPDX-License-Identifier: GPL-2.0
"""Testing the tests: one-line mistakes in the driver, each of which a guest test must catch."""
