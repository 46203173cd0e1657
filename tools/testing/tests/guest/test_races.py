# SPDX-License-Identifier: GPL-2.0
"""Tasks that are preempted at the worst moment, under KASAN."""

import os
import time

import pytest

from lab import passthrough, races, udev
from lab.drivers import Driver
from lab.in_guest.passthrough.abi import BIG_RING, Command, Request
from lab.in_guest.passthrough.script import Step
from lab.machine import KIB, MIB, Controller, Machine, Namespace

PROTECTED = Namespace(2, 16 * MIB, options={"ms": 8, "pi": 1})
MACHINE = Machine([Controller(namespaces=[Namespace(1, 16 * MIB), PROTECTED])], kernel="debug")
#: How long rmmod must stay blocked for the test to accept that it waits.
SECONDS = 3


def is_running(guest, job):
    return guest.read(f"/proc/{job.pid}/stat").split()[2] != "Z"


def test_a_submitter_comes_back_after_an_unbind(boot):
    guest = boot(MACHINE)
    flush = Step(Command(Request.URING_IO, "ng", nsid=1, ring=BIG_RING))
    with Driver(guest).loaded() as driver:
        address = driver.pci_address()
        with races.preempting(guest, "blk_mq_run_hw_queue", "passthrough") as wait_until_held:
            finish = passthrough.start(driver, {"ng": "/dev/ng0n1"}, [flush])
            wait_until_held()
            driver.unbind(address)
        finish()
        passthrough.wait_for_last_close(driver)


@pytest.mark.rnvme_only("C has the same race")
def test_the_last_close_comes_back_after_rmmod(boot):
    guest = boot(MACHINE)
    driver = Driver(guest)
    driver.load()
    holder = guest.start("sh", "-c", 'exec sleep 3600 <"$0"', driver.disk().path)
    guest.vm.wait_until(lambda: guest.read(f"/proc/{holder.pid}/comm") == "sleep", "the open")
    driver.unbind(driver.pci_address())
    with races.preempting(guest, "disk_release", "sleep") as wait_until_held:
        holder.signal()
        wait_until_held()
        remover = guest.start("rmmod", driver.name)
        end = time.monotonic() + SECONDS
        guest.vm.wait_until(
            lambda: (
                (time.monotonic() > end and "sleep" in guest.read(f"/proc/{remover.pid}/wchan"))
                or not is_running(guest, remover)
            ),
            "rmmod",
        )
    holder.wait(check=False)
    remover.wait()


@pytest.mark.rnvme_only("C changes the profile under it")
def test_a_read_is_verified_by_the_format_that_it_was_read_in(boot):
    guest = boot(MACHINE)
    with Driver(guest).loaded() as driver:
        disk = driver.disk(nsid=2)
        guest.write_direct(disk.path, MIB, os.urandom(64 * KIB))
        with races.preempting(guest, "bio_integrity_verify_fn", "kworker") as wait_until_held:
            place = (f"if={disk.path}", "bs=64k", "skip=16", "count=1", "iflag=direct")
            reader = guest.start("dd", *place, "of=/dev/null")
            wait_until_held()
            # This format has 64 bytes of metadata for each block, and the read has room for 8.
            options = ("--namespace-id=2", "--lbaf=3", "--pi=1", "--force")
            formatter = guest.start("nvme", "format", "/dev/nvme0", *options)
            guest.vm.wait_until(
                lambda: (
                    "flush_integrity" in guest.read(f"/proc/{formatter.pid}/wchan")
                    or not is_running(guest, formatter)
                ),
                "the Format",
            )
        reader.wait()
        formatter.wait()
        assert guest.read(f"{disk.sysfs}/metadata_bytes") == "64"


def test_a_timeout_that_is_set_on_the_uevent_holds(boot):
    guest = boot(MACHINE)
    driver = Driver(guest)
    with udev.listening(guest) as uevents:
        # The block layer calls this next after the uevent.
        with races.preempting(guest, "disk_add_events", "kworker") as wait_until_held:
            loader = guest.start("modprobe", driver.name)
            wait_until_held()
            uevents.wait_for(ACTION="add", DEVNAME="nvme0n1")
            uevents.wait_for(ACTION="add", DEVNAME="nvme0n2")
            for path in guest.glob("/sys/block/nvme*/queue/io_timeout"):
                guest.write(path, "44000")
        loader.wait()
    assert list(guest.read_all("/sys/block/nvme*/queue/io_timeout").values()) == ["44000"] * 2
    driver.unload()


@pytest.mark.rnvme_only("C has no data for a function that it has not bound")
def test_errors_are_reported_without_the_device_lock(boot):
    guest = boot(MACHINE)
    with Driver(guest).loaded() as driver:
        address = driver.pci_address()
        with races.reporting_errors(guest, address) as count:
            for change in (driver.unbind, driver.bind):
                change(address)
                goal = count() + 10
                guest.vm.wait_until(lambda goal=goal: count() > goal, "more reports")
            driver.wait_for_disk()
