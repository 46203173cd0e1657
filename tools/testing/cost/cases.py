# SPDX-License-Identifier: GPL-2.0
"""What is measured, and what rnvme must reach in each case."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

KIB = 1024


class Column(Enum):
    """A figure per I/O."""

    KERNEL = "whole kernel"
    DRIVER = "driver and its calls"
    LINES = "cache lines"
    LOCKED = "locked"
    MMIO = "MMIO"
    INTERRUPTS = "interrupts"


@dataclass(frozen=True)
class Platform:
    """What it takes another boot to change."""

    cpus: int = 1
    iommu: bool = False


@dataclass(frozen=True)
class Case:
    """Rounds of I/O, each of which submits one batch and waits for all of it."""

    name: str
    operation: Literal["pread", "read", "write", "passthrough"]
    size: int
    limit: float
    """The most that rnvme may cost in the column that it is judged by, as a ratio to C."""
    batch: int = 32
    rounds: int = 16
    runs: int = 3
    """The cheapest counts. The host's timing can only add timer ticks and interrupts."""
    polled: bool = False
    huge_pages: bool = False
    platform: Platform = Platform()
    scales: str | None = None
    """A case with fewer queues or less depth, in which the driver must cost no less."""

    @property
    def ios(self) -> int:
        """The number of I/Os that are counted."""
        return self.batch * self.rounds

    @property
    def judged_by(self) -> Column:
        """The column that has a target."""
        return Column.KERNEL if self.repeats(Column.KERNEL) else Column.DRIVER

    def repeats(self, column: Column) -> bool:
        """Whether runs agree on a figure. The host's timing decides if a pread sleeps, and
        what idle CPUs do."""
        is_steady = self.operation != "pread" and self.platform.cpus == 1
        return is_steady or column in (Column.DRIVER, Column.MMIO, Column.INTERRUPTS)


_SMALL = Case("read-512", "read", 512, 0.92)
_LARGE = Case("read-128k", "read", 128 * KIB, 0.65, batch=8, runs=7)
_POLLED = Case("polled", "read", 4 * KIB, 0.98, polled=True)
_IOMMU = Platform(iommu=True)

CASES = (
    Case("pread-4k", "pread", 4 * KIB, 0.65, batch=1, rounds=256),
    _SMALL,
    Case("write-4k", "write", 4 * KIB, 0.92),
    Case("read-16k", "read", 16 * KIB, 0.80, runs=7),
    _LARGE,
    replace(_LARGE, name="huge-128k", limit=0.98, huge_pages=True),
    Case("passthru", "passthrough", 4 * KIB, 0.98),
    _POLLED,
    replace(_POLLED, name="depth-1023", batch=1023, rounds=2, scales=_POLLED.name),
    Case("passthru-1", "passthrough", 4 * KIB, 0.98, batch=1, runs=5, polled=True),
    Case("passthru-32", "passthrough", 4 * KIB, 0.98, polled=True),
    Case("iommu-4k", "read", 4 * KIB, 0.98, platform=_IOMMU),
    replace(_LARGE, name="iommu-128k", limit=0.98, platform=_IOMMU),
    replace(
        _SMALL, name="queues-16", limit=0.65, runs=5, platform=Platform(cpus=16), scales=_SMALL.name
    ),
)
