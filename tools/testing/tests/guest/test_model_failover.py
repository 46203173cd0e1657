# SPDX-License-Identifier: GPL-2.0
"""Where rnvme's failover goes beyond the C driver's, on a subsystem of two modelled controllers."""

import errno
import time
from dataclasses import replace

import pytest

from lab import fio, passthrough
from lab.drivers import Driver
from lab.dut import PAGE, QUIET
from lab.klog import IO_ERRORS
from lab.machine import MIB, modelled
from lab.model import Admin, Ana, Delays, Io, admin, io, shared, spec, subsystem
from lab.multipath import PATH_WARNINGS, Subsystem

pytestmark = pytest.mark.rnvme_only("the C driver does none of this")

#: The same as in test_model_ana.py, so that the two can share a guest.
MACHINE = modelled(*subsystem(), numa_nodes=2)


@pytest.fixture
def nvm(boot):
    """The first path is optimized, and the second is not."""
    nvm = Subsystem(boot(MACHINE, seconds=90), subsystem())
    nvm.paths[1].model.set_ana_state(Ana.NON_OPTIMIZED)
    return nvm


def verdicts(nvm):
    """Return what debugfs says about each path."""
    lines = nvm.guest.read(f"/sys/kernel/debug/{nvm.disk().name}/paths").splitlines()
    by_name = dict(line.split(": ", 1) for line in lines)
    return [by_name[path.file("").split("/")[-2]] for path in nvm.paths]


def test_debugfs_says_why_each_path_is_or_is_not_chosen(nvm):
    a, b = nvm.paths
    with nvm.loaded():
        assert verdicts(nvm) == ["chosen for the nodes 0-1", "not chosen: it is not optimized"]
        a.enter(Ana.INACCESSIBLE)
        assert verdicts(nvm) == [
            "unusable: its ANA state allows no I/O",
            "chosen for the nodes 0-1 (no path is better: it is not optimized)",
        ]
        for path in (a, b):
            path.enter(Ana.OPTIMIZED)
        assert "not chosen: each node has another path as near" in verdicts(nvm)
        nvm.set_iopolicy("round-robin")
        assert verdicts(nvm) == ["chosen in turn"] * 2


def test_the_first_timeout_sends_new_io_elsewhere(nvm):
    a, _ = nvm.paths
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    with nvm.loaded():
        nvm.guest.write(a.file("queue/io_timeout"), "3000")
        a.model.inject(io(Io.WRITE).drop())
        job = nvm.start_write()
        nvm.guest.vm.wait_until(lambda: "timed out" in verdicts(nvm)[0], "the timeout")
        assert nvm.write_pages() == [0, 4]
        with a.model.record() as record:
            nvm.guest.fsync(nvm.disk().path)
        assert len(record.io(Io.FLUSH)) == 1
        assert a.model.state().enables == 1
        job.wait()


def test_io_does_not_wait_for_a_reset_to_end(nvm):
    """The writes outnumber the tags, so some are in flight, and others are waiting for a tag."""
    a, b = nvm.paths
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    with nvm.loaded(io_queue_depth=2):
        a.model.change(delays=Delays(ready_ms=5000))
        a.model.inject(io(Io.WRITE).hold(None))
        jobs = [nvm.start_write(page=2 * number) for number in range(3)]
        nvm.guest.vm.wait_until(lambda: a.model.state().held, "a held write")
        wait_for_reset = a.start_reset()
        for job in jobs:
            job.wait()
        assert nvm.guest.read(f"{a.controller}/state") != "live"
        assert b.model.state().writes == 3
        wait_for_reset()
        assert a.model.state().enables == 2


def test_a_flush_that_meets_a_path_error_is_sent_again(nvm):
    a, b = nvm.paths
    nvm.guest.allow_warnings("recoverable transport error")
    with nvm.loaded(), b.model.record() as record:
        assert nvm.write_pages() == [4, 0]
        a.model.inject(io(Io.FLUSH).fail(spec.INTERNAL_PATH_ERROR))
        nvm.guest.fsync(nvm.disk().path)
    assert {record.completion(flush).status for flush in record.io(Io.FLUSH)} == {0}


def test_a_flush_goes_to_every_controller_that_has_written(nvm):
    a, b = nvm.paths
    # Otherwise the partition table might be read through this path.
    b.model.set_ana_state(Ana.INACCESSIBLE)
    with nvm.loaded():
        for state, flushes in ((Ana.NON_OPTIMIZED, [1, 0]), (Ana.OPTIMIZED, [1, 1])):
            b.enter(state)
            nvm.set_iopolicy("round-robin")
            nvm.write_pages()
            with a.model.record() as first, b.model.record() as second:
                nvm.guest.fsync(nvm.disk().path)
            assert [len(record.io(Io.FLUSH)) for record in (first, second)] == flushes


def test_a_path_that_keeps_failing_is_avoided_and_two_end_in_an_error(nvm):
    a, b = nvm.paths
    nvm.guest.allow_warnings(*IO_ERRORS)
    with nvm.loaded():
        a.model.inject(io(Io.WRITE).fail(spec.INTERNAL_PATH_ERROR, times=None))
        assert nvm.write_pages() == [0, 4]
        assert a.read("diag/multipath_failover_count") == "1"
        b.model.inject(io(Io.WRITE).fail(spec.INTERNAL_PATH_ERROR, times=None))
        for path in (a, b):
            nvm.guest.write(path.file("queue/io_timeout"), "1000")
        with pytest.raises(OSError, match=rf"Errno {errno.EIO}\]"):
            nvm.write_pages()


def test_a_path_without_an_ana_log_is_tried_before_an_error(nvm):
    a, b = nvm.paths
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    b.model.inject(admin(Admin.GET_LOG_PAGE, spec.ANA_LOG).fail(spec.INVALID_FIELD, times=None))
    with nvm.loaded():
        nvm.guest.write(a.file("queue/io_timeout"), "1000")
        a.model.inject(io(Io.WRITE).fail(spec.INTERNAL_PATH_ERROR, times=None))
        assert nvm.write_pages() == [0, 4]


def test_errors_that_each_pass_do_not_add_up(nvm):
    a, b = nvm.paths
    with nvm.loaded():
        b.enter(Ana.INACCESSIBLE)
        nvm.guest.write(a.file("queue/io_timeout"), "1000")
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            a.model.inject(io(Io.WRITE).fail(spec.INTERNAL_PATH_ERROR))
            assert nvm.write_pages(1) == [1, 0]


def test_a_write_that_times_out_on_every_path_ends_in_an_error(nvm):
    nvm.guest.allow_warnings(*PATH_WARNINGS, *IO_ERRORS)
    with nvm.loaded(max_retries=2):
        for path in nvm.paths:
            nvm.guest.write(path.file("queue/io_timeout"), "100")
            path.model.inject(io(Io.WRITE, lba=2 * QUIET // 512).hold(None))
        assert nvm.start_write().wait(check=False).status
        assert sum(nvm.write_pages()) == 4


def test_a_dead_controller_costs_no_error_until_it_is_the_last(nvm):
    nvm.guest.allow_warnings(*PATH_WARNINGS, *IO_ERRORS, "device inaccessible")
    with nvm.loaded():
        disk = nvm.disk()
        for path, status in zip(nvm.paths, (0, 1), strict=True):
            nvm.guest.write(path.file("queue/io_timeout"), "100")
            path.model.inject(io(Io.WRITE).surprise_remove())
            assert nvm.start_write().wait(check=False).status == status
        assert nvm.guest.read(f"{disk.sysfs}/diag/io_fail_no_available_path_count") == "1"
        # It is too late for this to start a timer, so it must not make I/O wait either.
        nvm.guest.write(f"{disk.sysfs}/delayed_removal_secs", "1000")
        assert nvm.start_write().wait(check=False).status
        nvm.guest.write(f"{disk.sysfs}/delayed_removal_secs", "0")


def test_a_path_that_has_not_seen_a_resize_is_scanned(nvm):
    a, b = nvm.paths
    with nvm.loaded():
        disk, size = nvm.disk(), 48 * MIB
        for path in (a, b):
            path.model.change(namespaces=[replace(shared(), size=size)])
        sizes = (f"{disk.sysfs}/size", a.file("size"), b.file("size"))
        nvm.guest.vm.wait_until(
            lambda: set(nvm.guest.read_all(*sizes).values()) == {str(size // 512)}, "the new size"
        )
        a.enter(Ana.INACCESSIBLE)
        nvm.guest.write_direct(disk.path, size - PAGE, bytes(PAGE))
        assert nvm.writes() == [0, 1]


def test_a_new_path_with_other_media_does_not_join_the_head(nvm):
    a, b = nvm.paths
    refusal = "another controller reports another size or format"
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    with nvm.loaded():
        nvm.driver.unbind(b.address)
        a.model.inject(admin(Admin.IDENTIFY).hold())
        b.model.change(namespaces=[replace(shared(), block_size=PAGE)])
        nvm.driver.bind(b.address)
        assert (b.disks(), any(refusal in line for line in nvm.guest.log())) == ({}, True)
        a.model.release()
        b.wait_until_live()


def test_passthrough_stays_off_a_path_that_has_not_seen_a_format(nvm):
    """With the old block size, the controller would transfer eight times the buffer."""
    _, b = nvm.paths
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    with nvm.loaded(), b.model.record() as record:
        first, second = (f"/dev/{path.controller.rpartition('/')[2]}" for path in nvm.paths)
        b.model.inject(admin(Admin.IDENTIFY).hold())
        nvm.guest.run("nvme", "admin-passthru", first, "-O128", "-n1", "--cdw10=1")
        read = ("nvme", "io-passthru", second, "-O2", "-n1", "--read")
        assert nvm.guest.run(*read, "-l512", check=False).status
        assert not record.io(Io.READ)
        b.model.release()
        nvm.guest.vm.wait_until(
            lambda: not nvm.guest.run(*read, f"-l{PAGE}", check=False).status, "the new format"
        )


def test_passthrough_without_a_request_counts_in_the_depth_of_its_path(nvm):
    a, _ = nvm.paths
    job = {"ioengine": "io_uring_cmd", "nonvectored": 1, "fixedbufs": 1, "direct": 0, "size": PAGE}
    with nvm.loaded():
        nvm.set_iopolicy("queue-depth")
        a.model.inject(io(Io.WRITE).hold())
        node = nvm.disk().path.replace("nvme", "ng")
        writer = fio.start(nvm.guest, {"job": job}, filename=node, rw="write")
        nvm.guest.vm.wait_until(lambda: a.model.state().held, "a held write")
        assert a.read("queue_depth") == "1"
        a.model.release()
        fio.finish(writer)
        assert a.read("queue_depth") == "0"
        passthrough.wait_for_last_close(Driver(nvm.guest))
