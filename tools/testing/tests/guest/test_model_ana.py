# SPDX-License-Identifier: GPL-2.0
"""Native multipath and Asymmetric Namespace Access, on a subsystem of two modelled controllers."""

import errno
import json

import pytest

from lab.dut import PAGE, QUIET
from lab.klog import IO_ERRORS
from lab.machine import modelled
from lab.model import (
    Admin,
    Ana,
    Delays,
    Io,
    Register,
    Reservation,
    ana_log,
    io,
    shared,
    spec,
    subsystem,
)
from lab.model.ana_log import Group
from lab.multipath import PATH_WARNINGS, Subsystem

MACHINE = modelled(*subsystem(), numa_nodes=2)

#: The states in which a controller refuses I/O, each with the status that it then gives.
REFUSALS = {
    Ana.INACCESSIBLE: spec.ANA_INACCESSIBLE,
    Ana.CHANGE: spec.ANA_TRANSITION,
    Ana.PERSISTENT_LOSS: spec.ANA_PERSISTENT_LOSS,
}
FAILOVERS = "diag/multipath_failover_count"


@pytest.fixture
def plug_paths(boot):
    """plug_paths(*states, **fields) returns a `Subsystem` and its two paths, in these states."""

    def plug(*states, **fields):
        nvm = Subsystem(boot(MACHINE, seconds=90), subsystem(**fields))
        for path, state in zip(nvm.paths, states, strict=False):
            path.model.set_ana_state(state)
        return nvm, *nvm.paths

    return plug


def log_reads(record):
    return record.admin(Admin.GET_LOG_PAGE, spec.ANA_LOG)


def statuses(record):
    return [record.completion(command).status for command in record.io(Io.WRITE)]


def wait_until(nvm, condition, what):
    nvm.guest.vm.wait_until(condition, what)


def logged(nvm, text):
    return any(text in line for line in nvm.guest.log())


def test_io_takes_the_path_in_the_best_state_that_a_notice_has_announced(plug_paths):
    nvm, a, b = plug_paths(Ana.NON_OPTIMIZED, Ana.OPTIMIZED)
    with nvm.loaded(), b.model.record() as record:
        assert [path.read("ana_state") for path in (a, b)] == ["non-optimized", "optimized"]
        assert [path.read("ana_grpid") for path in (a, b)] == ["1", "1"]
        for policy in ("numa", "round-robin", "queue-depth"):
            nvm.set_iopolicy(policy)
            assert nvm.write_pages() == [0, 4], policy
            for state in REFUSALS:
                b.enter(state)
                assert nvm.write_pages() == [4, 0], (policy, state)
            b.enter(Ana.OPTIMIZED)
    assert set(statuses(record)) == {0}


def test_an_ana_status_fails_over_and_has_the_log_read_without_a_notice(plug_paths):
    nvm, a, _ = plug_paths(Ana.OPTIMIZED, Ana.NON_OPTIMIZED)
    with nvm.loaded():
        for failovers, (state, status) in enumerate(REFUSALS.items(), 1):
            a.enter(Ana.OPTIMIZED)
            assert nvm.write_pages() == [4, 0]
            with a.model.record() as record:
                a.model.set_ana_state(state, notice=False)
                assert nvm.write_pages() == [0, 4]
                a.wait_for_ana_state(state)
            assert statuses(record) == [status]
            assert log_reads(record)
            assert int(a.read(FAILOVERS)) == failovers
        assert a.model.state().enables == 1


def test_io_waits_while_no_path_is_accessible(plug_paths):
    nvm, a, b = plug_paths()
    nvm.guest.allow_warnings("no usable path")
    with nvm.loaded():
        a.enter(Ana.INACCESSIBLE)
        b.enter(Ana.INACCESSIBLE)
        requeues = f"{nvm.disk().sysfs}/diag/io_requeue_no_usable_path_count"
        job = nvm.start_write()
        wait_until(nvm, lambda: int(nvm.guest.read(requeues)), "the write to be queued")
        assert nvm.writes() == [0, 0]
        b.enter(Ana.NON_OPTIMIZED)
        job.wait()
        assert nvm.writes() == [0, 1]


def test_only_a_transition_that_takes_twice_anatt_resets_the_controller(plug_paths):
    anatt = 2
    nvm, a, b = plug_paths(identify={"anatt": anatt})
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    with nvm.loaded():
        # If this transition's timer were left running, it would expire first.
        b.enter(Ana.CHANGE)
        b.enter(Ana.OPTIMIZED)
        with a.model.record() as record:
            a.enter(Ana.CHANGE)
            wait_until(nvm, lambda: a.model.state().enables == 2, "the reset")
        a.enter(Ana.OPTIMIZED)
        a.wait_until_live()
        assert b.model.state().enables == 1
        b.enter(Ana.INACCESSIBLE)
        assert nvm.write_pages() == [4, 0]
    # The guest's jiffies can lag on a busy host, which starts the timer a little in the past.
    assert record.writes(Register.CC)[0].time - log_reads(record)[0].time > 1.5 * anatt


def test_a_disk_appears_only_once_a_path_is_usable(plug_paths):
    nvm, a, b = plug_paths(Ana.INACCESSIBLE, Ana.CHANGE)
    with nvm.loaded():
        assert [path.read("ana_state") for path in (a, b)] == ["inaccessible", "change"]
        assert nvm.guest.glob("/dev/nvme*n*") + nvm.guest.glob("/dev/ng*") == []
        b.enter(Ana.NON_OPTIMIZED)
        wait_until(nvm, lambda: len(nvm.guest.glob("/sys/block/*/multipath/*")) == 2, "both links")
        assert nvm.write_pages() == [0, 4]


def test_a_namespace_follows_the_state_of_its_new_group(plug_paths):
    nvm, a, b = plug_paths(Ana.OPTIMIZED, Ana.INACCESSIBLE, namespaces=[shared(1), shared(2)])
    a.model.set_ana_state(Ana.INACCESSIBLE, group=8)
    with nvm.loaded():
        assert nvm.write_pages(nsid=2) == [4, 0]
        a.model.set_ana_group(2, 8)
        for path, state in ((a, Ana.INACCESSIBLE), (b, Ana.OPTIMIZED)):
            path.wait_for_ana_state(state, nsid=2)
            assert [path.read("ana_grpid", nsid) for nsid in (1, 2)] == ["1", "8"]
        assert [nvm.write_pages(nsid=nsid) for nsid in (1, 2)] == [[4, 0], [0, 4]]


@pytest.mark.rnvme_only("the C driver WARNs about a corrupt ANA log")
def test_a_corrupt_log_is_reported_and_io_goes_on(plug_paths):
    corrupt_logs = [
        ana_log.pack(Group(0, Ana.OPTIMIZED, [1])),
        ana_log.pack(Group(9, Ana.OPTIMIZED, [1])),
        ana_log.pack(Group(1, 0, [1])),
        ana_log.pack(Group(1, 5, [1])),
        # Four bytes for each of so many NSIDs overflow 32 bits.
        ana_log.pack(Group(1, Ana.OPTIMIZED, [1], claimed_nsids=1 << 30)),
        ana_log.pack(*(Group(n, Ana.OPTIMIZED) for n in range(1, 9)), claimed_groups=0xFFFF),
        b"\xff" * PAGE,
    ]
    nvm, a, b = plug_paths()
    nvm.guest.allow_warnings("ANA", "callbacks suppressed")
    with nvm.loaded():
        for log in corrupt_logs:
            a.model.force_ana_log(log)
            with a.model.record():
                a.model.post_event(spec.ANA_NOTICE)
                wait_until(nvm, lambda: log_reads(a.model.recorded()), "the log to be read")
            assert sum(nvm.write_pages()) == 4
        wait_until(nvm, lambda: logged(nvm, "ANA"), "the message")
        a.model.force_ana_log(None)
        a.enter(Ana.NON_OPTIMIZED)
        b.enter(Ana.INACCESSIBLE)
        assert nvm.write_pages() == [4, 0]


@pytest.mark.rnvme_only("the C driver refuses the controller, or turns ANA off")
@pytest.mark.parametrize(
    "fields",
    [{"mnan": 0}, {"mnan": 9}, {"anagrpmax": 1 << 27, "nanagrpid": 1 << 27}],
    ids=["mnan-zero", "mnan-above-nn", "log-beyond-mdts"],
)
def test_ana_is_followed_whatever_length_the_log_might_have(plug_paths, fields):
    nvm, a, _ = plug_paths(Ana.INACCESSIBLE, Ana.NON_OPTIMIZED, identify=fields)
    with nvm.loaded():
        assert nvm.write_pages() == [0, 4]
        a.enter(Ana.OPTIMIZED)
        assert nvm.write_pages() == [4, 0]


def test_numa_takes_the_nearest_path(plug_paths):
    nvm, a, b = plug_paths()
    nvm.guest.allow_warnings("Overriding NUMA node")
    for path, node in ((a, 1), (b, 0)):
        nvm.guest.write(f"{path.pci_sysfs}/numa_node", str(node))
    with nvm.loaded():
        for cpu, expected in ((0, [0, 1]), (1, [1, 0])):
            with nvm.counting_writes() as counts:
                nvm.start_write(cpu).wait()
            assert counts == expected
        assert [path.read("numa_nodes") for path in (a, b)] == ["1", "0"]
    for path in (a, b):
        nvm.guest.write(f"{path.pci_sysfs}/numa_node", "-1")


def test_round_robin_alternates_and_queue_depth_avoids_the_busy_path(plug_paths):
    nvm, *paths = plug_paths()
    with nvm.loaded():
        nvm.set_iopolicy("round-robin")
        # Each node has its own turn, so the writes all come from one CPU.
        place = (f"of={nvm.disk().path}", f"bs={PAGE}", "count=8", "oflag=direct")
        with nvm.counting_writes() as counts:
            nvm.guest.run("taskset", "-c", 0, "dd", "if=/dev/zero", *place)
        assert counts == [4, 4]

        nvm.set_iopolicy("queue-depth")
        for path in paths:
            path.model.inject(io(Io.WRITE, lba=2 * QUIET // 512).hold())
        job = nvm.start_write()
        wait_until(nvm, lambda: any(path.model.state().held for path in paths), "a held write")
        depths = [len(path.model.state().held) for path in paths]
        assert [int(path.read("queue_depth")) for path in paths] == depths
        assert nvm.write_pages() == [0 if depth else 4 for depth in depths]
        for path in paths:
            path.model.release()
        job.wait()


def test_a_write_that_times_out_moves_to_the_other_path(plug_paths):
    nvm, a, _ = plug_paths(Ana.OPTIMIZED, Ana.NON_OPTIMIZED)
    nvm.guest.allow_warnings(*PATH_WARNINGS)
    with nvm.loaded():
        nvm.guest.write(a.file("queue/io_timeout"), "200")
        # The write must find the better path still resetting.
        a.model.change(delays=Delays(ready_ms=1000))
        a.model.inject(io(Io.WRITE).hold(None))
        with nvm.counting_writes() as counts:
            nvm.start_write().wait()
        assert counts == [0, 1]
        a.model.clear_faults()
        wait_until(nvm, lambda: a.model.state().enables > 1, "the reset")
        a.wait_until_live()
        nvm.guest.write(a.file("queue/io_timeout"), "30000")
        wait_until(nvm, lambda: nvm.write_pages() == [4, 0], "I/O to return to the better path")


def test_path_errors_use_up_no_retries_unless_they_forbid_one(plug_paths):
    nvm, a, _ = plug_paths(Ana.OPTIMIZED, Ana.NON_OPTIMIZED)
    with nvm.loaded():
        a.model.inject(io(Io.WRITE).fail(spec.INTERNAL_PATH_ERROR | spec.DNR))
        nvm.guest.allow_warnings(*IO_ERRORS)
        with pytest.raises(OSError, match=rf"Errno {errno.EIO}\]"):
            nvm.write_pages()
        assert (nvm.writes(), a.read(FAILOVERS)) == ([0, 0], "0")

        # That is more than max_retries. The C driver comes back to the same path each time.
        a.model.inject(io(Io.WRITE).fail(spec.INTERNAL_PATH_ERROR, times=8))
        with a.model.record() as record:
            assert sum(nvm.write_pages()) == 4
        assert int(a.read(FAILOVERS)) == statuses(record).count(spec.INTERNAL_PATH_ERROR) > 0


def test_a_reservation_is_made_through_one_path_and_ended_through_the_other(plug_paths):
    key, kind = 0xA, Reservation.EXCLUSIVE_ACCESS
    reservable = {"identify": {"oncs": 0x20}, "namespaces": [shared(identify={"rescap": 0x7F})]}
    nvm, a, b = plug_paths(Ana.OPTIMIZED, Ana.NON_OPTIMIZED, **reservable)

    def ioctls(*steps):
        script = ("python3", "-IS", "/opt/lab/reservations.py", nvm.disk().path)
        return json.loads(nvm.guest.run(*script, stdin=json.dumps(steps)).stdout)

    with nvm.loaded(), a.model.record() as first, b.model.record() as second:
        assert ioctls(("register", 0, key, 0), ("reserve", key, kind, 0)) == [0, 0]
        a.enter(Ana.INACCESSIBLE)
        assert nvm.write_pages() == [0, 4]
        held = {"generation": 1, "key": key, "type": kind}
        assert ioctls(("read_reservation",), ("release", key, kind)) == [held, 0]
    assert [len(it.io(Io.RESERVATION_ACQUIRE)) for it in (first, second)] == [1, 0]
    assert [len(it.io(Io.RESERVATION_RELEASE)) for it in (first, second)] == [0, 1]
    assert a.model.reservations().held is None
