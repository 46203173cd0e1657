# SPDX-License-Identifier: GPL-2.0
"""The start of a soak. `make soak` goes on for longer."""

import itertools
import random

from stress import catalog, machines
from stress.harness import Harness


def test_a_brief_soak(boot, request):
    is_full = request.config.getoption("full")
    seed = random.randrange(1 << 32) if is_full else 1
    print(f"to repeat this: make soak SEED={seed}")
    harness = Harness(boot(machines.standard("fast")), seed)
    steps = 40 if is_full else 5
    for disturbance in itertools.islice(catalog.soak_order(seed), steps):
        print(disturbance.name)
        disturbance.run(harness)
    harness.close()
