# SPDX-License-Identifier: GPL-2.0
"""New firmware, new namespaces and subsystem resets, as nvme-cli asks for them."""

import pytest

from lab.bench import QUIET_LBA
from lab.klog import IO_ERRORS
from lab.model import Cap, Delays
from lab.model.drive import NEVER

AT_RESET, NOW = 1, 3


def commit(bench, revision, action):
    bench.guest.write("/tmp/firmware", revision.ljust(4096))
    bench.guest.run("nvme", "fw-download", bench.node, "--fw=/tmp/firmware")
    return bench.guest.start("nvme", "fw-commit", bench.node, "--slot=2", f"--action={action}")


def revision(bench):
    return bench.guest.read(f"{bench.controller}/firmware_rev")


def test_io_waits_while_firmware_is_activated(plug):
    bench = plug(identify={"mtfa": 300}, delays=Delays(activation_ms=4000))
    with bench.loaded() as record:
        # A read that reached the drive would time out several times over.
        bench.set_timeout(500)
        job = commit(bench, "2.0", NOW)
        bench.wait_for_state("resetting")
        bench.start_read().wait()
        job.wait()
        bench.wait_until(lambda: revision(bench) == "2.0", "the new revision")
        # The driver has to have asked for events again.
        bench.model.change(delays=Delays(activation_ms=200))
        commit(bench, "3.0", NOW).wait()
        bench.wait_until(lambda: revision(bench) == "3.0", "the next revision")
        assert bench.model.state().enables == 1
    (read,) = record.io(lba=QUIET_LBA)
    assert read.time > record.states("resumed")[0].time


def test_an_activation_that_takes_too_long_ends_in_a_reset(plug):
    bench = plug(identify={"mtfa": 5}, delays=Delays(activation_ms=NEVER))
    bench.expect(ours="firmware activation timed out", c="Fw activation timeout")
    with bench.loaded():
        assert commit(bench, "2.0", NOW).wait(check=False).status
        bench.round_trip()
        assert bench.model.state().enables == 2


@pytest.mark.rnvme_only("the C driver keeps the old revision in sysfs")
def test_firmware_that_waits_for_a_reset_shows_after_it(plug):
    bench = plug()
    with bench.loaded():
        commit(bench, "2.0", AT_RESET).wait()
        assert revision(bench) == "1.0"
        bench.reset()
        assert revision(bench) == "2.0"


def test_namespaces_come_and_go(plug):
    bench = plug()
    guest, size = bench.guest, ("--nsze=65536", "--ncap=65536", "--flbas=0")

    def wait_for(nsids):
        bench.wait_until(lambda: list(bench.driver.disks()) == nsids, f"the disks {nsids}")

    with bench.loaded():
        guest.run("nvme", "create-ns", bench.node, *size)
        assert list(bench.driver.disks()) == [1]
        guest.run("nvme", "attach-ns", bench.node, "--namespace-id=2", "--controllers=1")
        disk = bench.driver.wait_for_disk(nsid=2)
        assert guest.read(f"{disk.sysfs}/size") == "65536"
        bench.round_trip(nsid=2)
        guest.run("nvme", "delete-ns", bench.node, "--namespace-id=2")
        wait_for([1])
        bench.round_trip()


def test_io_goes_on_after_a_subsystem_reset(plug):
    bench = plug(cap=Cap(nssrs=True))
    bench.guest.expect_log("subsystem was reset|controller is down|Does your device|Try ")
    bench.guest.expect_log(*IO_ERRORS)
    with bench.loaded():
        bench.set_timeout(500)
        bench.guest.run("nvme", "subsystem-reset", bench.node)
        bench.start_read().wait()
        bench.set_timeout(30_000)
        bench.round_trip()
        assert (bench.model.state().subsystem_resets, bench.model.state().enables) == (1, 2)
