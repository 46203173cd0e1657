# SPDX-License-Identifier: GPL-2.0
"""Resets that bring other queues than before, with requests waiting on the old ones."""

import pytest

from lab.bench import PAGE, QUIET
from lab.model import Io, io


def reads_on_every_queue(bench):
    cpus = range(bench.guest.machine.cpus)
    bench.model.inject(io(Io.READ).hold(len(cpus)))
    jobs = [bench.start_read(QUIET + 2 * cpu * PAGE, cpu) for cpu in cpus]
    bench.wait_for_held(len(cpus))
    return jobs


@pytest.mark.rnvme_only("C fails the requests of a queue that is gone")
@pytest.mark.parametrize("scheduler", ["none", "mq-deadline"])
def test_requests_of_a_queue_that_is_gone_complete_on_another(plug, scheduler):
    bench = plug()
    with bench.loaded():
        bench.guest.write(f"{bench.disk.sysfs}/queue/scheduler", scheduler)
        jobs = reads_on_every_queue(bench)
        bench.model.change(submission_queues=1)
        bench.reset()
        for job in jobs:
            job.wait()
        assert len(bench.guest.glob(f"{bench.disk.sysfs}/mq/[0-9]*")) == 1
        bench.use_every_queue()


@pytest.mark.rnvme_only("C leaves them to their timeouts")
def test_requests_of_a_queue_that_has_lost_its_interrupt_complete(plug):
    bench = plug()
    with bench.loaded(io_timeout=3600):
        jobs = reads_on_every_queue(bench)
        bench.guest.write(bench.driver.parameter_path("max_queues"), "1")
        bench.guest.write(bench.driver.parameter_path("poll_queues"), "3")
        bench.reset()
        for job in jobs:
            job.wait()
        bench.use_every_queue()
