# SPDX-License-Identifier: GPL-2.0
"""Resolves kernel addresses to functions, using /proc/kallsyms."""

import re
import subprocess
from bisect import bisect_right
from typing import NamedTuple

_TEXT_SYMBOL = re.compile(r"^([0-9a-f]+) [tTwW] ([^\t\n]+)(?:\t\[(\w+)\])?$", re.MULTILINE)


def demangle(text: str) -> str:
    """Make the Rust symbols in a text readable."""
    return subprocess.check_output(["llvm-cxxfilt"], input=text, text=True)


class Symbol(NamedTuple):
    """A function. `module` is None for one that is built into the kernel."""

    name: str
    module: str | None = None


class Symbols:
    """The functions of a running kernel and its modules."""

    def __init__(self, kallsyms: str) -> None:
        self._at: dict[int, Symbol] = {}
        for address, name, module in _TEXT_SYMBOL.findall(kallsyms):
            # If an address has several names, kallsyms lists the preferred one first.
            self._at.setdefault(int(address, 16), Symbol(name, module or None))
        self._starts = sorted(self._at)

    def is_entry(self, address: int) -> bool:
        """Return whether a function starts at an address."""
        return address in self._at

    def __getitem__(self, address: int) -> Symbol:
        """Return the function that contains an address."""
        index = bisect_right(self._starts, address)
        if not index:
            return Symbol(f"{address:#x}")
        return self._at[self._starts[index - 1]]
