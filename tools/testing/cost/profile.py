# SPDX-License-Identifier: GPL-2.0
"""Sums the plugin's counts by function, and splits them between the driver and the kernel."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cost.cases import Case, Column
from cost.symbols import Symbol, Symbols

# The driver's count covers its own code and every kernel function that it calls, except for these.
# Every blk-mq driver must call them, and they do the block layer's work.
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
# The kernel enters this function once for each device interrupt, but not for timer ticks or IPIs.
_DEVICE_INTERRUPT = "common_interrupt"


@dataclass
class Profile:
    """The counts of one driver in one case. They are totals over all `ios` I/Os."""

    ios: int
    #: The instructions that count as the driver's, by function.
    driver: Counter[Symbol] = field(default_factory=Counter)
    #: All other instructions of the kernel.
    rest: Counter[Symbol] = field(default_factory=Counter)
    #: Instructions with a LOCK prefix, explicit or implied.
    locked: Counter[Symbol] = field(default_factory=Counter)
    #: Cache lines. In each round, a line counts for the first function that touches it.
    lines: Counter[Symbol] = field(default_factory=Counter)
    #: MMIO accesses by the driver. Those to the interrupt controller and the IOMMU do not count.
    mmio: int = 0
    interrupts: int = 0

    @classmethod
    def parse(cls, counts: str, symbols: Symbols, ios: int) -> "Profile":
        """Read a file that plugin.c wrote."""
        profile = cls(ios)
        for line in counts.splitlines():
            address, call_target, executed, locked, mmio, lines = line.split()
            function = symbols[int(address, 16)]
            called = (
                call_target != "0" and symbols[int(call_target, 16)].name not in BLOCK_LAYER_CALLS
            )
            share = profile.driver if function.module or called else profile.rest
            share[function] += int(executed)
            profile.locked[function] += int(locked)
            profile.lines[function] += int(lines)
            # Rust code reaches readl() and writel() through helpers in the kernel.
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
        """Return a column's count, divided by the number of I/Os."""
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
    """The profiles of one driver, by case."""

    driver: str
    profiles: Mapping[Case, Profile]


def ratio(baseline: Run, other: Run, case: Case, column: Column) -> float:
    """Return a run's cost as a multiple of the baseline's."""
    return other.profiles[case].per_io(column) / baseline.profiles[case].per_io(column)
