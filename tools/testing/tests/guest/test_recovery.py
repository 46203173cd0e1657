# SPDX-License-Identifier: GPL-2.0
"""The rules of recovery: which commands are retried, how often, and what a reset may change."""

import errno
import time

import pytest

from lab import workloads
from lab.klog import IO_ERRORS
from lab.machine import KIB, MIB
from stress import faults, machines, resets
from stress.harness import Harness

PAGE = 4 * KIB
QUIET = 16 * MIB


@pytest.fixture
def guest(boot):
    return boot(machines.standard("fast"))


def count_at(reads, offset):
    return sum(read["lba"] == offset // 512 for read in reads)


@pytest.mark.rnvme_only("the C driver keeps no cause")
def test_there_is_no_cause_before_the_first_reset(guest):
    harness = Harness(guest)
    assert guest.read(f"{harness.driver.controller()}/last_reset_cause") == "none"
    harness.close()


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.kernel_option("FAULT_INJECTION", True)
def test_a_command_that_resets_keep_cancelling_runs_out_of_retries(guest, retries):
    harness = Harness(guest, max_retries=retries)
    guest.allow_warnings(*IO_ERRORS)
    path = harness.driver.disk().path
    with (
        guest.vm.trace("pci_nvme_read") as reads,
        harness.expect_resets(faults.TIMEOUT_CAUSE, retries + 1),
        faults.short_io_timeout(harness),
        faults.dropping_completions(harness, -1),
    ):
        assert faults.errno_of(lambda: guest.read_direct(path, QUIET, PAGE))
    assert count_at(reads, QUIET) == retries + 1
    assert guest.read_direct(path, QUIET, PAGE) == guest.read_image(QUIET, PAGE)
    harness.close()


@pytest.mark.kernel_option("FAULT_INJECTION", True)
def test_a_fail_fast_request_is_not_sent_again_after_a_reset(guest):
    """Read-ahead is fail-fast. Closing the disk waits for it."""
    harness = Harness(guest)
    guest.allow_warnings(*IO_ERRORS)
    read_ahead = (
        f"import os; disk = os.open('{harness.driver.disk().path}', os.O_RDONLY);"
        f"os.posix_fadvise(disk, {QUIET}, {PAGE}, os.POSIX_FADV_WILLNEED); os.close(disk)"
    )
    with (
        guest.vm.trace("pci_nvme_read") as reads,
        harness.expect_resets(faults.TIMEOUT_CAUSE),
        faults.short_io_timeout(harness),
        faults.dropping_completions(harness, 1),
    ):
        guest.run("python3", "-ISc", read_ahead)
    assert count_at(reads, QUIET) == 1
    harness.close()


@pytest.mark.rnvme_only("the C driver sizes its queues for the parameters at probe")
def test_the_queues_change_across_a_reset(guest):
    harness = Harness(guest)
    disk, cpus = harness.driver.disk(), guest.machine.cpus
    for write, poll in ((2, 2), (0, 1), (1, 0), (0, 0)):
        guest.write(harness.driver.parameter_path("write_queues"), str(write))
        guest.write(harness.driver.parameter_path("poll_queues"), str(poll))
        with guest.vm.trace("pci_nvme_create_sq") as created:
            resets.reset(harness)
        assert len(created) == len(guest.glob(f"{disk.sysfs}/mq/*")) == cpus + write + poll
        assert guest.read(f"{disk.sysfs}/queue/io_poll") == str(min(poll, 1))
        if poll:
            polled = {**workloads.ENGINES["polled"], "offset": QUIET, "size": 64 * PAGE}
            workloads.verify(guest, disk, {"polled": polled}, rw="randwrite")
    harness.close()


# Converted to milliseconds in 32 bits, the second value would wrap to 704.
@pytest.mark.rnvme_only("the C driver has another limit")
@pytest.mark.parametrize("seconds", [2**32 - 1, 2**32 // 1000 + 1])
def test_huge_timeouts_saturate(guest, seconds):
    harness = Harness(guest, io_timeout=seconds, admin_timeout=seconds, shutdown_timeout=seconds)
    assert int(guest.read(f"{harness.driver.disk().sysfs}/queue/io_timeout")) >= 2**31 - 1
    # A timeout would find the completions and say so in the log.
    with (
        harness.expect_io_continues(),
        harness.expect_no_reset(),
        faults.interrupts_masked(harness),
    ):
        time.sleep(2)
    resets.reset(harness)
    harness.close()


@pytest.mark.rnvme_only("the C driver refuses the value")
def test_a_huge_retry_count_saturates(guest):
    harness = Harness(guest, max_retries=256)
    guest.allow_warnings(*IO_ERRORS)
    path, bad = harness.driver.disk().path, machines.BAD_SECTOR
    with guest.vm.trace("pci_nvme_read") as reads:
        assert faults.errno_of(lambda: guest.read_direct(path, bad, PAGE)) == errno.ENODATA
    assert count_at(reads, bad) == 256
    harness.close()
