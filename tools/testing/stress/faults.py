# SPDX-License-Identifier: GPL-2.0
"""A drive that is slow, deaf or damaged."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from lab.klog import IO_ERRORS
from lab.machine import KIB
from stress import machines
from stress.rig import Rig

#: The cause that rnvme gives for a reset after a timeout.
TIMEOUT = r"timeout of (Read|Write) \(opcode 0x[12], id 0x\w+\) on queue [1-9]\d*"

_FAULT = "/sys/kernel/debug/fail_io_timeout"

# Each has rnvme's words and then those of the C driver.
_RESETTING = "reset: timeout|timeout, reset controller|controller is down"
_ABORTING = "aborting: timeout|timeout, aborting|Abort status"
POLLED = "completion polled"


@contextmanager
def impatient(rig: Rig) -> Iterator[None]:
    """Have I/O time out after a second."""
    rig.guest.expect_log(_RESETTING, _ABORTING, POLLED, "callbacks suppressed")
    with rig.setting(f"{rig.driver.disk().sysfs}/queue/io_timeout", 1000):
        yield


@contextmanager
def _timing_out(rig: Rig, cause: str = TIMEOUT) -> Iterator[None]:
    """Run a block under traffic, which must end in a reset that the traffic does not notice."""
    with rig.unnoticed(), rig.resets(cause, None), impatient(rig):
        # A request keeps the timeout that it started with.
        rig.traffic()
        yield


def _throttle(rig: Rig, iops: int) -> None:
    backends = cast("list[dict[str, Any]]", rig.guest.vm.qmp("query-block"))
    (device,) = (each["qdev"] for each in backends if each["inserted"]["node-name"] == "lab0-n1")
    unlimited = dict.fromkeys(("bps", "bps_rd", "bps_wr", "iops_rd", "iops_wr"), 0)
    rig.guest.vm.qmp("block_set_io_throttle", id=device, iops=iops, **unlimited)


def stall(rig: Rig) -> None:
    """Slow the media down until aborts have failed to help and a reset has begun."""
    burst = ("dd", f"if={rig.driver.disk().path}", "of=/dev/null", "iflag=direct", "bs=8M")
    with _timing_out(rig):
        # QEMU stands still while it deletes a queue, so the commands have to trickle on.
        with rig.guest.vm.trace("pci_nvme_admin_cmd") as commands, rig.until_logged(_RESETTING):
            _throttle(rig, 4)
            # In a short queue every abort works, until the retries are used up.
            backlog = rig.guest.start(*burst, "count=1")
        _throttle(rig, 0)
        backlog.wait()
    assert any("ABORT" in command.text for command in commands), "no Abort came before the reset"


@contextmanager
def dropping_completions(rig: Rig, times: int) -> Iterator[None]:
    """Have blk-mq ignore the disk's next completions."""
    for name, value in {"verbose": 0, "probability": 100, "times": times}.items():
        rig.guest.write(f"{_FAULT}/{name}", str(value))
    with rig.setting(f"{rig.driver.disk().sysfs}/io-timeout-fail", 1):
        yield


def fake_timeout(rig: Rig) -> None:
    """Lose one completion."""
    with _timing_out(rig), dropping_completions(rig, 1), rig.until_logged(_RESETTING):
        pass


@contextmanager
def interrupts_masked(rig: Rig) -> Iterator[None]:
    """Set the Function Mask of MSI-X."""
    rig.guest.run("setpci", "-s", rig.address, "CAP_MSIX+2.w=4000:4000")
    yield
    rig.guest.run("setpci", "-s", rig.address, "CAP_MSIX+2.w=0:4000")


def lost_interrupt(rig: Rig) -> None:
    """Hold interrupts back until a timeout has found a completion by polling."""
    with rig.unnoticed(), rig.resets("", 0), impatient(rig):
        rig.traffic()
        with interrupts_masked(rig), rig.until_logged(POLLED):
            pass


def _clear_command_bit(rig: Rig, bit: int) -> None:
    with _timing_out(rig, f"{TIMEOUT}(, .*)?"), rig.until_logged(_RESETTING):
        rig.guest.run("setpci", "-s", rig.address, f"COMMAND=0:{bit:x}")


def bus_master_off(rig: Rig) -> None:
    """Take DMA from the controller, which then reports a fatal status."""
    _clear_command_bit(rig, 0x4)


def memory_off(rig: Rig) -> None:
    """Cut the controller's registers and doorbells off."""
    _clear_command_bit(rig, 0x2)


def errno_of(action: Callable[[], object]) -> int:
    """Return the errno with which an action fails, or 0."""
    try:
        action()
    except OSError as error:
        return error.errno or 0
    return 0


def media_error(rig: Rig) -> None:
    """Read and write a bad sector. Only those two requests fail."""
    guest, path, bad = rig.guest, rig.driver.disk().path, machines.BAD_SECTOR
    guest.expect_log(*IO_ERRORS)
    with rig.unnoticed(), rig.resets("", 0):
        assert errno_of(lambda: guest.read_direct(path, bad, 4 * KIB)) == errno.ENODATA
        assert errno_of(lambda: guest.write_direct(path, bad, bytes(4 * KIB))) == errno.ENODATA
