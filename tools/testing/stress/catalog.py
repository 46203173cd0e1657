# SPDX-License-Identifier: GPL-2.0
"""Every disturbance, and how to run one."""

from collections.abc import Callable
from dataclasses import dataclass

from stress import faults, power, removal, resets, scarcity
from stress.rig import Rig

# Enough for the slowest disturbance on a debug kernel and a busy host.
_ROUND_SECONDS = 600


@dataclass(frozen=True)
class Disturbance:
    """Something that happens to a machine under traffic, and asserts that it did."""

    act: Callable[[Rig], None]
    #: How often a full run repeats it.
    rounds: int

    @property
    def name(self) -> str:
        """What tests and the command line call it."""
        return self.act.__name__

    def run(self, rig: Rig, rounds: int = 1) -> None:
        """Disturb, and check the log after each round."""
        for number in range(1, rounds + 1):
            rig.guest.allow(_ROUND_SECONDS)
            try:
                self.act(rig)
                rig.check_log()
            except Exception as error:
                error.add_note(f"in round {number} of {self.name}")
                raise


#: Traffic must not notice these.
IN_PLACE = (
    Disturbance(resets.reset, 200),
    Disturbance(resets.flr, 30),
    Disturbance(resets.aer_nonfatal, 10),
    Disturbance(resets.aer_fatal, 10),
    Disturbance(faults.stall, 4),
    Disturbance(faults.fake_timeout, 5),
    Disturbance(faults.lost_interrupt, 3),
    Disturbance(faults.bus_master_off, 3),
    Disturbance(faults.memory_off, 3),
    Disturbance(faults.media_error, 20),
    Disturbance(scarcity.cpu_hotplug, 10),
    Disturbance(scarcity.swap, 2),
    Disturbance(scarcity.out_of_memory, 10),
    Disturbance(power.s2idle, 10),
    Disturbance(power.s3, 5),
    Disturbance(power.hibernate, 2),
)

#: These end the traffic. Five of them unplug the drive, 50 times in all.
REMOVALS = (
    Disturbance(removal.reload, 100),
    Disturbance(removal.rebind, 100),
    Disturbance(removal.unplug, 15),
    Disturbance(removal.surprise, 15),
    Disturbance(removal.surprise_mounted, 5),
    Disturbance(removal.surprise_in_reset, 10),
    Disturbance(removal.surprise_in_probe, 5),
    Disturbance(removal.failed_reset, 2),
)

#: These end the kernel.
RESTARTS = (
    Disturbance(power.kexec, 2),
    Disturbance(power.reboot, 1),
    Disturbance(power.power_off, 1),
)

ALL = {each.name: each for each in (*IN_PLACE, *REMOVALS, *RESTARTS)}
