# SPDX-License-Identifier: GPL-2.0
"""Direct commands: passthrough on a registered buffer, which gets no request."""

import os
import re
from errno import EINTR

import pytest

from lab import fio, passthrough
from lab.dut import PAGE, QUIET, QUIET_LBA
from lab.in_guest.passthrough.abi import BIG_RING, IOPOLL, Command, Request
from lab.in_guest.passthrough.memory import ARENA
from lab.in_guest.passthrough.script import Step
from lab.model import Admin, Cap, Io, Namespace, io
from lab.model.spec import INTERNAL_ERROR

pytestmark = pytest.mark.rnvme_only("the C driver always makes a request")

ABORTED = 0x7
READ = io(Io.READ, lba=QUIET_LBA)
FIO = {"ioengine": "io_uring_cmd", "direct": 0, "nonvectored": 1, "fixedbufs": 1, "offset": QUIET}

each_ring = pytest.mark.parametrize("ring", [BIG_RING, BIG_RING | IOPOLL], ids=["irq", "polled"])


def command(opcode=Io.READ, size=PAGE, offset=0, ring=BIG_RING):
    fields = {"cdw10": QUIET_LBA, "cdw12": size // 512 - 1, "iovecs": [(ARENA + offset, size)]}
    return Command(Request.URING_IO, "ng", opcode, 1, ring=ring, fixed=0, **fields)


def start(dut, *steps):
    wait = passthrough.start(dut.driver, {"ng": "/dev/ng0n1"}, steps)

    def finish():
        outcomes = wait()
        passthrough.wait_for_last_close(dut.driver)
        return outcomes

    return finish


def requests(dut):
    """Count the requests that blk-mq has in flight."""
    lists = dut.guest.read_all(f"/sys/kernel/debug/block/{dut.disk.name}/hctx*/busy")
    return sum(len(text.splitlines()) for text in lists.values())


def wait_until_no_tag_is_taken(dut):
    def is_any_taken():
        tags = dut.guest.read_all(f"/sys/kernel/debug/block/{dut.disk.name}/hctx*/tags")
        return re.search(r"^busy=[1-9]", "\n".join(tags.values()), re.MULTILINE)

    dut.wait_until(lambda: not is_any_taken(), "the borrowed tags")


@each_ring
@pytest.mark.parametrize("sgls", [0, 1], ids=["prp", "sgl"])
def test_data_moves_without_a_request(plug, ring, sgls):
    dut = plug(identify={"sgls": sgls})
    shapes = [(512, 4), (PAGE, 0), (PAGE, 512), (3 * PAGE, 0), (20 * PAGE + 512, PAGE - 4)]
    payloads = [os.urandom(size) for size, _ in shapes]
    steps = []
    for shape, payload in zip(shapes, payloads, strict=True):
        steps.append(Step(command(Io.WRITE, *shape, ring), payload))
        steps.append(Step(command(Io.READ, *shape, ring)))
    with dut.loaded(poll_queues=1) as record:
        dut.model.inject(READ.hold(len(shapes)))
        finish = start(dut, *steps)
        for _ in shapes:
            dut.wait_for_held()
            assert requests(dut) == 0
            dut.model.release()
        outcomes = finish()
        wait_until_no_tag_is_taken(dut)
    assert [(it.value, it.wrote_outside) for it in outcomes] == [(0, False)] * len(steps)
    assert [it.data for it in outcomes[1::2]] == payloads
    assert {it.uses_sgl for it in record.io(lba=QUIET_LBA)} == {bool(sgls)}


def test_passthrough_statistics_get_a_request(plug):
    dut = plug(faults=[READ.hold()])
    with dut.loaded():
        dut.guest.write(f"{dut.disk.sysfs}/queue/iostats_passthrough", "1")
        finish = start(dut, Step(command()))
        dut.wait_for_held()
        assert requests(dut) == 1
        dut.model.release()
        assert finish()[0].value == 0


def test_only_half_of_the_tags_are_borrowed(plug):
    dut = plug(cap=Cap(mqes=8))
    job = {**FIO, "rw": "read", "size": 7 * PAGE, "iodepth": 7, "cpus_allowed": 0}
    with dut.loaded():
        dut.model.inject(io(Io.READ).hold(7))
        reader = fio.start(dut.guest, {"job": job}, filename="/dev/ng0n1")
        dut.wait_for_held(7)
        assert requests(dut) == 3
        dut.model.release()
        fio.finish(reader)
        passthrough.wait_for_last_close(dut.driver)


def test_a_failure_is_returned_and_logged(plug):
    dut = plug(faults=[READ.fail(INTERNAL_ERROR)])
    dut.guest.allow_warnings("Internal Error|sc 0x6")
    with dut.loaded() as record:
        dut.guest.write(f"{dut.disk.sysfs}/passthru_err_log_enabled", "1")
        assert start(dut, Step(command()))()[0].value == INTERNAL_ERROR
        assert dut.logged("sc 0x6") == 1
    assert len(record.io(lba=QUIET_LBA)) == 1


@each_ring
@pytest.mark.parametrize(
    ("obeys_abort", "value", "enables"), [(True, ABORTED, 1), (False, -EINTR, 2)]
)
def test_a_timeout_sends_an_abort_and_then_resets(plug, ring, obeys_abort, value, enables):
    dut = plug(obeys_abort=obeys_abort, faults=[READ.hold()])
    dut.guest.allow_warnings("aborting|reset: timeout")
    with dut.loaded(poll_queues=1) as record:
        dut.set_timeout(500)
        late, after = start(dut, Step(command(ring=ring)), Step(command(ring=ring)))()
        wait_until_no_tag_is_taken(dut)
    assert (late.value, after.value) == (value, 0)
    (abort,) = record.admin(Admin.ABORT)
    assert abort.time - record.io(lba=QUIET_LBA)[0].time > 0.4
    assert len(record.states("ready")) == enables


@pytest.mark.parametrize("during", ["unbind", "kill"])
def test_it_ends_without_its_drive_or_its_process(plug, during):
    dut = plug(faults=[READ.delay(4000)])
    dut.guest.allow_warnings("reset: unbind")
    with dut.loaded():
        (outcome,) = start(dut, Step(command(), during=during))()
    assert outcome.value == {"unbind": -EINTR, "kill": -9}[during]


def test_a_format_waits_for_it(plug):
    dut = plug(faults=[READ.hold()])
    with dut.loaded() as record:
        finish = start(dut, Step(command()))
        dut.wait_for_held()
        job = dut.guest.start("nvme", "format", dut.node, "--namespace-id=1", "--force")
        wchan = f"/proc/{job.pid}/wchan"
        dut.wait_until(lambda: "freeze" in dut.guest.read(wchan), "the freeze")
        # Even a freeze that waits for no command takes an RCU grace period.
        dut.guest.run("sleep", 1)
        dut.model.release()
        job.wait()
        assert finish()[0].value == 0
    (read,), (format_,) = record.io(lba=QUIET_LBA), record.admin(Admin.FORMAT)
    assert record.completion(read).time < format_.time


@pytest.mark.parametrize(("scheduler", "online"), [("none", "0-3"), ("mq-deadline", "0-2")])
def test_it_completes_when_the_cpu_of_its_queue_goes_offline(plug, scheduler, online):
    """The CPU waits for a tag that a request has used before, unless there is a scheduler.

    Once it has gone, the queue's interrupt is shut down. The timeout is too long to help.
    """
    dut = plug(faults=[READ.hold()])
    guest, cpus = dut.guest, "/sys/devices/system/cpu"
    guest.allow_warnings(r"IRQ ?\d+: .*affinity", "NOHZ tick-stop", "no longer affine")
    job = {"rw": "read", "size": PAGE, "cpus_allowed": 3}
    with dut.loaded() as record:
        dut.set_timeout(3_600_000)
        guest.write(f"{dut.disk.sysfs}/queue/nr_requests", "4")
        use_each_tag = {**job, "size": 64 * PAGE, "iodepth": 8}
        fio.run(guest, {"job": use_each_tag}, filename=dut.disk.path)
        guest.write(f"{dut.disk.sysfs}/queue/scheduler", scheduler)
        reader = fio.start(guest, {"job": {**FIO, **job}}, filename="/dev/ng0n1")
        dut.wait_for_held()
        unplug = guest.start("sh", "-c", f"echo 0 >{cpus}/cpu3/online")
        states = f"/sys/kernel/debug/block/{dut.disk.name}/hctx*/state"
        dut.wait_until(lambda: "INACTIVE" in str(guest.read_all(states)), "the unplug")
        guest.run("sleep", 1)
        dut.wait_until(lambda: guest.read(f"{cpus}/online").strip() == online, f"CPUs {online}")
        dut.model.release()
        fio.finish(reader)
        unplug.wait()
        guest.write(f"{cpus}/cpu3/online", "1")
        passthrough.wait_for_last_close(dut.driver)
    assert len(record.states("ready")) == 1


def test_a_freeze_does_not_wait_for_commands_to_another_disk(plug):
    """The other disk's commands keep taking the tag that the first has left."""
    dut = plug(namespaces=[Namespace(1), Namespace(2)], submission_queues=1)
    busy = {**FIO, "rw": "randread", "time_based": True, "runtime": "7d", "filename": "/dev/ng0n2"}
    with dut.loaded():
        other = fio.start(dut.guest, {"busy": busy})
        dut.wait_until(lambda: dut.model.state().reads > 100, "the other disk's commands")
        fio.run(dut.guest, {"job": {**FIO, "rw": "read", "size": PAGE}}, filename="/dev/ng0n1")
        dut.guest.write(f"{dut.disk.sysfs}/queue/scheduler", "mq-deadline")
        assert "[mq-deadline]" in dut.guest.read(f"{dut.disk.sysfs}/queue/scheduler")
        other.signal()
        other.wait(check=False)
        passthrough.wait_for_last_close(dut.driver)
