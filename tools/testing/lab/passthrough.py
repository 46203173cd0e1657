# SPDX-License-Identifier: GPL-2.0
"""Making ioctls and io_uring commands in a guest."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum

from lab.drivers import Driver
from lab.in_guest.passthrough import PYTHON
from lab.in_guest.passthrough.script import Outcome, Step, decode, encode
from lab.module import C_DRIVER


def start(
    driver: Driver, nodes: Mapping[str, str], steps: Sequence[Step]
) -> Callable[[], list[Outcome]]:
    """Start steps in one process, and return a function that waits for their outcomes.

    They name their nodes by the keys of `nodes`.
    """
    # The guest knows none of the host's enumerations.
    plain = [
        ([int(it) if isinstance(it, IntEnum) else it for it in step.command], *step[1:])
        for step in steps
    ]
    path = f"/tmp/steps-{uuid.uuid4()}"
    driver.guest.write(path, encode(((driver.name, driver.pci_address()), dict(nodes), plain)))
    job = driver.guest.start(*PYTHON, "passthrough.script", path)
    return lambda: [Outcome(*fields) for fields in decode(job.wait().stdout)]


def run(driver: Driver, nodes: Mapping[str, str], steps: Sequence[Step]) -> list[Outcome]:
    """Carry out steps, as `start` does."""
    return start(driver, nodes, steps)()


def expect_resets(driver: Driver) -> None:
    """Let the next check pass C's ringing of a doorbell on a controller that it has disabled."""
    if driver.name == C_DRIVER:
        driver.guest.expect_log("pci_nvme_ub_db_wr_invalid_cq")


def wait_for_last_close(driver: Driver) -> None:
    """Wait until the kernel, in its own time, has closed the files of dead rings."""
    references = f"/sys/module/{driver.name}/refcnt"
    driver.guest.vm.wait_until(lambda: driver.guest.read(references) == "0", "the last close")


def unload(driver: Driver) -> None:
    """Unload the driver once no dead ring holds it."""
    wait_for_last_close(driver)
    driver.unload()
