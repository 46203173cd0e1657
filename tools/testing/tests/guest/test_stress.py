# SPDX-License-Identifier: GPL-2.0
"""Each disturbance, repeated under verified traffic."""

from dataclasses import replace

import pytest

from lab import leaks
from stress import catalog, machines, paths
from stress.harness import Harness

full = pytest.mark.full
injects = pytest.mark.kernel_option("FAULT_INJECTION", True)


@pytest.fixture
def is_full(request):
    return request.config.getoption("full")


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=injects) if it == "fake_timeout" else it for it in catalog.ALL]
)
def test_disturbance(boot, is_full, name):
    disturbance = catalog.ALL[name]
    harness = Harness(boot(machines.standard("fast")))
    # One with many rounds runs twice even without --full, since a round may break the next.
    disturbance.run(harness, disturbance.rounds if is_full else 1 + (disturbance.rounds >= 30))
    harness.close()


@pytest.mark.parametrize("kernel", ["fast", pytest.param("debug", marks=full)])
def test_paths_that_come_and_go(boot, is_full, kernel):
    guest = boot(machines.multipath(kernel))
    # With this seed, even the short run has every kind of event.
    kinds = paths.run(guest, seed=3, events=paths.EVENTS if is_full else 45, is_direct=is_full)
    assert set(kinds) == {"ana", "silent ana", "reset", "unplug", "surprise", "plug"}
    leaks.check(guest)


@pytest.mark.parametrize("kernel", ["fast", pytest.param("debug", marks=full)])
def test_disturbances_under_a_head_disk(boot, is_full, kernel):
    harness = Harness(boot(machines.standard(kernel)), multipath=1)
    for name in catalog.ALL if is_full else ("surprise_mounted", "failed_reset", "kexec"):
        catalog.ALL[name].run(harness)
    harness.close()


def test_a_short_tour_on_the_debug_kernel(boot):
    harness = Harness(boot(replace(machines.standard("debug"), kmemleak=False)))
    for name in ("reset", "aer_fatal", "fake_timeout", "cpu_hotplug", "s2idle", "surprise"):
        catalog.ALL[name].run(harness)
    harness.close()


@pytest.mark.parametrize("kernel", ["fast", pytest.param("debug", marks=full)])
def test_disturbances_of_passthrough_without_requests(boot, is_full, kernel):
    harness = Harness(boot(machines.standard(kernel)), is_direct=True)
    for name in catalog.ALL if is_full else ("reset", "stall", "cpu_hotplug", "surprise"):
        catalog.ALL[name].run(harness)
    harness.close()


@full
@pytest.mark.parametrize("group", ["IN_PLACE", "REMOVALS", "RESTARTS"], ids=str.lower)
@pytest.mark.parametrize("kernel", ["debug", "dma-debug"])
def test_every_disturbance_on_a_debug_kernel(boot, kernel, group):
    harness = Harness(boot(machines.standard(kernel)))
    for disturbance in getattr(catalog, group):
        disturbance.run(harness, max(disturbance.rounds // 20, 1))
    harness.close()
    leaks.check(harness.guest)


@pytest.mark.parametrize(
    ("machine", "names"),
    [
        (machines.two_nodes, ["reset", "cpu_hotplug"]),
        (machines.many_namespaces, ["reset"]),
        (machines.many_controllers, ["reset", "s2idle"]),
    ],
    ids=["two_nodes", "many_namespaces", "many_controllers"],
)
@pytest.mark.parametrize(
    "kernel", ["fast", pytest.param("debug", marks=full), pytest.param("dma-debug", marks=full)]
)
def test_a_large_machine(boot, is_full, kernel, machine, names):
    harness = Harness(boot(machine(kernel)))
    assert (
        len(harness.guest.glob("/sys/devices/system/node/node?"))
        == harness.guest.machine.numa_nodes
    )
    for name in names:
        catalog.ALL[name].run(harness, 3 if is_full and kernel == "fast" else 1)
    harness.close()
    leaks.check(harness.guest)
