# SPDX-License-Identifier: GPL-2.0
"""Disturbances in which commands time out or fail."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from lab.klog import IO_ERRORS
from lab.machine import KIB
from stress import machines
from stress.harness import Harness

#: Matches the cause that rnvme logs for a reset after an I/O timeout.
TIMEOUT_CAUSE = r"timeout of (Read|Write) \(opcode 0x[12], id 0x\w+\) on queue [1-9]\d*"

# The block layer's fault injector that drops completions.
_FAIL_IO_TIMEOUT = "/sys/kernel/debug/fail_io_timeout"

# Log messages of the timeout handler. Each pattern matches both rnvme's and the C driver's.
_RESETTING = "reset: timeout|timeout, reset controller|controller is down"
_ABORTING = "aborting: timeout|timeout, aborting|Abort status"
_POLLED = "completion polled"

# Bits of the PCI Command register.
_MEMORY_SPACE_ENABLE, _BUS_MASTER_ENABLE = 0x2, 0x4


@contextmanager
def short_io_timeout(harness: Harness) -> Iterator[None]:
    """Set the disk's I/O timeout to one second, and allow the log messages of a timeout."""
    harness.guest.allow_warnings(_RESETTING, _ABORTING, _POLLED, "callbacks suppressed")
    with harness.override(f"{harness.mq_folders()[0]}/queue/io_timeout", 1000):
        yield


@contextmanager
def _expect_timeout_reset(harness: Harness, cause: str = TIMEOUT_CAUSE) -> Iterator[None]:
    """Assert that the with block leads to a reset by timeout, and that the I/O survives it."""
    with (
        harness.expect_io_continues(),
        harness.expect_resets(cause, None),
        short_io_timeout(harness),
    ):
        # A request keeps the timeout that it started with, so wait for new requests.
        harness.ensure_traffic()
        yield


def _throttle(harness: Harness, iops: int) -> None:
    """Limit the IOPS of the first namespace's backend in QEMU. 0 removes the limit."""
    backends = cast("list[dict[str, Any]]", harness.guest.vm.qmp("query-block"))
    (device,) = (each["qdev"] for each in backends if each["inserted"]["node-name"] == "lab0-n1")
    unlimited = dict.fromkeys(("bps", "bps_rd", "bps_wr", "iops_rd", "iops_wr"), 0)
    harness.guest.vm.qmp("block_set_io_throttle", id=device, iops=iops, **unlimited)


def stall(harness: Harness) -> None:
    """Throttle the media until the driver has sent Abort, timed out again and begun a reset."""
    burst = ("dd", f"if={harness.driver.disk().path}", "of=/dev/null", "iflag=direct", "bs=8M")
    with _expect_timeout_reset(harness):
        # QEMU blocks until a queue is drained when it deletes one, so I/O must not stop entirely.
        with (
            harness.guest.vm.trace("pci_nvme_admin_cmd") as commands,
            harness.expect_message(_RESETTING),
        ):
            _throttle(harness, 4)
            # With few commands queued, every Abort would succeed and no reset would follow.
            backlog = harness.guest.start(*burst, "count=1")
        _throttle(harness, 0)
        backlog.wait()
    assert any("ABORT" in command.text for command in commands), "no Abort came before the reset"


@contextmanager
def dropping_completions(harness: Harness, times: int) -> Iterator[None]:
    """Make blk-mq drop the disk's next `times` completions, or all of them for -1."""
    for name, value in {"verbose": 0, "probability": 100, "times": times}.items():
        harness.guest.write(f"{_FAIL_IO_TIMEOUT}/{name}", str(value))
    with harness.override(f"{harness.mq_folders()[0]}/io-timeout-fail", 1):
        yield


def fake_timeout(harness: Harness) -> None:
    """Drop one completion, so that its request times out and the controller is reset."""
    with (
        _expect_timeout_reset(harness),
        dropping_completions(harness, 1),
        harness.expect_message(_RESETTING),
    ):
        # The background I/O supplies the request. Leaving this block waits for the message.
        pass


@contextmanager
def interrupts_masked(harness: Harness) -> Iterator[None]:
    """Mask all of the controller's interrupts, with the Function Mask bit of MSI-X."""
    harness.guest.run("setpci", "-s", harness.address, "CAP_MSIX+2.w=4000:4000")
    yield
    harness.guest.run("setpci", "-s", harness.address, "CAP_MSIX+2.w=0:4000")


def lost_interrupt(harness: Harness) -> None:
    """Mask interrupts until the timeout handler has found a completion by polling."""
    with harness.expect_io_continues(), harness.expect_no_reset(), short_io_timeout(harness):
        harness.ensure_traffic()
        if harness.is_direct:
            # The watchdog of those commands polls before any timeout, and logs nothing.
            with interrupts_masked(harness):
                harness.ensure_traffic()
            return
        with interrupts_masked(harness), harness.expect_message(_POLLED):
            pass


def _clear_command_bit(harness: Harness, bit: int) -> None:
    with (
        _expect_timeout_reset(harness, f"{TIMEOUT_CAUSE}(, .*)?"),
        harness.expect_message(_RESETTING),
    ):
        harness.guest.run("setpci", "-s", harness.address, f"COMMAND=0:{bit:x}")


def bus_master_off(harness: Harness) -> None:
    """Disable bus mastering. The controller's DMA fails, and it reports a fatal status."""
    _clear_command_bit(harness, _BUS_MASTER_ENABLE)


def memory_off(harness: Harness) -> None:
    """Disable memory decoding, so that the driver cannot reach registers or doorbells."""
    _clear_command_bit(harness, _MEMORY_SPACE_ENABLE)


def errno_of(action: Callable[[], object]) -> int:
    """Return the errno with which an action fails, or 0."""
    try:
        action()
    except OSError as error:
        return error.errno or 0
    return 0


def media_error(harness: Harness) -> None:
    """Read and write a bad sector. Those two requests must fail, and no others."""
    guest, path, bad = harness.guest, harness.driver.disk().path, machines.BAD_SECTOR
    guest.allow_warnings(*IO_ERRORS)
    with harness.expect_io_continues(), harness.expect_no_reset():
        assert errno_of(lambda: guest.read_direct(path, bad, 4 * KIB)) == errno.ENODATA
        assert errno_of(lambda: guest.write_direct(path, bad, bytes(4 * KIB))) == errno.ENODATA
