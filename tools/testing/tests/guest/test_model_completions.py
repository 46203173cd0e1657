# SPDX-License-Identifier: GPL-2.0
"""Completions that are wrong, late or missing, and which commands are retried."""

import errno
import itertools

import pytest

from lab import fio, workloads
from lab.dut import ANY_WARNING, PAGE, QUIET, QUIET_LBA
from lab.klog import IO_ERRORS
from lab.model import Admin, Cap, Io, admin, io
from lab.model.spec import CRD, DNR, INTERNAL_ERROR, MORE, NAMESPACE_NOT_READY, UNRECOVERED_READ

QUIET_READ = io(Io.READ, lba=QUIET_LBA)
WRONG_ID = {"ours": "invalid id|callbacks suppressed", "c": "invalid id|genctr|could not locate"}
NAMESPACE_CHANGED = 0x040002
CHANGED_NAMESPACES_LOG = 4


def errno_of(dut):
    try:
        dut.guest.read_direct(dut.disk.path, QUIET, PAGE)
    except OSError as error:
        return error.errno
    return 0


def start_passthrough_read(dut, lba):
    options = ("--opcode=2", "--namespace-id=1", "--read", "--data-len=512", f"--cdw10={lba}")
    return dut.guest.start("nvme", "io-passthru", dut.disk.path, *options)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(QUIET_READ.spurious_completion(0xFFFF), id="unknown"),
        pytest.param(QUIET_READ.spurious_completion(0x0123), id="idle-tag"),
        pytest.param(QUIET_READ.spurious_completion(), id="stale"),
    ],
)
def test_a_wrong_id_is_logged_and_ends_nothing(plug, fault):
    # With one tag, a stale id differs from the right one only in its generation.
    dut = plug(submission_queues=1, cap=Cap(mqes=1), faults=[fault])
    dut.expect(**WRONG_ID)
    with dut.loaded() as record:
        dut.round_trip()
    assert [event.number for event in record.of("completion")].count(None) == 1
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == dut.logged("invalid id") == 1


@pytest.mark.rnvme_only("the C driver ends the request twice")
def test_repeated_completions_are_dropped_and_logged_with_a_rate_limit(plug):
    dut = plug(submission_queues=1)
    dut.expect(**WRONG_ID)
    with dut.loaded() as record:
        dut.model.inject(io().repeat(None))
        job = {"rw": "randwrite", "size": 100 * PAGE, **workloads.ENGINES["libaio"]}
        workloads.verify(dut.guest, dut.disk, {"repeated": job})
    repeats = [event.number for event in record.of("completion")].count(None)
    assert 0 < dut.logged("invalid id") < repeats / 2


def test_completions_in_any_order_and_many_to_an_interrupt(plug):
    dut = plug(submission_queues=1)
    with dut.loaded() as record:
        dut.stop_merging()
        # Of eight reads the first ends last, and its interrupt is the only one.
        dut.model.inject(io(Io.READ).hold(), io(Io.READ).lose_interrupt(7))
        job = {"rw": "write", "size": 8 * PAGE, "offset": QUIET, **workloads.ENGINES["libaio"]}
        running = fio.start(dut.guest, {"job": job}, filename=dut.disk.path, **fio.VERIFY)
        dut.wait_until(
            lambda: sum(r.lba >= QUIET_LBA for r in dut.model.recorded().io()) == 16, "8"
        )
        dut.model.release()
        (report,) = fio.finish(running)
    ended = [record.completion(read).time for read in record.io(Io.READ)[-8:]]
    assert report.read.ios == 8
    assert ended[0] == max(ended)


@pytest.mark.parametrize("engine", ["psync", "polled"])
def test_an_entry_is_not_read_before_its_phase(plug, engine):
    dut = plug()
    with dut.loaded(poll_queues=1) as record:
        dut.stop_merging()
        dut.model.inject(io().tear(5, None))
        job = {"rw": "randwrite", "size": 16 * PAGE, "offset": QUIET, **workloads.ENGINES[engine]}
        workloads.verify(dut.guest, dut.disk, {"torn": job})
    assert sum(command.lba >= QUIET_LBA for command in record.io()) == 32


@pytest.mark.parametrize("mqes", [1, 2, 6])
def test_a_short_ring_is_filled_and_never_overfilled(plug, mqes):
    dut = plug(submission_queues=1, cap=Cap(mqes=mqes))
    with dut.loaded() as record:
        dut.model.inject(io().hold(mqes))
        job = {"rw": "randwrite", "size": 40 * PAGE, **workloads.ENGINES["libaio"]}
        common = {"filename": dut.disk.path, **fio.VERIFY}
        dut.stop_merging()
        running = fio.start(dut.guest, {"job": job}, **common)
        dut.wait_for_held(mqes)
        dut.model.release()
        fio.finish(running)
    assert {event.value for event in record.of("tail") if event.queue} <= set(range(mqes + 1))
    assert [command.dwords[10] >> 16 for command in record.admin(Admin.CREATE_SQ)] == [mqes]


def test_a_lost_interrupt_costs_a_timeout_and_nothing_else(plug):
    dut = plug(faults=[QUIET_READ.lose_interrupt()])
    dut.guest.allow_warnings("completion polled")
    with dut.loaded() as record:
        dut.set_timeout(1000)
        assert errno_of(dut) == 0
    assert dut.logged("completion polled") == len(record.states("ready")) == 1
    assert not record.admin(Admin.ABORT)


@pytest.mark.parametrize(
    ("status", "error", "tries"),
    [
        pytest.param(UNRECOVERED_READ, errno.ENODATA, 6, id="retried"),
        pytest.param(UNRECOVERED_READ | DNR, errno.ENODATA, 1, id="dnr"),
        pytest.param(UNRECOVERED_READ | DNR | MORE | CRD, errno.ENODATA, 1, id="flags"),
        # The same code means that the capacity is exceeded in the generic type.
        pytest.param(0x081 | DNR, errno.ENOSPC, 1, id="type"),
    ],
)
def test_a_status_decides_the_retries_and_the_error(plug, status, error, tries):
    dut = plug(identify={"crdt1": 1}, faults=[QUIET_READ.fail(status, None)])
    dut.guest.allow_warnings(*IO_ERRORS)
    with dut.loaded() as record:
        assert errno_of(dut) == error
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == tries


def test_a_retry_waits_for_the_delay_that_the_drive_names(plug):
    delays = {1: 2, 2: 6, 3: 4}
    faults = [QUIET_READ.fail(NAMESPACE_NOT_READY | n * CRD) for n in delays]
    dut = plug(identify={f"crdt{n}": tenths for n, tenths in delays.items()}, faults=faults)
    with dut.loaded() as record:
        assert dut.model.state().acre
        assert errno_of(dut) == 0
    attempts = itertools.pairwise(record.io(Io.READ, lba=QUIET_LBA))
    waits = [again.time - record.completion(failed).time for failed, again in attempts]
    for waited, tenths in zip(waits, delays.values(), strict=True):
        # The guest counts in ticks of 4 ms, and a busy host delivers those late.
        assert waited > tenths / 10 * 0.8


def test_passthrough_is_not_retried_and_returns_the_whole_status(plug):
    status = UNRECOVERED_READ | MORE
    dut = plug(faults=[QUIET_READ.fail(status, None)])
    with dut.loaded() as record:
        result = start_passthrough_read(dut, QUIET_LBA).wait(check=False)
    assert f"{status:#x}" in result.stderr
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == 1


def test_a_reset_sends_again_only_what_may_be_retried(plug):
    dut = plug()
    dut.guest.allow_warnings(*IO_ERRORS)
    plain, passthrough, fail_fast = (QUIET_LBA + 1024 * n for n in range(3))
    with dut.loaded() as record:
        read_ahead = (
            f"import os; disk = os.open('{dut.disk.path}', os.O_RDONLY);"
            f"os.posix_fadvise(disk, {512 * fail_fast}, 4096, os.POSIX_FADV_WILLNEED);"
            "os.close(disk)"
        )
        dut.model.inject(io(Io.READ).hold(3))
        jobs = [dut.start_read(), start_passthrough_read(dut, passthrough)]
        # Closing the disk waits for read-ahead, unless another process has it open.
        jobs.append(dut.guest.start("python3", "-ISc", read_ahead))
        dut.wait_for_held(3)
        dut.reset()
        assert [bool(job.wait(check=False).status) for job in jobs] == [False, True, False]
    sent = [len(record.io(Io.READ, lba=lba)) for lba in (plain, passthrough, fail_fast)]
    assert sent == [2, 1, 1]


def test_an_abort_that_works_spares_the_reset(plug):
    dut = plug(obeys_abort=True, faults=[QUIET_READ.hold()])
    dut.expect(ours="aborting", c="aborting|Abort status")
    with dut.loaded() as record:
        dut.set_timeout(1500)
        assert errno_of(dut) == 0
    (abort,) = record.admin(Admin.ABORT)
    first, _ = record.io(Io.READ, lba=QUIET_LBA)
    assert abort.dwords[10] == first.dwords[0] & 0xFFFF0000 | first.queue
    assert len(record.states("ready")) == 1


@pytest.mark.parametrize("acl", [0, 2])
def test_aborts_keep_to_their_limit_and_a_second_timeout_resets(plug, acl):
    dut = plug(identify={"acl": acl}, faults=[admin(Admin.ABORT).hold(None)])
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded() as record:
        dut.set_timeout(1000)
        dut.stop_merging()
        dut.model.inject(io(Io.READ).hold(8))
        job = {"rw": "randread", "number_ios": 8, **workloads.ENGINES["libaio"]}
        fio.run(dut.guest, {"job": job}, filename=dut.disk.path)
        dut.wait_for_state("live")
    _, again, *_ = record.states("ready")
    assert sum(abort.time < again.time for abort in record.admin(Admin.ABORT)) == acl + 1


@pytest.mark.rnvme_only("C gives up the whole controller instead")
@pytest.mark.parametrize(("drops", "error"), [(1, 0), (None, errno.EIO)], ids=["once", "always"])
def test_a_command_that_is_stuck_again_after_a_reset_fails(plug, drops, error):
    dut = plug(faults=[QUIET_READ.drop(drops)])
    dut.guest.allow_warnings("aborting|reset: timeout", *IO_ERRORS)
    with dut.loaded() as record:
        dut.set_timeout(500)
        assert errno_of(dut) == error
        dut.round_trip(offset=2 * QUIET)
    assert (len(record.io(Io.READ, lba=QUIET_LBA)), len(record.admin(Admin.ABORT))) == (2, 1)


def test_an_admin_timeout_resets_without_an_abort(plug):
    dut = plug(effects=[(0xC0, 1)], faults=[admin(0xC0).drop()])
    dut.expect(ours="reset: timeout", c="reset controller")
    with dut.loaded() as record:
        dut.guest.write(f"{dut.controller}/admin_timeout", "2000")
        command = ("nvme", "admin-passthru", dut.node, "--opcode=0xc0")
        assert dut.guest.run(*command, check=False).status
        dut.round_trip()
        dut.wait_for_state("live")
    assert (len(record.states("ready")), len(record.admin(0xC0))) == (2, 1)
    assert not record.admin(Admin.ABORT)


def test_a_timeout_during_bring_up_gives_the_controller_up(plug):
    dut = plug(faults=[admin(Admin.IDENTIFY).drop()])
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded(admin_timeout=1) as record:
        assert not dut.is_bound()
    assert len(record.states("ready")) == 1


def test_a_drive_that_falls_off_the_bus_under_load_fails_its_io(plug):
    dut = plug()
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded():
        dut.set_timeout(1000)
        controller = dut.controller
        dut.model.inject(io(Io.WRITE).surprise_remove().after(50))
        job = {"rw": "randwrite", "loops": 1000, **workloads.ENGINES["libaio"]}
        result = fio.start(dut.guest, {"job": job}, filename=dut.disk.path).wait(check=False)
        assert result.status
        dut.wait_until(lambda: dut.guest.read(f"{controller}/state") == "dead", "the state dead")
    assert dut.model.state().removed


def test_the_event_request_is_renewed_and_its_log_is_read(plug):
    dut = plug(identify={"aerl": 0})

    def logs_read():
        return len(dut.model.recorded().admin(Admin.GET_LOG_PAGE, CHANGED_NAMESPACES_LOG))

    with dut.loaded():
        # The second event stays masked unless the log was read after the first.
        for count in (1, 2, 3):
            if count == 3:
                dut.reset()
            dut.wait_until(lambda: dut.model.state().event_requests, "an event request")
            dut.model.post_event(NAMESPACE_CHANGED)
            dut.wait_until(lambda count=count: logs_read() >= count, "the log to be read")
        assert logs_read() == 3


def test_a_failed_event_request_is_not_renewed_until_a_reset(plug):
    dut = plug(faults=[admin(Admin.ASYNC_EVENT_REQUEST).fail(INTERNAL_ERROR)])

    def requests():
        return len(dut.model.recorded().admin(Admin.ASYNC_EVENT_REQUEST))

    with dut.loaded():
        dut.wait_until(requests, "an event request")
        dut.use_every_queue()
        assert requests() == 1
        dut.reset()
        dut.wait_until(lambda: dut.model.state().event_requests, "another event request")
