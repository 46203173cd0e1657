# SPDX-License-Identifier: GPL-2.0
"""The plugin's counts by function, and the rule for what the driver is charged."""

from collections import Counter
from dataclasses import dataclass, field

from cost.cases import Column
from cost.symbols import Symbol, Symbols

# A driver pays for its own code and for all that it calls, except for these:
# every blk-mq driver must call them, and they do the block layer's work.
BLOCK_LAYER_CALLS = frozenset(
    {
        "blk_mq_start_request",
        "blk_mq_complete_request",
        "blk_mq_complete_request_remote",
        "blk_mq_end_request",
        "__blk_mq_end_request",
        "blk_mq_end_request_batch",
    }
)


@dataclass
class Profile:
    """What one driver executed in one case."""

    ios: int
    driver: Counter[Symbol] = field(default_factory=Counter)
    rest: Counter[Symbol] = field(default_factory=Counter)
    locked: Counter[Symbol] = field(default_factory=Counter)

    @classmethod
    def parse(cls, counts: str, symbols: Symbols, ios: int) -> "Profile":
        """Read a file that plugin.c wrote."""
        profile = cls(ios)
        for line in counts.splitlines():
            address, via, executed, locked = line.split()
            function = symbols[int(address, 16)]
            called = via != "0" and symbols[int(via, 16)].name not in BLOCK_LAYER_CALLS
            share = profile.driver if function.module or called else profile.rest
            share[function] += int(executed)
            profile.locked[function] += int(locked)
        return profile

    @property
    def modules(self) -> set[str]:
        """The modules whose code ran."""
        return {function.module for function in self.driver if function.module}

    def per_io(self, column: Column) -> float:
        """Return one figure of the table."""
        counts = {
            Column.KERNEL: self.driver + self.rest,
            Column.DRIVER: self.driver,
            Column.LOCKED: self.locked,
        }
        return counts[column].total() / self.ios
