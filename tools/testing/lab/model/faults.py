# SPDX-License-Identifier: GPL-2.0
"""Scripted faults, such as `io(Io.READ, lba=8).fail(status, times=2)`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Fault:
    """What becomes of some commands. The first fault that picks a command decides."""

    pattern: "Pattern"
    action: Mapping[str, object]
    #: The number of commands that it picks, or None for all.
    times: int | None = 1
    skip: int = 0

    def after(self, count: int) -> "Fault":
        """Let this many commands pass first."""
        return replace(self, skip=count)


@dataclass(frozen=True)
class Pattern:
    """Which commands a fault picks. None matches anything."""

    admin: bool
    opcode: int | None = None
    nsid: int | None = None
    selector: int | None = None
    lba: int | None = None

    def _then(self, name: str, times: int | None, **details: object) -> Fault:
        return Fault(self, {"name": name, **details}, times)

    def fail(self, status: int, times: int | None = 1) -> Fault:
        """End it with a status, without running it. A retry delay shows only with ACRE."""
        return self._then("fail", times, status=status)

    def hold(self, times: int | None = 1) -> Fault:
        """Do not run it until `Model.release`. Its buffers must stay mapped meanwhile."""
        return self._then("hold", times)

    def drop(self, times: int | None = 1) -> Fault:
        """Run it, and never post its completion."""
        return self._then("drop", times)

    def delay(self, ms: int, times: int | None = 1) -> Fault:
        """Run it later."""
        return self._then("delay", times, ms=ms)

    def repeat(self, times: int | None = 1) -> Fault:
        """Post its completion twice."""
        return self._then("repeat", times)

    def spurious_completion(self, command_id: int | None = None, times: int | None = 1) -> Fault:
        """First post an error for another id: by default, that of a command which has ended."""
        return self._then("spurious_completion", times, id=command_id)

    def tear(self, ms: int, times: int | None = 1) -> Fault:
        """Interrupt while its slot holds rubbish under the old phase, and complete it later."""
        return self._then("tear", times, ms=ms)

    def lose_interrupt(self, times: int | None = 1) -> Fault:
        """Complete it without an interrupt."""
        return self._then("lose_interrupt", times)

    def finish_at_deletion(self, times: int | None = 1) -> Fault:
        """Complete it at Delete SQ, and interrupt only once Delete CQ has taken effect."""
        return self._then("finish_at_deletion", times)

    def surprise_remove(self) -> Fault:
        """Fall off the bus."""
        return self._then("surprise_remove", 1)


def admin(
    opcode: int | None = None, selector: int | None = None, *, nsid: int | None = None
) -> Pattern:
    """Pick admin commands. The selector is dword 10's low byte: a CNS, feature, log or queue."""
    return Pattern(admin=True, opcode=opcode, nsid=nsid, selector=selector)


def io(opcode: int | None = None, *, nsid: int | None = None, lba: int | None = None) -> Pattern:
    """Pick I/O commands."""
    return Pattern(admin=False, opcode=opcode, nsid=nsid, lba=lba)
