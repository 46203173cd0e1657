# SPDX-License-Identifier: GPL-2.0
"""I/O priorities, judged by the order in which the drive serves commands, and access hints."""

from collections import Counter

import pytest

from lab import fio, workloads
from lab.dut import PAGE, QUIET, QUIET_LBA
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


def serve_backlog(dut, *batches):
    """Queue a batch of each (class, direction, count), and return the classes as served."""
    # A scheduler would sort by class too, and is the default with one hardware queue.
    dut.guest.write(f"{dut.disk.sysfs}/queue/scheduler", "none")
    dut.stop_merging()
    jobs, total = [], 0
    with dut.model.record() as record:
        with dut.model.not_fetching():
            for io_class, direction, count in batches:
                job = {"prioclass": io_class, "offset": region_of(io_class), "size": count * PAGE}
                job |= {"rw": direction, "ioengine": "libaio", "iodepth": count}
                jobs.append(fio.start(dut.guest, {"job": job}, filename=dut.disk.path))
                total += count
                dut.wait_until(lambda n=total: dut.model.state().backlog == n, "the backlog")
        for job in jobs:
            fio.finish(job)
    return [class_of(command) for command in record.io()]


def arbitration_mechanism(dut):
    return dut.model.state().cc >> 11 & 7


def created_queues(record):
    """Return the completion queue and the priority of each submission queue."""
    created = ((it.selector, it.dwords[11]) for it in record.admin(Admin.CREATE_SQ))
    return {queue: (dword >> 16, dword >> 1 & 3) for queue, dword in created}


def start_read(dut, io_class):
    place = (f"if={dut.disk.path}", f"skip={region_of(io_class) // PAGE}", f"bs={PAGE}")
    dd = ("dd", *place, "count=1", "iflag=direct", "of=/dev/null")
    return dut.guest.start("ionice", "-c", io_class, *dd)


@needs_priorities
def test_weighted_round_robin_serves_the_classes_by_their_weights(plug):
    dut = plug(cap=WEIGHTED, completion_queues=1)
    batches = [(IDLE, "write", 40), (BEST_EFFORT, "write", 40), (REAL_TIME, "read", 40)]
    with dut.loaded(priorities=1):
        assert arbitration_mechanism(dut) == 1
        # Two rounds.
        served = serve_backlog(dut, *batches)
        assert Counter(served[:42]) == {REAL_TIME: 32, BEST_EFFORT: 8, IDLE: 2}

        for name, weight in {"high": 3, "medium": 5, "low": 2}.items():
            dut.guest.write(dut.driver.parameter_path(f"{name}_weight"), str(weight))
        dut.reset()
        served = serve_backlog(dut, *batches)
        assert Counter(served[:40]) == {REAL_TIME: 12, BEST_EFFORT: 20, IDLE: 8}


@pytest.mark.parametrize(
    ("parameters", "places"),
    [
        pytest.param({}, [64, 65, 66, 67], id="off"),
        pytest.param({"priorities": 1}, [0, 2, 4, 6], id="on", marks=needs_priorities),
    ],
)
def test_plain_round_robin_lets_real_time_reads_pass_idle_writes(plug, parameters, places):
    dut = plug(completion_queues=1)
    with dut.loaded(**parameters):
        served = serve_backlog(dut, (IDLE, "write", 64), (REAL_TIME, "read", 4))
    assert [place for place, io_class in enumerate(served) if io_class == REAL_TIME] == places


def test_without_the_parameter_a_drives_priorities_are_not_used(plug):
    dut = plug(cap=WEIGHTED)
    with dut.loaded() as record:
        assert arbitration_mechanism(dut) == 0
    assert [cq for cq, _ in created_queues(record).values()] == [1, 2, 3, 4]
    assert not record.admin(Admin.SET_FEATURES, Feature.ARBITRATION)


@needs_priorities
@pytest.mark.parametrize("identify", [{}, DOORBELL_BUFFER_CONFIG], ids=["doorbells", "shadow"])
def test_every_class_has_a_queue_for_each_completion_queue(plug, identify):
    # The rings are short, so that each wraps and the classes compete for tags.
    dut = plug(cap=Cap(mqes=7, weighted_round_robin=True), identify=identify)
    places = [("libaio", cpu) for cpu in range(dut.guest.machine.cpus)] + [("polled", 0)]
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
    with dut.loaded(priorities=1, poll_queues=1) as record:
        dut.reset()
        workloads.verify(dut.guest, dut.disk, jobs, rw="randwrite", size=16 * PAGE)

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
    dut = plug(call_opcodes=(CALL, FETCH_REPLY))
    with dut.loaded(priorities=1) as record:
        send = ("ionice", "-c", REAL_TIME, "nvme", "io-passthru", dut.disk.path, "-n", 1)
        dut.guest.run(*send, f"--opcode={CALL}")
        dut.guest.run(*send, f"--opcode={Io.FLUSH}")
    (call,), (flush,) = record.io(CALL), record.io(Io.FLUSH)
    assert call.priority == Priority.LOW != flush.priority


@needs_priorities
def test_an_abort_names_the_queue_that_has_the_command(plug):
    dut = plug(obeys_abort=True)
    dut.guest.allow_warnings("aborting")
    with dut.loaded(priorities=1) as record:
        dut.set_timeout(1500)
        dut.model.inject(io(Io.READ).hold(3))
        for job in [start_read(dut, it) for it in (REAL_TIME, BEST_EFFORT, IDLE)]:
            job.wait()
    held = [read for read in record.io(Io.READ) if read.lba >= QUIET_LBA][:3]
    assert {read.priority for read in held} == set(PRIORITIES.values())
    names = {read.dwords[0] & 0xFFFF0000 | read.queue for read in held}
    assert {abort.dwords[10] for abort in record.admin(Admin.ABORT)} == names
    assert len(record.states("ready")) == 1


@needs_priorities
def test_a_drive_with_too_few_queues_works_without_priorities(plug):
    dut = plug(cap=WEIGHTED, submission_queues=2)
    dut.guest.allow_warnings("too few submission queues")
    with dut.loaded(priorities=1) as record:
        for job in [start_read(dut, io_class) for io_class in PRIORITIES]:
            job.wait()
        dut.use_every_queue()
    assert dut.logged("too few submission queues") == 1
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
    dut = plug(namespaces=[Namespace(1, 32 * MIB), Namespace(2, 8 * MIB)])
    guest, file, length = dut.guest, f"{FOLDER}/file", 7 * PAGE
    with dut.driver.loaded(**parameters):
        disk, spare = (each.path for each in dut.driver.disks().values())
        # Without a journal, all that this file system writes is metadata or the file's data.
        options = ("-O", "^has_journal", "-E", "nodiscard,lazy_itable_init=0")
        guest.run("mkfs.ext4", "-qF", "-b", PAGE, *options, disk)
        guest.run("sh", "-c", 'mkdir -p "$1" && mount "$0" "$1"', disk, FOLDER)
        guest.write(file, "")
        with dut.model.record() as filing:
            guest.write_direct(file, 0, bytes(length))
            guest.fsync(file)
        guest.run("umount", FOLDER)

        guest.run("sh", "-c", 'mkswap "$0" && swapon "$0"', spare)
        with dut.model.record() as swapping:
            # On one CPU, since pages in another's batch for the LRU lists would be left out.
            guest.run("taskset", "-c", 0, "python3", "-ISc", PAGE_OUT)
            dut.wait_until(lambda: dut.model.recorded().io(Io.WRITE), "a write to swap")
        guest.run("swapoff", spare)

    writes = {(it.blocks * 512 == length, it.dsm) for it in filing.io(Io.WRITE)}
    assert writes == {(True, 0), (False, metadata)}
    # The kernel does not mark reads from swap.
    assert {write.dsm for write in swapping.io(Io.WRITE)} == {swap}
