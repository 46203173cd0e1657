# SPDX-License-Identifier: GPL-2.0
"""`make bench`: runs tools/benchmark on the emulated drives of the lab's guests."""
