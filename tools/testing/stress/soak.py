# SPDX-License-Identifier: GPL-2.0
"""All the disturbances, in an order that a seed decides."""

import random
from collections.abc import Iterator

from stress import catalog
from stress.catalog import Disturbance


def schedule(seed: int) -> Iterator[Disturbance]:
    """Yield shuffled decks without end, so that none is left out for long."""
    chance = random.Random(seed)
    # A restart wipes out whatever damage has built up, so a deck has only one.
    while True:
        deck = [*catalog.IN_PLACE * 2, *catalog.REMOVALS, chance.choice(catalog.RESTARTS)]
        chance.shuffle(deck)
        yield from deck
