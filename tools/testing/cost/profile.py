# SPDX-License-Identifier: GPL-2.0
"""The plugin's counts by function, and the rule for what the driver is charged."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cost.cases import Case, Column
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
# The way in for every interrupt but the CPU's own, such as its timer.
_DEVICE_INTERRUPT = "common_interrupt"


@dataclass
class Profile:
    """What one driver executed in one case."""

    ios: int
    driver: Counter[Symbol] = field(default_factory=Counter)
    rest: Counter[Symbol] = field(default_factory=Counter)
    locked: Counter[Symbol] = field(default_factory=Counter)
    lines: Counter[Symbol] = field(default_factory=Counter)
    #: The driver's own, so neither the interrupt controller's nor the IOMMU's.
    mmio: int = 0
    interrupts: int = 0

    @classmethod
    def parse(cls, counts: str, symbols: Symbols, ios: int) -> "Profile":
        """Read a file that plugin.c wrote."""
        profile = cls(ios)
        for line in counts.splitlines():
            address, via, executed, locked, mmio, lines = line.split()
            function = symbols[int(address, 16)]
            called = via != "0" and symbols[int(via, 16)].name not in BLOCK_LAYER_CALLS
            share = profile.driver if function.module or called else profile.rest
            share[function] += int(executed)
            profile.locked[function] += int(locked)
            profile.lines[function] += int(lines)
            if function.module or function.name.startswith("rust_helper_"):
                profile.mmio += int(mmio)
            if function.name == _DEVICE_INTERRUPT and symbols.is_entry(int(address, 16)):
                profile.interrupts += int(executed)
        return profile

    @property
    def modules(self) -> set[str]:
        """The modules whose code ran."""
        return {function.module for function in self.driver if function.module}

    def per_io(self, column: Column) -> float:
        """Return one figure of the table."""
        counts = {
            Column.KERNEL: self.driver.total() + self.rest.total(),
            Column.DRIVER: self.driver.total(),
            Column.LINES: self.lines.total(),
            Column.LOCKED: self.locked.total(),
            Column.MMIO: self.mmio,
            Column.INTERRUPTS: self.interrupts,
        }
        return counts[column] / self.ios


class Run(NamedTuple):
    """One driver's profiles."""

    driver: str
    profiles: Mapping[Case, Profile]


def ratio(baseline: Run, other: Run, case: Case, column: Column) -> float:
    """Return a run's cost as a multiple of the baseline's."""
    return other.profiles[case].per_io(column) / baseline.profiles[case].per_io(column)
