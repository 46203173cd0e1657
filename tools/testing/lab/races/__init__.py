# SPDX-License-Identifier: GPL-2.0
"""Provokes races in a guest that runs the debug kernel, with the kernel module in races.c."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import kernel, module
from lab.guest import Guest

_SOURCE = Path(__file__).parent
_PARAMETERS = "/sys/module/races/parameters"


@contextmanager
def _loaded(guest: Guest, *parameters: str) -> Iterator[None]:
    built = module.build_helper(kernel.ensure(guest.machine.kernel), _SOURCE)
    guest.write("/tmp/races.ko", built.read_bytes())
    guest.run("insmod", "/tmp/races.ko", *parameters)
    yield
    # A task that was held keeps a reference to the module until the probed function returns.
    guest.vm.wait_until(lambda: guest.read("/sys/module/races/refcnt") == "0", "the held task")
    guest.run("rmmod", "races")


@contextmanager
def preempting(guest: Guest, function: str, task: str) -> Iterator[Callable[[], None]]:
    """Stop a task at the entry of a kernel function, as if preempted, until the block ends.

    Only a task whose name starts with `task` is stopped, and only the first. The `with` block gets
    a function that waits until that has happened.
    """
    held = f"{_PARAMETERS}/held"
    with _loaded(guest, f"function={function}", f"task={task}"):
        yield lambda: guest.vm.wait_until(lambda: guest.read(held) == "Y", f"a task in {function}")
        guest.write(held, "N")


@contextmanager
def reporting_errors(guest: Guest, address: str) -> Iterator[Callable[[], int]]:
    """Keep calling the PCI error handlers of the driver that is bound to an address.

    The `with` block gets a function that returns the number of errors reported so far.
    """
    with _loaded(guest, f"device={address}"):
        yield lambda: int(guest.read(f"{_PARAMETERS}/reports"))
