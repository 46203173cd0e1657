# SPDX-License-Identifier: GPL-2.0
"""A failed allocation leaks nothing. It may fail a probe, but never a reset."""

import json
from collections import Counter

import pytest

from lab import leaks
from lab.drivers import Driver
from lab.machine import KIB, MIB, Controller, Machine, Namespace

pytestmark = pytest.mark.rnvme_only(
    "C probes in the background, and has no reserved memory to test"
)

SLAB, PAGE = "failslab", "fail_page_alloc"
ADDRESS = "0000:01:00.0"

# How many stack frames may lie between the allocator and the driver. NEAR takes in the driver's
# own allocations and those of the functions it calls, and not the hundreds for sysfs and debugfs.
# DEEP stops short of the partition scan, where the kernel answers a failure with a stack trace.
NEAR, DEEP, FAR = 7, 11, 32

# Short queues have the same allocation sites as long ones, and far fewer allocations.
DRIVE = Controller(namespaces=[Namespace(size=16 * MIB)], options={"mqes": 7})

RESETS = ("reset", "remap")
SHORT = [("probe", SLAB, NEAR, 11), ("probe", PAGE, FAR, 11), ("remap", SLAB, NEAR, 11)]
EVERY_SITE = [
    *((action, SLAB, NEAR, 1) for action in ("load", "probe", *RESETS)),
    *((action, PAGE, FAR, 1) for action in ("probe", *RESETS)),
]
DEEP_SAMPLE = [
    ("probe", SLAB, DEEP, 5),
    ("reset", SLAB, FAR, 3),
    # blk-mq WARNs, under any driver, if it cannot put the scheduler back in sysfs after a remap.
    ("remap", SLAB, FAR, 3, "--scheduler=none"),
]


def sweep(guest, action, *settings):
    module = guest.run("modinfo", "-n", "rnvme").stdout.strip()
    script = ("python3", "-I", "-S", "/opt/lab/fail_allocations.py")
    output = guest.run(*script, action, *settings, ADDRESS, module).stdout
    rounds = [json.loads(line) for line in output.splitlines()]
    outcomes = Counter()
    for each in rounds:
        assert not each["leftovers"], each
        if not each["fired"] or action in RESETS:
            assert (each["error"], each["disks"]) == (None, 1), each
            outcomes["survived"] += each["fired"]
        elif each["error"]:
            assert not each["disks"], each
            outcomes["failed"] += 1
        elif each["disks"]:
            outcomes["worked"] += 1
        else:
            assert any(line.startswith("nvme nvme0: ") for line in each["log"]), each
            outcomes["logged"] += 1
    print(action, *settings, dict(outcomes))
    assert outcomes.total(), f"no fault fired in {action}: {rounds}"
    return outcomes


@pytest.mark.parametrize(
    ("kernel", "sweeps"),
    [
        pytest.param("debug", SHORT, id="sample"),
        pytest.param("everything", EVERY_SITE, id="every-site", marks=pytest.mark.full),
        pytest.param("everything", DEEP_SAMPLE, id="deep-in-the-kernel", marks=pytest.mark.full),
        # This kernel reports coherent memory that is left at unbind, which kmemleak cannot see.
        pytest.param("dma-debug", SHORT, id="dma-debug", marks=pytest.mark.full),
    ],
)
def test_load_probe_scan_and_reset(boot, kernel, sweeps):
    guest = boot(Machine([DRIVE], kernel=kernel, cpus=1, kmemleak=True), seconds=3000)
    # Any code whose allocation fails may warn. Bug reports and stack traces still fail the test.
    guest.allow_warnings("")
    outcomes = sum((sweep(guest, *each) for each in sweeps), Counter())
    assert outcomes["failed"], "no fault made anything fail"
    assert outcomes["logged"], "no fault reached the scan, which runs in a worker"
    leaks.check(guest)


@pytest.mark.parametrize("threshold", [0, 1], ids=["prp", "sgl"])
@pytest.mark.parametrize("injector", [SLAB, PAGE])
def test_io_needs_no_allocation(boot, injector, threshold):
    """With bounce buffers, a request needs records for unmapping as well as a PRP list or SGL."""
    guest = boot(Machine(cpus=1, cmdline=["swiotlb=force"]))
    folder = f"/sys/kernel/debug/{injector}"
    budget = 1_000_000
    # The I/O path cannot sleep, and by default only such allocations fail. The task filter
    # spares the agent's port, which allocates in the same way.
    settings = {"verbose": 0, "times": budget, "task-filter": 1, "interval": 1, "probability": 100}
    script = (
        'echo 1 >/proc/self/make-it-fail; exec fio --name=starved --filename="$1" --thread '
        "--direct=1 --ioengine=libaio --iodepth=16 --iodepth_batch=16 --rw=randwrite "
        f"--bsrange={16 * KIB}-{256 * KIB} --size={4 * MIB} --verify=crc32c --verify_state_save=0"
    )
    with Driver(guest).loaded(sgl_threshold=threshold) as driver:
        if injector == PAGE:
            guest.write(f"{folder}/min-order", "0")
        for name, value in settings.items():
            guest.write(f"{folder}/{name}", str(value))
        guest.run("sh", "-ec", script, "starved", driver.disk().path)
        guest.write(f"{folder}/probability", "0")
    fired = budget - int(guest.read(f"{folder}/times"))
    print(injector, fired)
    assert fired
    assert guest.read("/sys/kernel/debug/swiotlb/io_tlb_used") == "0"
