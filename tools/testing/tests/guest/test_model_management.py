# SPDX-License-Identifier: GPL-2.0
"""New firmware, new namespaces, sanitizing and subsystem resets, as nvme-cli asks for them."""

import pytest

from lab.bench import PAGE, QUIET, QUIET_LBA, Bench
from lab.klog import IO_ERRORS
from lab.machine import modelled
from lab.model import Admin, Cap, Delays, Drive, Feature, Namespace, admin
from lab.model.drive import NEVER
from lab.model.spec import DNR, INVALID_FIELD, SANITIZE_IN_PROGRESS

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


def test_identifiers_that_shift_with_new_firmware_cost_no_disk(plug):
    # It announces the activation, and no change to a namespace.
    bench = plug(identify={"oaes": 0x200}, namespaces=[Namespace(identify={"eui64": 1})])
    with bench.loaded():
        path = f"{bench.disk.sysfs}/diskseq"
        before = bench.guest.read(path)
        bench.model.change(namespaces=[Namespace(identify={"eui64": 2})])
        commit(bench, "2.0", NOW).wait()
        bench.wait_until(lambda: revision(bench) == "2.0", "the new revision")
        bench.round_trip()
        assert bench.guest.read(path) == before


@pytest.mark.rnvme_only("the C driver drops the request")
def test_a_rescan_that_is_asked_for_during_an_activation_follows_it(plug):
    bench = plug(identify={"oaes": 0x200}, delays=Delays(activation_ms=1000))
    with bench.loaded():
        bench.model.change(namespaces=[Namespace(1), Namespace(2)])
        job = commit(bench, "2.0", NOW)
        bench.wait_for_state("resetting")
        bench.guest.write(f"{bench.controller}/rescan_controller", "1")
        job.wait()
        bench.guest.allow(30)
        bench.driver.wait_for_disk(nsid=2)


def test_a_sanitize_outlasts_resets(plug):
    bench = plug(identify={"sanicap": 2})
    guest = bench.guest
    guest.expect_log(*IO_ERRORS)
    with bench.loaded() as record:
        bench.round_trip(PAGE)
        guest.run("nvme", "sanitize", bench.node, "--sanact=2")
        for _ in range(2):
            bench.reset()
            assert guest.read(f"{bench.controller}/state") == "live"
            assert bench.start_read().wait(check=False).status
        bench.model.finish_sanitize()
        assert guest.read_direct(bench.disk.path, QUIET, PAGE) == bytes(PAGE)
        bench.round_trip()
        assert bench.model.state().enables == 3
    assert SANITIZE_IN_PROGRESS in {completion.status for completion in record.of("completion")}


@pytest.mark.rnvme_only("the C driver does not know of the timer")
def test_a_saved_keep_alive_timer_is_stopped_after_each_reset(plug):
    bench = plug(identify={"kas": 1}, saved_keep_alive_ms=60_000)
    with bench.loaded():
        for _ in range(2):
            assert bench.model.state().keep_alive_ms == 0
            assert bench.guest.read(f"{bench.controller}/kato") == "0"
            bench.reset()


@pytest.mark.rnvme_only("the C driver does not know of the timer")
def test_a_keep_alive_timer_that_cannot_be_stopped_is_served(plug):
    refusal = admin(Admin.SET_FEATURES, Feature.KEEP_ALIVE_TIMER).fail(INVALID_FIELD | DNR, None)
    bench = plug(identify={"kas": 1}, saved_keep_alive_ms=2500, faults=[refusal])
    with bench.loaded():
        assert bench.guest.read(f"{bench.controller}/kato") == "3"
        bench.reset()
        with bench.model.record():
            bench.wait_until(
                lambda: len(bench.model.recorded().admin(Admin.KEEP_ALIVE)) > 3, "four"
            )
        bench.round_trip()
        assert bench.model.state().enables == 2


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


@pytest.mark.rnvme_only("the C driver takes the namespace for a duplicate")
def test_a_dead_controller_lets_its_drive_join_again(boot):
    """The drive comes back as another function, while the first is still bound."""
    first = Drive(namespaces=[Namespace(identify={"eui64": 1})])
    name = {"subnqn": "nqn.2014-08.org.example:model:lab0"}
    again = Drive("lab1", first.namespaces, identify=name)
    guest = boot(modelled(first, again))
    guest.remove_function("lab1")
    bench = Bench(guest, first)
    guest.expect_log("unusable controller", "cannot start the controller")
    with bench.loaded():
        size = f"{bench.disk.sysfs}/size"
        bench.model.change(removed_at="enable")
        with pytest.raises(OSError, match="reset_controller"):
            bench.reset()
        bench.wait_until(lambda: guest.read(size) == "0", "the first disk to die")
        guest.rescan_bus()
        guest.allow(30)
        bench.wait_until(lambda: guest.glob("/dev/nvme1n*"), "the second disk")
        (disk,) = guest.glob("/sys/block/nvme1n*")
        assert guest.read(f"{disk}/wwid") == "eui.0100000000000000"
        assert len(guest.glob("/sys/class/nvme-subsystem/*")) == 1
