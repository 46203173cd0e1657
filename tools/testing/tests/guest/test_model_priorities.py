# SPDX-License-Identifier: GPL-2.0
"""I/O priority in the drive, counted in commands served, and the hints that go with it."""

from collections import Counter

import pytest

from lab import fio, workloads
from lab.bench import PAGE, QUIET, QUIET_LBA
from lab.machine import MIB
from lab.model import Admin, Cap, Feature, Io, Namespace, Priority, io
from lab.model.spec import CALL, FETCH_REPLY

needs_priorities = pytest.mark.rnvme_only("the C driver has no priorities")

#: The classes of ionice, and the priority that each must get.
REAL_TIME, BEST_EFFORT, IDLE = 1, 2, 3
NO_CLASS = 0
PRIORITIES = {
    NO_CLASS: Priority.MEDIUM,
    REAL_TIME: Priority.HIGH,
    BEST_EFFORT: Priority.MEDIUM,
    IDLE: Priority.LOW,
}
WEIGHTED = Cap(weighted_round_robin=True)
DOORBELL_BUFFER_CONFIG = {"oacs": 0x100}
REGION = MIB

METADATA_HINTS, SWAP_HINTS = 0x35, 0x31
FOLDER = "/tmp/mounted"
MADV_PAGEOUT = 21
PAGE_OUT = (
    "import mmap; memory = mmap.mmap(-1, 1 << 16, mmap.MAP_PRIVATE);"
    f"memory.write(b'x' * len(memory)); memory.madvise({MADV_PAGEOUT})"
)


def region_of(io_class):
    """Give each class a place on the disk, by which its commands are told apart in any queue."""
    return QUIET + io_class * REGION


def class_of(command):
    return (command.lba * 512 - QUIET) // REGION


def serve_backlog(bench, *batches):
    """Queue a batch of each (class, direction, count), and return the classes as served."""
    # A scheduler would sort by class too, and is the default with one hardware queue.
    bench.guest.write(f"{bench.disk.sysfs}/queue/scheduler", "none")
    bench.stop_merging()
    jobs, total = [], 0
    with bench.model.record() as record:
        with bench.model.not_fetching():
            for io_class, direction, count in batches:
                job = {"prioclass": io_class, "offset": region_of(io_class), "size": count * PAGE}
                job |= {"rw": direction, "ioengine": "libaio", "iodepth": count}
                jobs.append(fio.start(bench.guest, {"job": job}, filename=bench.disk.path))
                total += count
                bench.wait_until(lambda n=total: bench.model.state().backlog == n, "the backlog")
        for job in jobs:
            fio.finish(job)
    return [class_of(command) for command in record.io()]


def arbitration_mechanism(bench):
    return bench.model.state().cc >> 11 & 7


def created_queues(record):
    """Return the completion queue and the priority of each submission queue."""
    created = ((it.selector, it.dwords[11]) for it in record.admin(Admin.CREATE_SQ))
    return {queue: (dword >> 16, dword >> 1 & 3) for queue, dword in created}


def start_read(bench, io_class):
    place = (f"if={bench.disk.path}", f"skip={region_of(io_class) // PAGE}", f"bs={PAGE}")
    dd = ("dd", *place, "count=1", "iflag=direct", "of=/dev/null")
    return bench.guest.start("ionice", "-c", io_class, *dd)


@needs_priorities
def test_weighted_round_robin_serves_the_classes_by_their_weights(plug):
    bench = plug(cap=WEIGHTED, completion_queues=1)
    batches = [(IDLE, "write", 40), (BEST_EFFORT, "write", 40), (REAL_TIME, "read", 40)]
    with bench.loaded(priorities=1):
        assert arbitration_mechanism(bench) == 1
        # Two rounds.
        served = serve_backlog(bench, *batches)
        assert Counter(served[:42]) == {REAL_TIME: 32, BEST_EFFORT: 8, IDLE: 2}

        for name, weight in {"high": 3, "medium": 5, "low": 2}.items():
            bench.guest.write(bench.driver.parameter_path(f"{name}_weight"), str(weight))
        bench.reset()
        served = serve_backlog(bench, *batches)
        assert Counter(served[:40]) == {REAL_TIME: 12, BEST_EFFORT: 20, IDLE: 8}


@pytest.mark.parametrize(
    ("parameters", "places"),
    [
        pytest.param({}, [64, 65, 66, 67], id="off"),
        pytest.param({"priorities": 1}, [0, 2, 4, 6], id="on", marks=needs_priorities),
    ],
)
def test_plain_round_robin_lets_real_time_reads_pass_idle_writes(plug, parameters, places):
    bench = plug(completion_queues=1)
    with bench.loaded(**parameters):
        served = serve_backlog(bench, (IDLE, "write", 64), (REAL_TIME, "read", 4))
    assert [place for place, io_class in enumerate(served) if io_class == REAL_TIME] == places


def test_without_the_parameter_a_drives_priorities_are_not_used(plug):
    bench = plug(cap=WEIGHTED)
    with bench.loaded() as record:
        assert arbitration_mechanism(bench) == 0
    assert [cq for cq, _ in created_queues(record).values()] == [1, 2, 3, 4]
    assert not record.admin(Admin.SET_FEATURES, Feature.ARBITRATION)


@needs_priorities
@pytest.mark.parametrize("identify", [{}, DOORBELL_BUFFER_CONFIG], ids=["doorbells", "shadow"])
def test_every_class_has_a_queue_for_each_completion_queue(plug, identify):
    # The rings are short, so that each wraps and the classes compete for tags.
    bench = plug(cap=Cap(mqes=7, weighted_round_robin=True), identify=identify)
    places = [("libaio", cpu) for cpu in range(bench.guest.machine.cpus)] + [("polled", 0)]
    jobs = {
        f"{engine}-{cpu}-{io_class}": {
            **workloads.ENGINES[engine],
            "cpus_allowed": cpu,
            "prioclass": io_class,
            "offset": region_of(io_class) + n * 16 * PAGE,
        }
        for n, (engine, cpu) in enumerate(places)
        for io_class in PRIORITIES
    }
    with bench.loaded(priorities=1, poll_queues=1) as record:
        bench.reset()
        workloads.verify(bench.guest, bench.disk, jobs, rw="randwrite", size=16 * PAGE)

    count, rows = len(places), (Priority.MEDIUM, Priority.HIGH, Priority.LOW)
    queues = {
        row * count + cq: (cq, priority)
        for row, priority in enumerate(rows)
        for cq in range(1, count + 1)
    }
    commands = [command for command in record.io() if command.lba >= QUIET_LBA]
    assert created_queues(record) == queues
    assert {command.queue for command in commands} == set(queues)
    assert {(class_of(it), it.priority) for it in commands} == set(PRIORITIES.items())


@needs_priorities
def test_a_vendor_command_is_low_whoever_sends_it(plug):
    bench = plug(call_opcodes=(CALL, FETCH_REPLY))
    with bench.loaded(priorities=1) as record:
        send = ("ionice", "-c", REAL_TIME, "nvme", "io-passthru", bench.disk.path, "-n", 1)
        bench.guest.run(*send, f"--opcode={CALL}")
        bench.guest.run(*send, f"--opcode={Io.FLUSH}")
    (call,), (flush,) = record.io(CALL), record.io(Io.FLUSH)
    assert call.priority == Priority.LOW != flush.priority


@needs_priorities
def test_an_abort_names_the_queue_that_has_the_command(plug):
    bench = plug(obeys_abort=True)
    bench.guest.expect_log("aborting")
    with bench.loaded(priorities=1) as record:
        bench.set_timeout(1500)
        bench.model.inject(io(Io.READ).hold(3))
        for job in [start_read(bench, it) for it in (REAL_TIME, BEST_EFFORT, IDLE)]:
            job.wait()
    held = [read for read in record.io(Io.READ) if read.lba >= QUIET_LBA][:3]
    assert {read.priority for read in held} == set(PRIORITIES.values())
    names = {read.dwords[0] & 0xFFFF0000 | read.queue for read in held}
    assert {abort.dwords[10] for abort in record.admin(Admin.ABORT)} == names
    assert len(record.states("ready")) == 1


@needs_priorities
def test_a_drive_with_too_few_queues_works_without_priorities(plug):
    bench = plug(cap=WEIGHTED, submission_queues=2)
    bench.guest.expect_log("too few submission queues")
    with bench.loaded(priorities=1) as record:
        for job in [start_read(bench, io_class) for io_class in PRIORITIES]:
            job.wait()
        bench.use_every_queue()
    assert bench.logged("too few submission queues") == 1
    assert all(queue == cq for queue, (cq, _) in created_queues(record).items())


@pytest.mark.parametrize(
    ("parameters", "metadata", "swap"),
    [
        pytest.param({}, 0, 0, id="off"),
        pytest.param(
            {"priorities": 1}, METADATA_HINTS, SWAP_HINTS, id="on", marks=needs_priorities
        ),
    ],
)
def test_metadata_and_swap_carry_hints(plug, parameters, metadata, swap):
    bench = plug(namespaces=[Namespace(1, 32 * MIB), Namespace(2, 8 * MIB)])
    guest, file, length = bench.guest, f"{FOLDER}/file", 7 * PAGE
    with bench.driver.loaded(**parameters):
        disk, spare = (each.path for each in bench.driver.disks().values())
        # Without a journal, all that this file system writes is metadata or the file's data.
        options = ("-O", "^has_journal", "-E", "nodiscard,lazy_itable_init=0")
        guest.run("mkfs.ext4", "-qF", "-b", PAGE, *options, disk)
        guest.run("sh", "-c", 'mkdir -p "$1" && mount "$0" "$1"', disk, FOLDER)
        guest.write(file, "")
        with bench.model.record() as filing:
            guest.write_direct(file, 0, bytes(length))
            guest.fsync(file)
        guest.run("umount", FOLDER)

        guest.run("sh", "-c", 'mkswap "$0" && swapon "$0"', spare)
        with bench.model.record() as swapping:
            # On one CPU, since pages in another's batch for the LRU lists would be left out.
            guest.run("taskset", "-c", 0, "python3", "-ISc", PAGE_OUT)
            bench.wait_until(lambda: bench.model.recorded().io(Io.WRITE), "a write to swap")
        guest.run("swapoff", spare)

    writes = {(it.blocks * 512 == length, it.dsm) for it in filing.io(Io.WRITE)}
    assert writes == {(True, 0), (False, metadata)}
    # The kernel does not mark reads from swap.
    assert {write.dsm for write in swapping.io(Io.WRITE)} == {swap}
