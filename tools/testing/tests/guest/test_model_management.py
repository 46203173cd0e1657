# SPDX-License-Identifier: GPL-2.0
"""New firmware, new namespaces, sanitizing and subsystem resets, as nvme-cli asks for them."""

import pytest

from lab.dut import PAGE, QUIET, QUIET_LBA, Dut
from lab.klog import IO_ERRORS
from lab.machine import modelled
from lab.model import Admin, Cap, Delays, Drive, Feature, Namespace, admin
from lab.model.drive import NEVER
from lab.model.spec import DNR, INVALID_FIELD, SANITIZE_IN_PROGRESS

AT_RESET, NOW = 1, 3


def commit(dut, revision, action):
    dut.guest.write("/tmp/firmware", revision.ljust(4096))
    dut.guest.run("nvme", "fw-download", dut.node, "--fw=/tmp/firmware")
    return dut.guest.start("nvme", "fw-commit", dut.node, "--slot=2", f"--action={action}")


def revision(dut):
    return dut.guest.read(f"{dut.controller}/firmware_rev")


def test_io_waits_while_firmware_is_activated(plug):
    dut = plug(identify={"mtfa": 300}, delays=Delays(activation_ms=4000))
    with dut.loaded() as record:
        # A read that reached the drive would time out several times over.
        dut.set_timeout(500)
        job = commit(dut, "2.0", NOW)
        dut.wait_for_state("resetting")
        dut.start_read().wait()
        job.wait()
        dut.wait_until(lambda: revision(dut) == "2.0", "the new revision")
        # The driver has to have asked for events again.
        dut.model.change(delays=Delays(activation_ms=200))
        commit(dut, "3.0", NOW).wait()
        dut.wait_until(lambda: revision(dut) == "3.0", "the next revision")
        assert dut.model.state().enables == 1
    (read,) = record.io(lba=QUIET_LBA)
    assert read.time > record.states("resumed")[0].time


def test_an_activation_that_takes_too_long_ends_in_a_reset(plug):
    dut = plug(identify={"mtfa": 5}, delays=Delays(activation_ms=NEVER))
    dut.expect(ours="firmware activation timed out", c="Fw activation timeout")
    with dut.loaded():
        assert commit(dut, "2.0", NOW).wait(check=False).status
        dut.round_trip()
        assert dut.model.state().enables == 2


@pytest.mark.rnvme_only("the C driver keeps the old revision in sysfs")
def test_firmware_that_waits_for_a_reset_shows_after_it(plug):
    dut = plug()
    with dut.loaded():
        commit(dut, "2.0", AT_RESET).wait()
        assert revision(dut) == "1.0"
        dut.reset()
        assert revision(dut) == "2.0"


def test_identifiers_that_shift_with_new_firmware_cost_no_disk(plug):
    # It announces the activation, and no change to a namespace.
    dut = plug(identify={"oaes": 0x200}, namespaces=[Namespace(identify={"eui64": 1})])
    with dut.loaded():
        path = f"{dut.disk.sysfs}/diskseq"
        before = dut.guest.read(path)
        dut.model.change(namespaces=[Namespace(identify={"eui64": 2})])
        commit(dut, "2.0", NOW).wait()
        dut.wait_until(lambda: revision(dut) == "2.0", "the new revision")
        dut.round_trip()
        assert dut.guest.read(path) == before


@pytest.mark.rnvme_only("the C driver drops the request")
def test_a_rescan_that_is_asked_for_during_an_activation_follows_it(plug):
    dut = plug(identify={"oaes": 0x200}, delays=Delays(activation_ms=1000))
    with dut.loaded():
        dut.model.change(namespaces=[Namespace(1), Namespace(2)])
        job = commit(dut, "2.0", NOW)
        dut.wait_for_state("resetting")
        dut.guest.write(f"{dut.controller}/rescan_controller", "1")
        job.wait()
        dut.guest.set_timeout(30)
        dut.driver.wait_for_disk(nsid=2)


def test_a_sanitize_outlasts_resets(plug):
    dut = plug(identify={"sanicap": 2})
    guest = dut.guest
    guest.allow_warnings(*IO_ERRORS)
    with dut.loaded() as record:
        dut.round_trip(PAGE)
        guest.run("nvme", "sanitize", dut.node, "--sanact=2")
        for _ in range(2):
            dut.reset()
            assert guest.read(f"{dut.controller}/state") == "live"
            assert dut.start_read().wait(check=False).status
        dut.model.finish_sanitize()
        assert guest.read_direct(dut.disk.path, QUIET, PAGE) == bytes(PAGE)
        dut.round_trip()
        assert dut.model.state().enables == 3
    assert SANITIZE_IN_PROGRESS in {completion.status for completion in record.of("completion")}


@pytest.mark.rnvme_only("the C driver does not know of the timer")
def test_a_saved_keep_alive_timer_is_stopped_after_each_reset(plug):
    dut = plug(identify={"kas": 1}, saved_keep_alive_ms=60_000)
    with dut.loaded():
        for _ in range(2):
            assert dut.model.state().keep_alive_ms == 0
            assert dut.guest.read(f"{dut.controller}/kato") == "0"
            dut.reset()


@pytest.mark.rnvme_only("the C driver does not know of the timer")
def test_a_keep_alive_timer_that_cannot_be_stopped_is_served(plug):
    refusal = admin(Admin.SET_FEATURES, Feature.KEEP_ALIVE_TIMER).fail(INVALID_FIELD | DNR, None)
    dut = plug(identify={"kas": 1}, saved_keep_alive_ms=2500, faults=[refusal])
    with dut.loaded():
        assert dut.guest.read(f"{dut.controller}/kato") == "3"
        dut.reset()
        with dut.model.record():
            dut.wait_until(lambda: len(dut.model.recorded().admin(Admin.KEEP_ALIVE)) > 3, "four")
        dut.round_trip()
        assert dut.model.state().enables == 2


def test_namespaces_come_and_go(plug):
    dut = plug()
    guest, size = dut.guest, ("--nsze=65536", "--ncap=65536", "--flbas=0")

    def wait_for(nsids):
        dut.wait_until(lambda: list(dut.driver.disks()) == nsids, f"the disks {nsids}")

    with dut.loaded():
        guest.run("nvme", "create-ns", dut.node, *size)
        assert list(dut.driver.disks()) == [1]
        guest.run("nvme", "attach-ns", dut.node, "--namespace-id=2", "--controllers=1")
        disk = dut.driver.wait_for_disk(nsid=2)
        assert guest.read(f"{disk.sysfs}/size") == "65536"
        dut.round_trip(nsid=2)
        guest.run("nvme", "delete-ns", dut.node, "--namespace-id=2")
        wait_for([1])
        dut.round_trip()


def test_io_goes_on_after_a_subsystem_reset(plug):
    dut = plug(cap=Cap(nssrs=True))
    dut.guest.allow_warnings("subsystem was reset|controller is down|Does your device|Try ")
    dut.guest.allow_warnings(*IO_ERRORS)
    with dut.loaded():
        dut.set_timeout(500)
        dut.guest.run("nvme", "subsystem-reset", dut.node)
        dut.start_read().wait()
        dut.set_timeout(30_000)
        dut.round_trip()
        assert (dut.model.state().subsystem_resets, dut.model.state().enables) == (1, 2)


@pytest.mark.rnvme_only("the C driver takes the namespace for a duplicate")
def test_a_dead_controller_lets_its_drive_join_again(boot):
    """The drive comes back as another function, while the first is still bound."""
    first = Drive(namespaces=[Namespace(identify={"eui64": 1})])
    name = {"subnqn": "nqn.2014-08.org.example:model:lab0"}
    again = Drive("lab1", first.namespaces, identify=name)
    guest = boot(modelled(first, again))
    guest.remove_function("lab1")
    dut = Dut(guest, first)
    guest.allow_warnings("unusable controller", "cannot start the controller")
    with dut.loaded():
        size = f"{dut.disk.sysfs}/size"
        dut.model.change(removed_at="enable")
        with pytest.raises(OSError, match="reset_controller"):
            dut.reset()
        dut.wait_until(lambda: guest.read(size) == "0", "the first disk to die")
        guest.rescan_bus()
        guest.set_timeout(30)
        wwid = "/sys/class/nvme/nvme1/nvme*n*/wwid"
        dut.wait_until(lambda: guest.glob(wwid), "the second disk")
        assert list(guest.read_all(wwid).values()) == ["eui.0100000000000000"]
        assert len(guest.glob("/sys/class/nvme-subsystem/*")) == 1
