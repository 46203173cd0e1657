# SPDX-License-Identifier: GPL-2.0
"""What is measured, and what rnvme must reach in each case."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

KIB = 1024


class Column(Enum):
    """A figure per I/O."""

    KERNEL = "whole kernel"
    DRIVER = "driver and its calls"
    LOCKED = "locked"


@dataclass(frozen=True)
class Case:
    """Rounds of I/O, each of which submits one batch and waits for all of it."""

    name: str
    title: str
    operation: Literal["pread", "read", "write", "passthrough"]
    size: int
    batch: int
    rounds: int
    judged_by: Column
    limit: float = 1.00
    """The most that rnvme may cost in that column, as a ratio to C."""

    @property
    def ios(self) -> int:
        """The number of I/Os that are counted."""
        return self.batch * self.rounds

    def repeats(self, column: Column) -> bool:
        """Whether runs agree on a figure. The host's timing decides if a pread sleeps."""
        return self.operation != "pread" or column is Column.DRIVER


CASES = (
    Case("pread-4k", "4 KiB pread, depth 1", "pread", 4 * KIB, 1, 1024, Column.DRIVER),
    Case("read-512", "512 B read, batches of 32", "read", 512, 32, 128, Column.KERNEL),
    Case("write-4k", "4 KiB write, batches of 32", "write", 4 * KIB, 32, 128, Column.KERNEL),
    Case("read-16k", "16 KiB read, batches of 32", "read", 16 * KIB, 32, 128, Column.KERNEL),
    Case("read-128k", "128 KiB read, batches of 8", "read", 128 * KIB, 8, 128, Column.KERNEL),
    Case("passthru", "4 KiB ng read, batches of 32", "passthrough", 4096, 32, 128, Column.KERNEL),
)
