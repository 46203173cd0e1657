# SPDX-License-Identifier: GPL-2.0
"""Scripted faults for the model.

`admin` or `io` selects commands, and a method of the result says what happens to them. For example,
`io(Io.READ, lba=8).fail(status, times=2)` fails the next two reads of block 8.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Fault:
    """An action for some commands. If several faults match a command, the first one applies."""

    pattern: "Pattern"
    action: Mapping[str, object]
    #: The number of commands that it applies to, or None for no limit.
    times: int | None = 1
    skip: int = 0

    def after(self, count: int) -> "Fault":
        """Let this many matching commands pass first."""
        return replace(self, skip=count)


@dataclass(frozen=True)
class Pattern:
    """The commands that a fault applies to. A field that is None matches any command."""

    admin: bool
    opcode: int | None = None
    nsid: int | None = None
    selector: int | None = None
    lba: int | None = None

    def _fault(self, name: str, times: int | None, **details: object) -> Fault:
        return Fault(self, {"name": name, **details}, times)

    def fail(self, status: int, times: int | None = 1) -> Fault:
        """Complete the command with a status, unexecuted. CRD is cleared unless ACRE is set."""
        return self._fault("fail", times, status=status)

    def hold(self, times: int | None = 1) -> Fault:
        """Hold the command until `Model.release`. Its buffers must stay mapped meanwhile."""
        return self._fault("hold", times)

    def drop(self, times: int | None = 1) -> Fault:
        """Execute the command, and never post its completion."""
        return self._fault("drop", times)

    def delay(self, ms: int, times: int | None = 1) -> Fault:
        """Execute the command after a delay."""
        return self._fault("delay", times, ms=ms)

    def repeat(self, times: int | None = 1) -> Fault:
        """Post the command's completion twice."""
        return self._fault("repeat", times)

    def spurious_completion(self, command_id: int | None = None, times: int | None = 1) -> Fault:
        """First post an error for another command id, by default a recently completed one."""
        return self._fault("spurious_completion", times, id=command_id)

    def tear(self, ms: int, times: int | None = 1) -> Fault:
        """Interrupt with a wrong entry under the old phase tag, and post the real one later."""
        return self._fault("tear", times, ms=ms)

    def lose_interrupt(self, times: int | None = 1) -> Fault:
        """Post the command's completion without an interrupt."""
        return self._fault("lose_interrupt", times)

    def finish_at_deletion(self, times: int | None = 1) -> Fault:
        """Hold the command until Delete SQ, and its interrupt until Delete CQ has taken effect."""
        return self._fault("finish_at_deletion", times)

    def surprise_remove(self) -> Fault:
        """Take the drive off the bus when it fetches the command."""
        return self._fault("surprise_remove", 1)


def admin(
    opcode: int | None = None, selector: int | None = None, *, nsid: int | None = None
) -> Pattern:
    """Select admin commands. `selector` is dword 10's low byte: a CNS, feature, log or queue."""
    return Pattern(admin=True, opcode=opcode, nsid=nsid, selector=selector)


def io(opcode: int | None = None, *, nsid: int | None = None, lba: int | None = None) -> Pattern:
    """Select I/O commands. `lba` is their first block."""
    return Pattern(admin=False, opcode=opcode, nsid=nsid, lba=lba)
