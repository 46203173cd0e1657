# SPDX-License-Identifier: GPL-2.0
"""The benchmark on the lab's emulated drives."""
