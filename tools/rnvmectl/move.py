# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl move`: gives one drive to the other driver, until the next boot."""

import errno
import os
import signal
from contextlib import suppress
from pathlib import Path

from common import binding
from common.cli import ToolError
from common.drive import (
    C_DRIVER,
    DRIVERS,
    PCI_DRIVERS,
    RNVME,
    RNVME_MODULE,
    Drive,
    driver_of,
    function_of,
    is_rnvme_idle,
    name_on_bus,
    read_attribute,
)
from common.system import LOCAL
from rnvmectl import explain, listing, replace


def _load_rnvme() -> None:
    try:
        # Without beside=1, rnvme would take every unbound drive, or refuse to load next to C.
        LOCAL.run("modprobe", RNVME, "beside=1")
    except ToolError as error:
        explain.require_loadable()
        if os.strerror(errno.EKEYREJECTED) in str(error):
            raise ToolError(f"the kernel does not trust rnvme's key: {explain.ENROL_KEY}") from None
        raise


def load(driver: str) -> None:
    """Load a driver unless it is loaded already."""
    if is_rnvme_idle():
        # An idle rnvme has no drive, and was loaded with parameters that do not suit a move.
        LOCAL.run("rmmod", RNVME)
    owns_names = read_attribute(RNVME_MODULE / "parameters/beside") == "N"
    if driver == C_DRIVER and (owns_names or name_on_bus(RNVME) == C_DRIVER):
        raise ToolError(
            "the C driver cannot be loaded while rnvme has its place: "
            "run 'rnvmectl restore', and boot again"
        )
    if (PCI_DRIVERS / name_on_bus(driver)).exists():
        return
    if driver == RNVME:
        _load_rnvme()
    elif replace.is_linked_for_running_kernel():
        # `modprobe nvme` would load rnvme's stand-in.
        LOCAL.run("/usr/lib/rnvme/load-c.sh")
    else:
        LOCAL.run("modprobe", "--ignore-install", C_DRIVER)


def _require_safe_to_unbind(function: Path) -> None:
    Drive.find(function.name, DRIVERS).require_one_path()
    binding.require_unused(LOCAL, function.name)


def _rebind_or_roll_back(function: Path, old: str | None, new: str) -> None:
    address = function.name
    old_override = binding.read_override(LOCAL, address)
    override = RNVME if name_on_bus(new) == RNVME else ""
    # A signal between the unbind and the bind would leave the drive without a driver.
    old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        binding.rebind(LOCAL, address, name_on_bus(new), override)
    except PermissionError:
        # The first write has failed, so there is nothing to roll back.
        raise
    except OSError as error:
        with suppress(OSError):
            binding.rebind(LOCAL, address, name_on_bus(old) if old else None, old_override)
        raise ToolError(
            f"{new} did not take {address} ({error.strerror}), which now has "
            f"{driver_of(function) or 'no driver'}; the kernel's log has the reason"
        ) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)


def move(name: str, driver: str) -> str:
    """Give a drive to a driver, and return a message for the user."""
    function = function_of(name)
    old = driver_of(function)
    if not listing.is_drive(function):
        raise ToolError(f"{function.name} is not an NVMe drive")
    if old not in (*DRIVERS, None):
        raise ToolError(f"{function.name} is in use by {old}")
    if old != driver:
        if old:
            _require_safe_to_unbind(function)
        load(driver)
    # If the drive had no driver, the one that was just loaded may have bound it already.
    if driver_of(function) != driver:
        if old:
            # Check again, since something may have opened the drive while the module loaded.
            _require_safe_to_unbind(function)
        _rebind_or_roll_back(function, old, driver)
    controller = Drive.find(function.name, [driver]).controller
    return f"{driver} has {function.name}, as {controller.name}."
