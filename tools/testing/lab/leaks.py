# SPDX-License-Identifier: GPL-2.0
"""Checking a guest for memory leaks with kmemleak."""

import time

from lab import kernel
from lab.errors import LabError
from lab.guest import Guest

_KMEMLEAK = "/sys/kernel/debug/kmemleak"
_MIN_AGE_SECONDS = 5


def check(guest: Guest) -> None:
    """Fail if the kernel has kmemleak and it finds something."""
    if not guest.machine.kmemleak:
        raise LabError("only a machine with kmemleak=True can be checked for leaks.")
    if not kernel.ensure(guest.machine.kernel).has("DEBUG_KMEMLEAK"):
        return
    # kmemleak reports an object only once it is old enough and unchanged between two scans.
    guest.write(_KMEMLEAK, "scan")
    time.sleep(_MIN_AGE_SECONDS)
    guest.write(_KMEMLEAK, "scan")
    if report := guest.read(_KMEMLEAK):
        raise LabError(f"kmemleak reports:\n{report[:8000]}")
