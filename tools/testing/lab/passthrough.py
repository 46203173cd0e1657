# SPDX-License-Identifier: GPL-2.0
"""Making ioctls and io_uring commands in a guest."""

from collections.abc import Mapping, Sequence

from lab.drivers import Driver
from lab.in_guest.passthrough import PYTHON
from lab.in_guest.passthrough.script import Outcome, Step, decode, encode
from lab.module import C_DRIVER


def run(driver: Driver, nodes: Mapping[str, str], steps: Sequence[Step]) -> list[Outcome]:
    """Carry out steps in one process. They name their nodes by the keys of `nodes`."""
    plain = [((int(step.call.request), *step.call[1:]), *step[1:]) for step in steps]
    script = encode(((driver.name, driver.pci_address()), dict(nodes), plain))
    output = driver.guest.run(*PYTHON, "passthrough.script", stdin=script).stdout
    return [Outcome(*fields) for fields in decode(output)]


def expect_resets(driver: Driver) -> None:
    """Let the next check pass C's ringing of a doorbell on a controller that it has disabled."""
    if driver.name == C_DRIVER:
        driver.guest.expect_log("pci_nvme_ub_db_wr_invalid_cq")


def unload(driver: Driver) -> None:
    """Unload the driver once the kernel, in its own time, has closed the files of dead rings."""
    references = f"/sys/module/{driver.name}/refcnt"
    driver.guest.vm.wait_until(lambda: driver.guest.read(references) == "0", "the last close")
    driver.unload()
