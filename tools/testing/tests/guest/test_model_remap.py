# SPDX-License-Identifier: GPL-2.0
"""Resets that change the set of queues, with requests waiting on the old ones."""

import pytest

from lab.dut import PAGE, QUIET
from lab.model import Io, Namespace, io


def reads_on_every_queue(dut):
    cpus = range(dut.guest.machine.cpus)
    dut.model.inject(io(Io.READ).hold(len(cpus)))
    jobs = [dut.start_read(QUIET + 2 * cpu * PAGE, cpu) for cpu in cpus]
    dut.wait_for_held(len(cpus))
    return jobs


@pytest.mark.rnvme_only("C fails the requests of a queue that is gone")
@pytest.mark.parametrize("scheduler", ["none", "mq-deadline"])
def test_requests_of_a_queue_that_is_gone_complete_on_another(plug, scheduler):
    dut = plug()
    with dut.loaded():
        dut.guest.write(f"{dut.disk.sysfs}/queue/scheduler", scheduler)
        jobs = reads_on_every_queue(dut)
        dut.model.change(submission_queues=1)
        dut.reset()
        for job in jobs:
            job.wait()
        assert len(dut.guest.glob(f"{dut.disk.sysfs}/mq/[0-9]*")) == 1
        dut.use_every_queue()


@pytest.mark.rnvme_only("C leaves them to their timeouts")
def test_requests_of_a_queue_that_has_lost_its_interrupt_complete(plug):
    dut = plug()
    with dut.loaded(io_timeout=3600):
        jobs = reads_on_every_queue(dut)
        dut.guest.write(dut.driver.parameter_path("max_queues"), "1")
        dut.guest.write(dut.driver.parameter_path("poll_queues"), "3")
        dut.reset()
        for job in jobs:
            job.wait()
        dut.use_every_queue()


@pytest.mark.rnvme_only("C leaves this to blk-mq, which forgets it on Linux 7.2")
def test_two_disks_still_share_the_tags_of_new_queues(plug):
    dut = plug(namespaces=[Namespace(1), Namespace(2)])
    with dut.loaded(max_queues=1):
        dut.guest.write(dut.driver.parameter_path("max_queues"), "4")
        dut.reset()
        flags = dut.guest.read_all("/sys/kernel/debug/block/nvme*/hctx*/flags").values()
        assert ["TAG_QUEUE_SHARED" in text for text in flags] == [True] * 8
