# SPDX-License-Identifier: GPL-2.0
"""The workloads that are measured, each with the limit that rnvme must meet."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

KIB = 1024


class Column(Enum):
    """A quantity that is counted per I/O. The value is its heading in the table."""

    KERNEL = "whole kernel"
    DRIVER = "driver and its calls"
    LINES = "cache lines"
    LOCKED = "locked"
    MMIO = "MMIO"
    INTERRUPTS = "interrupts"


@dataclass(frozen=True)
class Platform:
    """The settings of the guest machine. Cases with the same platform share a boot."""

    cpus: int = 1
    iommu: Literal["strict", "lazy"] | None = None
    #: Whether two controllers share the namespace, so that I/O goes through a head disk.
    is_shared: bool = False
    #: Whether the drive takes so long over a command that polls find nothing.
    is_slow: bool = False
    #: Whether the disk keeps data, and the I/O goes to a file on ext4.
    has_ext4: bool = False


@dataclass(frozen=True)
class Case:
    """A workload. It runs in rounds, each of which submits a batch and waits for all of it."""

    name: str
    operation: Literal["pread", "read", "write", "passthrough", "libaio", "buffered", "empty-poll"]
    #: The size of each I/O in bytes.
    size: int
    #: The highest ratio of rnvme's count to the C driver's that passes, in target_column.
    limit: float
    batch: int = 32
    rounds: int = 16
    #: How often the case runs. The lowest count is kept, since the host's timing can only add
    #: timer ticks and interrupts.
    runs: int = 3
    polled: bool = False
    huge_pages: bool = False
    platform: Platform = Platform()
    #: The name of the same case with fewer queues or less depth. This one must cost no more.
    smaller_case: str | None = None

    @property
    def ios(self) -> int:
        """The number of I/Os that are counted."""
        return self.batch * self.rounds

    @property
    def can_be_timed(self) -> bool:
        """Whether User-Mode Linux and the null controller have all that the case needs."""
        is_plain = self.platform in (Platform(), Platform(is_shared=True))
        return is_plain and not self.huge_pages

    @property
    def target_column(self) -> Column:
        """The column that `limit` applies to: the whole kernel, if that count is repeatable."""
        # Nearly all of an empty poll is its system call.
        is_telling = self.is_repeatable(Column.KERNEL) and self.operation != "empty-poll"
        return Column.KERNEL if is_telling else Column.DRIVER

    def is_repeatable(self, column: Column) -> bool:
        """Return whether a column has the same value in every run.

        The host's timing decides whether a pread sleeps, and what idle CPUs do. In such cases,
        only the counts of the driver's own work are repeatable.
        """
        if column in (Column.DRIVER, Column.MMIO, Column.INTERRUPTS):
            return True
        return self.operation not in ("pread", "buffered") and self.platform.cpus == 1


_SMALL = Case("read-512", "read", 512, 0.92)
_LARGE = Case("read-128k", "read", 128 * KIB, 0.65, batch=8, runs=7)
_POLLED = Case("polled", "read", 4 * KIB, 0.98, polled=True)
_IOMMU = Platform(iommu="strict")
_LAZY = Platform(iommu="lazy")
_SLOW = Platform(is_slow=True)
_SHARED = Platform(is_shared=True)

CASES = (
    Case("pread-4k", "pread", 4 * KIB, 0.65, batch=1, rounds=256),
    Case("read-1", "read", 4 * KIB, 1.0, batch=1, rounds=256),
    _SMALL,
    Case("write-4k", "write", 4 * KIB, 0.92),
    Case("read-16k", "read", 16 * KIB, 0.80, runs=7),
    _LARGE,
    replace(_LARGE, name="huge-128k", limit=0.98, huge_pages=True),
    Case("libaio", "libaio", 4 * KIB, 1.0),
    Case("ext4", "buffered", 4 * KIB, 1.0, platform=Platform(has_ext4=True)),
    Case("passthru", "passthrough", 4 * KIB, 0.56),
    _POLLED,
    replace(_POLLED, name="depth-1023", batch=1023, rounds=2, smaller_case=_POLLED.name),
    replace(_POLLED, name="polled-1", batch=1, runs=5),
    Case("passthru-1", "passthrough", 4 * KIB, 0.60, batch=1, runs=5, polled=True),
    Case("passthru-32", "passthrough", 4 * KIB, 0.56, polled=True),
    Case("iommu-4k", "read", 4 * KIB, 0.86, platform=_IOMMU),
    replace(_LARGE, name="iommu-128k", limit=0.92, platform=_IOMMU),
    Case("lazy-4k", "read", 4 * KIB, 1.0, platform=_LAZY),
    Case("lazy-16k", "read", 16 * KIB, 0.86, runs=7, platform=_LAZY),
    replace(_LARGE, name="lazy-128k", limit=0.92, platform=_LAZY),
    Case("empty-poll", "empty-poll", 4 * KIB, 1.0, 1, 64, polled=True, platform=_SLOW),
    replace(
        _SMALL,
        name="queues-16",
        limit=0.65,
        runs=5,
        platform=Platform(cpus=16),
        smaller_case=_SMALL.name,
    ),
    replace(_SMALL, name="shared-512", runs=7, platform=_SHARED),
    Case("shared-write", "write", 4 * KIB, 0.92, runs=7, platform=_SHARED),
    Case("shared-pass", "passthrough", 4 * KIB, 0.62, platform=_SHARED),
)
