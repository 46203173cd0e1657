# SPDX-License-Identifier: GPL-2.0
"""Moving one drive from one driver to the other."""

import signal
from contextlib import suppress
from pathlib import Path

from check_drive.claim import claimed
from check_drive.drive import (
    C_DRIVER,
    DRIVERS,
    RNVME,
    Drive,
    RefusalError,
    attribute,
    driver_of,
    function_of,
    is_rnvme_idle,
    name_on_bus,
)
from rnvmectl import listing, programs, replacement

_PCI_DRIVERS = Path("/sys/bus/pci/drivers")
_BESIDE = Path("/sys/module/rnvme/parameters/beside")


def _load(driver: str) -> None:
    if is_rnvme_idle():
        programs.run("rmmod", RNVME)
    if driver == C_DRIVER and attribute(_BESIDE) == "N":
        raise RefusalError(
            "the C driver cannot be loaded while rnvme has its place: "
            "run 'rnvmectl restore', and boot again"
        )
    if (_PCI_DRIVERS / name_on_bus(driver)).exists():
        return
    if driver == RNVME:
        # Otherwise it would take every drive that has no driver, or refuse to load.
        programs.run("modprobe", RNVME, "beside=1")
    elif replacement.has_stand_ins():
        programs.run("/usr/lib/rnvme/load-c.sh")
    else:
        programs.run("modprobe", "--ignore-install", C_DRIVER)


def _refuse_if_needed(function: Path) -> None:
    drive = Drive.find(function.name, DRIVERS)
    drive.require_one_path()
    with claimed(drive, writable=False):
        pass


def _bind(function: Path, driver: str | None, override: str) -> None:
    # The line feed alone clears it.
    (function / "driver_override").write_text(f"{override}\n")
    if driver_of(function):
        (function / "driver/unbind").write_text(function.name)
    if driver:
        (_PCI_DRIVERS / name_on_bus(driver) / "bind").write_text(function.name)


def _switch(function: Path, old: str | None, new: str) -> None:
    override = attribute(function / "driver_override").replace("(null)", "")
    # No signal may leave the drive without a driver.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        _bind(function, new, RNVME if name_on_bus(new) == RNVME else "")
    except PermissionError:
        raise
    except OSError as error:
        with suppress(OSError):
            _bind(function, old, override)
        raise RefusalError(
            f"{new} did not take {function.name} ({error.strerror}), which now has "
            f"{driver_of(function) or 'no driver'}; the kernel's log has the reason"
        ) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def move(name: str, driver: str) -> str:
    """Give a drive to a driver, and return what there is to say about it."""
    function = function_of(name)
    old = driver_of(function)
    if not listing.is_drive(function):
        raise RefusalError(f"{function.name} is not an NVMe drive")
    if old not in (*DRIVERS, None):
        raise RefusalError(f"{function.name} is in use by {old}")
    if old != driver:
        if old:
            _refuse_if_needed(function)
        _load(driver)
    # A driver that has just been loaded may have taken it.
    if driver_of(function) != driver:
        # Loading takes long enough for someone to have opened it.
        if old:
            _refuse_if_needed(function)
        _switch(function, old, driver)
    controller = Drive.find(function.name, [driver]).controller
    return f"{driver} has {function.name}, as {controller.name}."
