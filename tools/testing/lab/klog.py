# SPDX-License-Identifier: GPL-2.0
"""Reading a guest's kernel log, and deciding what in it is a failure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

WARNING = 4
# Given to a line that did not come from printk.
_NO_LEVEL = 7

#: Patterns for the messages that the kernel logs when I/O fails.
IO_ERRORS = (
    r"error,? (on )?dev nvme",
    r"nvme[\dc]+n\d+: .* @ LBA",
    "callbacks suppressed",
    "no path is left",
)

_RECORD = re.compile(r"<(\d+)>\[ *[\d.]+\] ?(.*)")

# Bug reports. They fail a test at any log level, even during boot, and no test can allow them.
_FATAL = re.compile(
    r"WARNING:|BUG[: ]|Oops|Call Trace:|Kernel panic|panicked at|KASAN:|UBSAN:"
    r"|blocked for more than|nobody cared|suspected memory leaks"
    r"|DMA-API: .*device driver"
    # A fault at address 0 is no bug: a vendor command that transfers more than its buffer
    # holds makes the drive follow a PRP entry of 0.
    r"|DMAR:.*fault (index|addr (?!0x0 ))"
)

# Warnings that result from loading a module, or from emulating a CPU on a busy host.
_HARMLESS = re.compile(
    r"loading out-of-tree module taints kernel|hrtimer: interrupt took|clocksource:"
    r"|sched: DL replenish lagged|workqueue: .* hogged CPU|hpet: Lost \d+ RTC interrupts"
)

# An OOM kill prints a stack trace, and so does its victim if it then faults in a page.
_OOM = re.compile(r"invoked oom-killer|page allocation failure: .*\(GFP_HIGHUSER_MOVABLE")


@dataclass(frozen=True)
class Record:
    """One line of the console."""

    level: int
    text: str


def parse(console: str) -> list[Record]:
    """Split a console written with console_msg_format=syslog."""
    matches = ((line, _RECORD.search(line)) for line in console.splitlines())
    return [Record(int(m[1]) & 7, m[2]) if m else Record(_NO_LEVEL, line) for line, m in matches]


def _without_oom_traces(records: Iterable[Record]) -> Iterator[Record]:
    """Drop the "Call Trace:" lines of an OOM kill, since they report no bug."""
    trace_follows = False
    for record in records:
        if trace_follows and "Call Trace:" in record.text:
            trace_follows = False
            continue
        trace_follows |= bool(_OOM.search(record.text))
        yield record


def complaints(records: Iterable[Record], expected: Sequence[str] = ()) -> list[str]:
    """Return every bug report, and every warning or worse that no expected pattern matches."""
    return [
        record.text
        for record in _without_oom_traces(records)
        if _FATAL.search(record.text)
        or (
            record.level <= WARNING
            and not _HARMLESS.search(record.text)
            and not any(re.search(pattern, record.text) for pattern in expected)
        )
    ]
