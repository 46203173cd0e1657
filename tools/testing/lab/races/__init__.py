# SPDX-License-Identifier: GPL-2.0
"""Provoking races in a guest with the debug kernel, through the module in this folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import cache, kernel, progress
from lab.guest import Guest

_SOURCE = Path(__file__).parent
_PARAMETERS = "/sys/module/races/parameters"


def _build(guest: Guest) -> bytes:
    target = kernel.ensure(guest.machine.kernel)

    def build(folder: Path) -> None:
        options = (f"M={_SOURCE}", f"MO={folder}", "KCFLAGS=-Werror", "modules")
        argv: progress.Argv = [*target.recipe.make, "-C", target.tree, *options]
        progress.step("building races.ko", argv, folder / "log")

    stage = cache.Stage.of("races", target.tree.name, (_SOURCE / "races.c").read_text())
    return (stage.ensure(build) / "races.ko").read_bytes()


@contextmanager
def _loaded(guest: Guest, *parameters: str) -> Iterator[None]:
    guest.write("/tmp/races.ko", _build(guest))
    guest.run("insmod", "/tmp/races.ko", *parameters)
    yield
    guest.vm.wait_until(lambda: guest.read("/sys/module/races/refcnt") == "0", "the held task")
    guest.run("rmmod", "races")


@contextmanager
def preempting(guest: Guest, function: str, task: str) -> Iterator[Callable[[], None]]:
    """Hold the first task whose name starts so in a function, until the block ends.

    The block gets a function that waits until a task is being held.
    """
    held = f"{_PARAMETERS}/held"
    with _loaded(guest, f"function={function}", f"task={task}"):
        yield lambda: guest.vm.wait_until(lambda: guest.read(held) == "Y", f"a task in {function}")
        guest.write(held, "N")


@contextmanager
def reporting_errors(guest: Guest, address: str) -> Iterator[Callable[[], int]]:
    """Keep calling the error handlers of a function's driver, and give the block their count."""
    with _loaded(guest, f"device={address}"):
        yield lambda: int(guest.read(f"{_PARAMETERS}/reports"))
