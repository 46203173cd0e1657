# SPDX-License-Identifier: GPL-2.0
"""Verified I/O to a shared disk, while its paths are reset, unplugged and changed in ANA state.

The seed determines the events. One path always stays usable, so the I/O must see no error. Resets
and probes run in the background, and overlap the events that follow them.
"""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from lab.guest import Guest
from lab.model import Ana, io
from lab.multipath import PATH_WARNINGS, Path, Subsystem
from stress.traffic import Load, Traffic

NAME = "paths"
#: The number of events in a full run.
EVENTS = 1000

# After this many events every job must have written again, and the I/O policy changes.
_BATCH = 20
_POLICIES = ("round-robin", "queue-depth", "numa")
_BATCH_SECONDS = 300
_STALL_SECONDS = 120
# The model holds each command for this long, so that most events find some in flight.
_LATENCY_MS = 10
# More commands than the traffic has in flight, so one of so many was submitted after an event.
_PROGRESS = 6

# The weights of the events. A probe costs as much as dozens of ANA changes, and each unplugging or
# persistent loss leads to one.
_ACTIONS = {"ana": 76, "reset": 19, "unplug": 2, "surprise": 3}
_STATES = {
    Ana.OPTIMIZED: 45,
    Ana.NON_OPTIMIZED: 20,
    Ana.INACCESSIBLE: 19,
    Ana.CHANGE: 14,
    Ana.PERSISTENT_LOSS: 2,
}


@dataclass
class _Target:
    """A path, and what the events have done to it."""

    path: Path
    state: Ana = Ana.OPTIMIZED
    is_plugged: bool = True
    #: Waits for the reset or the probe that was last started.
    pending: Callable[[], object] | None = None

    @property
    def is_usable(self) -> bool:
        return self.is_plugged and self.state.is_usable

    def settle(self) -> None:
        """Wait until the controller is neither being reset nor probed."""
        if self.pending:
            self.pending()
            self.pending = None

    def set_state(self, state: Ana, *, notice: bool = True) -> None:
        self.state = state
        self.path.model.set_ana_state(state, notice=notice)

    def reset(self) -> None:
        self.settle()
        model = self.path.model
        enables, wait = model.state().enables, self.path.start_reset()

        def finish() -> None:
            wait()
            assert model.state().enables > enables, "the controller was not reset"

        self.pending = finish

    def unplug(self, *, surprise: bool) -> None:
        # A reset that loses its controller would wait for the admin timeout.
        self.settle()
        self.path.unplug(surprise=surprise)
        self.is_plugged = False

    def plug(self, state: Ana) -> None:
        self.set_state(state)
        self.path.plug()
        self.is_plugged = True
        self.pending = self.path.wait_until_live


def _disturb(targets: list[_Target], rng: random.Random) -> str:
    """Cause one event, and return its kind."""
    target = rng.choice(targets)
    (action,) = rng.choices(list(_ACTIONS), list(_ACTIONS.values()))
    (state,) = rng.choices(list(_STATES), list(_STATES.values()))
    if not target.is_plugged:
        target.plug(state)
        return "plug"

    others = [other for other in targets if other is not target and other.is_usable]
    if not others:
        target.set_state(Ana.NON_OPTIMIZED if target.state == Ana.OPTIMIZED else Ana.OPTIMIZED)
        return "ana"
    # One of the others must be ready to take the I/O. One that is ready already saves the wait.
    min(others, key=lambda other: other.pending is not None).settle()

    # The specification lets no controller leave a persistent loss, so this one is replaced.
    if action in ("unplug", "surprise") or target.state == Ana.PERSISTENT_LOSS:
        surprise = action != "unplug"
        target.unplug(surprise=surprise)
        return "surprise" if surprise else "unplug"
    if action == "reset":
        target.reset()
        return "reset"
    if state == target.state:
        state = Ana.INACCESSIBLE if state == Ana.OPTIMIZED else Ana.OPTIMIZED
    # A status tells the host that a path has become unusable, but only a notice that it is back.
    notice = state.is_usable or rng.random() < 0.5
    target.set_state(state, notice=notice)
    return "ana" if notice else "silent ana"


def _wait_for_io(nvm: Subsystem, traffic: Traffic, paths: list[Path]) -> None:
    """Wait until these paths together have served some more I/O."""

    def served() -> int:
        states = [path.model.state() for path in paths]
        return sum(state.reads + state.writes for state in states)

    goal, deadline = served() + _PROGRESS, time.monotonic() + _STALL_SECONDS
    nvm.guest.vm.wait_until(lambda: served() >= goal or time.monotonic() > deadline, "I/O")
    if served() < goal:
        # A job may have failed. stop() then raises its error, which says more than this one.
        traffic.stop()
        raise AssertionError(f"no I/O goes through {[path.address for path in paths]}")


def _restore(targets: list[_Target]) -> None:
    """Make every path live and optimized."""
    for target in targets:
        if target.is_plugged:
            target.set_state(Ana.OPTIMIZED)
        else:
            target.plug(Ana.OPTIMIZED)
    for target in targets:
        target.settle()
        target.path.wait_for_ana_state(Ana.OPTIMIZED)


def run(guest: Guest, seed: int, events: int = EVENTS, *, is_direct: bool = False) -> Counter[str]:
    """Cause the events in a guest of `machines.multipath`, and return the count of each kind."""
    nvm, rng = Subsystem(guest, guest.machine.models), random.Random(seed)
    targets = [_Target(path) for path in nvm.paths]
    kinds: Counter[str] = Counter()
    for path in nvm.paths:
        path.model.inject(io().delay(_LATENCY_MS, times=None))
    with nvm.loaded():
        traffic = Traffic(guest, {guest.image(): nvm.disk()}, Load.LIGHT, is_direct=is_direct)
        policies = itertools.cycle(_POLICIES)
        for number in range(events):
            try:
                if number % _BATCH == 0:
                    guest.set_timeout(_BATCH_SECONDS)
                    traffic.wait_for_progress()
                    guest.check_log()
                    guest.allow_warnings(*PATH_WARNINGS)
                    nvm.set_iopolicy(next(policies))
                kinds[_disturb(targets, rng)] += 1
                _wait_for_io(nvm, traffic, nvm.paths)
            except Exception as error:
                error.add_note(f"at event {number + 1} of {NAME}, with seed {seed}")
                raise
        guest.set_timeout(_BATCH_SECONDS)
        _restore(targets)
        nvm.set_iopolicy("round-robin")
        for path in nvm.paths:
            _wait_for_io(nvm, traffic, [path])
        traffic.wait_for_progress()
        traffic.stop()
    guest.check_log()
    return kinds
