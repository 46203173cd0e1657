# SPDX-License-Identifier: GPL-2.0
"""Completions that are wrong, late or missing, and what is sent again."""

import errno
import itertools

import pytest

from lab import fio, workloads
from lab.bench import ANY_WARNING, PAGE, QUIET, QUIET_LBA
from lab.klog import IO_ERRORS
from lab.model import Admin, Cap, Io, admin, io
from lab.model.spec import CRD, DNR, INTERNAL_ERROR, MORE, NAMESPACE_NOT_READY, UNRECOVERED_READ

QUIET_READ = io(Io.READ, lba=QUIET_LBA)
WRONG_ID = {"ours": "invalid id|callbacks suppressed", "c": "invalid id|genctr|could not locate"}
NAMESPACE_CHANGED = 0x040002
CHANGED_NAMESPACES_LOG = 4


def errno_of(bench):
    try:
        bench.guest.read_direct(bench.disk.path, QUIET, PAGE)
    except OSError as error:
        return error.errno
    return 0


def start_passthrough_read(bench, lba):
    options = ("--opcode=2", "--namespace-id=1", "--read", "--data-len=512", f"--cdw10={lba}")
    return bench.guest.start("nvme", "io-passthru", bench.disk.path, *options)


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
    bench = plug(submission_queues=1, cap=Cap(mqes=1), faults=[fault])
    bench.expect(**WRONG_ID)
    with bench.loaded() as record:
        bench.round_trip()
    assert [event.number for event in record.of("completion")].count(None) == 1
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == bench.logged("invalid id") == 1


@pytest.mark.rnvme_only("the C driver ends the request twice")
def test_repeated_completions_are_dropped_and_logged_with_a_rate_limit(plug):
    bench = plug(submission_queues=1)
    bench.expect(**WRONG_ID)
    with bench.loaded() as record:
        bench.model.inject(io().repeat(None))
        job = {"rw": "randwrite", "size": 100 * PAGE, **workloads.ENGINES["libaio"]}
        workloads.verify(bench.guest, bench.disk, {"repeated": job})
    repeats = [event.number for event in record.of("completion")].count(None)
    assert 0 < bench.logged("invalid id") < repeats / 2


def test_completions_in_any_order_and_many_to_an_interrupt(plug):
    bench = plug(submission_queues=1)
    with bench.loaded() as record:
        bench.stop_merging()
        # Of eight reads the first ends last, and its interrupt is the only one.
        bench.model.inject(io(Io.READ).hold(), io(Io.READ).lose_interrupt(7))
        job = {"rw": "write", "size": 8 * PAGE, "offset": QUIET, **workloads.ENGINES["libaio"]}
        running = fio.start(bench.guest, {"job": job}, filename=bench.disk.path, **fio.VERIFY)
        bench.wait_until(
            lambda: sum(r.lba >= QUIET_LBA for r in bench.model.recorded().io()) == 16, "8"
        )
        bench.model.release()
        (report,) = fio.finish(running)
    ended = [record.completion(read).time for read in record.io(Io.READ)[-8:]]
    assert report.read.ios == 8
    assert ended[0] == max(ended)


@pytest.mark.parametrize("engine", ["psync", "polled"])
def test_an_entry_is_not_read_before_its_phase(plug, engine):
    bench = plug()
    with bench.loaded(poll_queues=1) as record:
        bench.stop_merging()
        bench.model.inject(io().tear(5, None))
        job = {"rw": "randwrite", "size": 16 * PAGE, "offset": QUIET, **workloads.ENGINES[engine]}
        workloads.verify(bench.guest, bench.disk, {"torn": job})
    assert sum(command.lba >= QUIET_LBA for command in record.io()) == 32


@pytest.mark.parametrize("mqes", [1, 2, 6])
def test_a_short_ring_is_filled_and_never_overfilled(plug, mqes):
    bench = plug(submission_queues=1, cap=Cap(mqes=mqes))
    with bench.loaded() as record:
        bench.model.inject(io().hold(mqes))
        job = {"rw": "randwrite", "size": 40 * PAGE, **workloads.ENGINES["libaio"]}
        common = {"filename": bench.disk.path, **fio.VERIFY}
        bench.stop_merging()
        running = fio.start(bench.guest, {"job": job}, **common)
        bench.wait_for_held(mqes)
        bench.model.release()
        fio.finish(running)
    assert {event.value for event in record.of("tail") if event.queue} <= set(range(mqes + 1))
    assert [command.dwords[10] >> 16 for command in record.admin(Admin.CREATE_SQ)] == [mqes]


def test_a_lost_interrupt_costs_a_timeout_and_nothing_else(plug):
    bench = plug(faults=[QUIET_READ.lose_interrupt()])
    bench.guest.expect_log("completion polled")
    with bench.loaded() as record:
        bench.set_timeout(1000)
        assert errno_of(bench) == 0
    assert bench.logged("completion polled") == len(record.states("ready")) == 1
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
    bench = plug(identify={"crdt1": 1}, faults=[QUIET_READ.fail(status, None)])
    bench.guest.expect_log(*IO_ERRORS)
    with bench.loaded() as record:
        assert errno_of(bench) == error
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == tries


def test_a_retry_waits_for_the_delay_that_the_drive_names(plug):
    delays = {1: 2, 2: 6, 3: 4}
    faults = [QUIET_READ.fail(NAMESPACE_NOT_READY | n * CRD) for n in delays]
    bench = plug(identify={f"crdt{n}": tenths for n, tenths in delays.items()}, faults=faults)
    with bench.loaded() as record:
        assert bench.model.state().acre
        assert errno_of(bench) == 0
    attempts = itertools.pairwise(record.io(Io.READ, lba=QUIET_LBA))
    waits = [again.time - record.completion(failed).time for failed, again in attempts]
    for waited, tenths in zip(waits, delays.values(), strict=True):
        # The guest counts in ticks of 4 ms, and a busy host delivers those late.
        assert waited > tenths / 10 * 0.8


def test_passthrough_is_not_retried_and_returns_the_whole_status(plug):
    status = UNRECOVERED_READ | MORE
    bench = plug(faults=[QUIET_READ.fail(status, None)])
    with bench.loaded() as record:
        result = start_passthrough_read(bench, QUIET_LBA).wait(check=False)
    assert f"{status:#x}" in result.stderr
    assert len(record.io(Io.READ, lba=QUIET_LBA)) == 1


def test_a_reset_sends_again_only_what_may_be_retried(plug):
    bench = plug()
    bench.guest.expect_log(*IO_ERRORS)
    plain, passthrough, fail_fast = (QUIET_LBA + 1024 * n for n in range(3))
    with bench.loaded() as record:
        read_ahead = (
            f"import os; disk = os.open('{bench.disk.path}', os.O_RDONLY);"
            f"os.posix_fadvise(disk, {512 * fail_fast}, 4096, os.POSIX_FADV_WILLNEED);"
            "os.close(disk)"
        )
        bench.model.inject(io(Io.READ).hold(3))
        jobs = [bench.start_read(), start_passthrough_read(bench, passthrough)]
        # Closing the disk waits for read-ahead, unless another process has it open.
        jobs.append(bench.guest.start("python3", "-ISc", read_ahead))
        bench.wait_for_held(3)
        bench.reset()
        assert [bool(job.wait(check=False).status) for job in jobs] == [False, True, False]
    sent = [len(record.io(Io.READ, lba=lba)) for lba in (plain, passthrough, fail_fast)]
    assert sent == [2, 1, 1]


def test_an_abort_that_works_spares_the_reset(plug):
    bench = plug(obeys_abort=True, faults=[QUIET_READ.hold()])
    bench.expect(ours="aborting", c="aborting|Abort status")
    with bench.loaded() as record:
        bench.set_timeout(1500)
        assert errno_of(bench) == 0
    (abort,) = record.admin(Admin.ABORT)
    first, _ = record.io(Io.READ, lba=QUIET_LBA)
    assert abort.dwords[10] == first.dwords[0] & 0xFFFF0000 | first.queue
    assert len(record.states("ready")) == 1


@pytest.mark.parametrize("acl", [0, 2])
def test_aborts_keep_to_their_limit_and_a_second_timeout_resets(plug, acl):
    bench = plug(identify={"acl": acl}, faults=[admin(Admin.ABORT).hold(None)])
    bench.guest.expect_log(ANY_WARNING)
    with bench.loaded() as record:
        bench.set_timeout(1000)
        bench.stop_merging()
        bench.model.inject(io(Io.READ).hold(8))
        job = {"rw": "randread", "number_ios": 8, **workloads.ENGINES["libaio"]}
        fio.run(bench.guest, {"job": job}, filename=bench.disk.path)
        bench.wait_for_state("live")
    _, again, *_ = record.states("ready")
    assert sum(abort.time < again.time for abort in record.admin(Admin.ABORT)) == acl + 1


def test_an_admin_timeout_resets_without_an_abort(plug):
    bench = plug(effects=[(0xC0, 1)], faults=[admin(0xC0).drop()])
    bench.expect(ours="reset: timeout", c="reset controller")
    with bench.loaded() as record:
        bench.guest.write(f"{bench.controller}/admin_timeout", "2000")
        command = ("nvme", "admin-passthru", bench.node, "--opcode=0xc0")
        assert bench.guest.run(*command, check=False).status
        bench.round_trip()
        bench.wait_for_state("live")
    assert (len(record.states("ready")), len(record.admin(0xC0))) == (2, 1)
    assert not record.admin(Admin.ABORT)


def test_a_timeout_during_bring_up_gives_the_controller_up(plug):
    bench = plug(faults=[admin(Admin.IDENTIFY).drop()])
    bench.guest.expect_log(ANY_WARNING)
    with bench.loaded(admin_timeout=1) as record:
        assert not bench.is_bound()
    assert len(record.states("ready")) == 1


def test_a_drive_that_falls_off_the_bus_under_load_fails_its_io(plug):
    bench = plug()
    bench.guest.expect_log(ANY_WARNING)
    with bench.loaded():
        bench.set_timeout(1000)
        controller = bench.controller
        bench.model.inject(io(Io.WRITE).surprise_remove().after(50))
        job = {"rw": "randwrite", "loops": 1000, **workloads.ENGINES["libaio"]}
        result = fio.start(bench.guest, {"job": job}, filename=bench.disk.path).wait(check=False)
        assert result.status
        bench.wait_until(lambda: bench.guest.read(f"{controller}/state") == "dead", "its death")
    assert bench.model.state().removed


def test_the_event_request_is_renewed_and_its_log_is_read(plug):
    bench = plug(identify={"aerl": 0})

    def logs_read():
        return len(bench.model.recorded().admin(Admin.GET_LOG_PAGE, CHANGED_NAMESPACES_LOG))

    with bench.loaded():
        # The second event stays masked unless the log was read after the first.
        for count in (1, 2, 3):
            if count == 3:
                bench.reset()
            bench.wait_until(lambda: bench.model.state().event_requests, "an event request")
            bench.model.post_event(NAMESPACE_CHANGED)
            bench.wait_until(lambda count=count: logs_read() >= count, "the log to be read")
        assert logs_read() == 3


def test_a_failed_event_request_is_not_renewed_until_a_reset(plug):
    bench = plug(faults=[admin(Admin.ASYNC_EVENT_REQUEST).fail(INTERNAL_ERROR)])

    def requests():
        return len(bench.model.recorded().admin(Admin.ASYNC_EVENT_REQUEST))

    with bench.loaded():
        bench.wait_until(requests, "an event request")
        bench.use_every_queue()
        assert requests() == 1
        bench.reset()
        bench.wait_until(lambda: bench.model.state().event_requests, "another event request")
