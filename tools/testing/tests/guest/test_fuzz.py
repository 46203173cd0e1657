# SPDX-License-Identifier: GPL-2.0
"""A short run of the fuzzer. `make fuzz` is the long one."""

import pytest

from lab import fuzz


@pytest.mark.parametrize(("seed", "minutes"), [(1, 0), pytest.param(2, 3, marks=pytest.mark.full)])
def test_fuzzing_leaves_a_working_disk(boot, seed, minutes):
    fuzz.run(boot(fuzz.MACHINE), seed, minutes)
