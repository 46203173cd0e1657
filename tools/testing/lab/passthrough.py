# SPDX-License-Identifier: GPL-2.0
"""Sending passthrough commands from a guest, by ioctl or io_uring."""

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

    A step names its device node by a key of `nodes`, whose values are paths.
    """
    # The guest cannot import the host's enumerations, so send their values.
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
    """Allow a doorbell write to a disabled controller, which the C driver makes in a reset."""
    if driver.name == C_DRIVER:
        driver.guest.allow_warnings("pci_nvme_ub_db_wr_invalid_cq")


def wait_for_last_close(driver: Driver) -> None:
    """Wait until the module is unused. io_uring closes the files of a ring asynchronously."""
    references = f"/sys/module/{driver.name}/refcnt"
    driver.guest.vm.wait_until(lambda: driver.guest.read(references) == "0", "the last close")


def unload(driver: Driver) -> None:
    """Unload the driver once io_uring has closed its files."""
    wait_for_last_close(driver)
    driver.unload()
