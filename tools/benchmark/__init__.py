# SPDX-License-Identifier: GPL-2.0
"""fio on the C driver and on rnvme, side by side. See Documentation/benchmark.rst."""


class BenchmarkError(Exception):
    """Something that the user has to put right."""
