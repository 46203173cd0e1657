# SPDX-License-Identifier: GPL-2.0
"""The list of disturbances, with the number of rounds that each has in a full run."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from stress import faults, power, removal, resets, resources
from stress.harness import Harness

# The time limit of one round. It suits the slowest disturbance on a debug kernel and a busy host.
_ROUND_SECONDS = 600


@dataclass(frozen=True)
class Disturbance:
    """An event, such as a reset or a hot removal, that the driver must handle under I/O."""

    #: Causes the event once, and asserts that it happened and was handled.
    action: Callable[[Harness], None]
    #: How often a full run repeats it.
    rounds: int

    @property
    def name(self) -> str:
        """Its name in test ids and on the command line."""
        return self.action.__name__

    def run(self, harness: Harness, rounds: int = 1) -> None:
        """Cause the event `rounds` times, and check the kernel log after each."""
        for number in range(1, rounds + 1):
            harness.guest.set_timeout(_ROUND_SECONDS)
            try:
                self.action(harness)
                harness.check_log()
            except Exception as error:
                error.add_note(f"in round {number} of {self.name}")
                raise


#: The disks stay in place during these, and the background I/O must see no error.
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
    Disturbance(resources.cpu_hotplug, 10),
    Disturbance(resources.swap, 2),
    Disturbance(resources.out_of_memory, 10),
    Disturbance(power.s2idle, 10),
    Disturbance(power.s3, 5),
    Disturbance(power.hibernate, 2),
)

#: These remove the disks, which ends the background I/O, and then bring them back.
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

#: These boot a new kernel.
RESTARTS = (
    Disturbance(power.kexec, 2),
    Disturbance(power.reboot, 1),
    Disturbance(power.power_off, 1),
)

ALL = {each.name: each for each in (*IN_PLACE, *REMOVALS, *RESTARTS)}


def soak_order(seed: int) -> Iterator[Disturbance]:
    """Yield disturbances without end, in shuffled batches so that none is left out for long."""
    rng = random.Random(seed)
    while True:
        # A restart discards any damage that has built up in the kernel, so a batch has only one.
        batch = [*IN_PLACE * 2, *REMOVALS, rng.choice(RESTARTS)]
        rng.shuffle(batch)
        yield from batch
