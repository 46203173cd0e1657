# SPDX-License-Identifier: GPL-2.0
"""A drive that returns random data either works or is refused with a reason, and does no harm."""

import random
import re
from collections import Counter
from contextlib import suppress

import pytest

from lab import leaks
from lab.dut import ANY_WARNING, PAGE, Dut
from lab.machine import MIB, modelled
from lab.model import Cap, Delays, Drive, Namespace, PowerState, RandomFaults

pytestmark = pytest.mark.rnvme_only("the C driver trusts a repeated completion")

FAST = modelled(cpus=2)
FINDS_LEAKS = modelled(kernel="debug", cpus=1, kmemleak=True)
# Recording a stack for each of blk-mq's files in debugfs would take most of the time.
SANITIZES = modelled(kernel="debug", cpus=1, cmdline=["debugfs=off"])

PROBE_SECONDS = 60
VERSIONS = [(1, 0), (1, 1), (1, 2), (1, 3), (1, 4), (2, 0), (2, 2), (0, 0), (0xFFFF, 0xFF)]
# Messages that do not explain a failed probe: a bare errno, or a warning that is not fatal.
NO_CAUSE = re.compile(
    r"probe with driver|cannot start the controller: (E[A-Z]+|Error\(\d+\))$"
    r"|invalid id|callbacks suppressed|making one up|cannot set |no I/O queues|did not finish"
)


def broken_drive(seed):
    """Return the drive for one probe. Most have one kind of fault, so that the probe gets far."""
    rng = random.Random(seed)

    def rarely(usual, *odd):
        return rng.choice(odd) if rng.random() < 0.12 else usual

    rates = {"data": 0.4, "completions": 0.15, "registers": 0.08}
    kinds = rng.choice([["data"], ["data"], ["completions"], ["registers"], list(rates)])
    return Drive(
        namespaces=[Namespace(1, 8 * MIB), Namespace(rng.randrange(2, 9), 8 * MIB, PAGE)],
        version=rng.choice(VERSIONS),
        cap=Cap(
            mqes=rarely(63, 0, 1, 2, 0xFFFF),
            to=rarely(4, 0, 255),
            dstrd=rarely(0, *range(16)),
            nssrs=rng.random() < 0.5,
            css=rarely(rng.choice([1, 0x41]), 0, 0x40, 0x80, 0xFF),
            mpsmin=rarely(0, *[0] * 8, 1, 15),
            cmbs=rarely(False, True),
            crms=rng.randrange(4),
        ),
        crto=rarely(0, 0xFFFFFFFF),
        identify={"sgls": rng.randrange(3), "oacs": rng.choice([0, 0x10E]), "apsta": 1},
        power_states=[PowerState(), PowerState(operational=False, entry_us=500, exit_us=500)],
        submission_queues=rarely(64, 1, 0xFFFF),
        completion_queues=rarely(64, 1, 0xFFFF),
        delays=Delays(0, 0, 0),
        random_faults=RandomFaults(seed, **{kind: rates[kind] for kind in kinds}),
    )


def use(dut, seed):
    """Do what the first users of a new drive do. Any of it may fail."""
    guest = dut.guest
    guest.read_all("/sys/class/nvme/nvme*/hwmon*/temp*", "/sys/class/nvme/nvme*/[fms]*")
    guest.read_all("/sys/block/nvme*/[enuw]*")
    if seed % 4 == 0:
        with suppress(OSError):
            guest.write(guest.glob("/sys/class/nvme/nvme*/reset_controller")[0], "1")
    disks = guest.glob("/dev/nvme*n*")
    for disk in disks[:2]:
        with suppress(OSError):
            guest.read_direct(disk, 0, 4 * PAGE)
    return "disks" if disks else "no disks"


def probe(dut, address, seed):
    """Bind and unbind a broken drive, and return what became of it."""
    guest = dut.guest
    guest.set_timeout(PROBE_SECONDS)
    guest.reconfigure_model(broken_drive(seed))
    start = len(guest.vm.console)
    try:
        dut.driver.bind(address)
    except OSError:
        guest.log()
        lines = guest.vm.console[start:].splitlines()
        reasons = [
            line for line in lines if re.match("<[0-4]>", line) and not NO_CAUSE.search(line)
        ]
        return "refused" if reasons else "refused without a cause"
    outcome = use(dut, seed)
    dut.driver.unbind(address)
    return outcome


@pytest.mark.parametrize(
    ("machine", "seeds"),
    [
        pytest.param(FAST, range(30), id="fast"),
        pytest.param(FINDS_LEAKS, range(30), id="leaks", marks=pytest.mark.full),
        *(
            pytest.param(machine, range(n, n + 250), id=f"{name}-{n}", marks=pytest.mark.full)
            for name, machine in (("fast", FAST), ("debug", SANITIZES))
            for n in range(1000, 2000, 250)
        ),
    ],
)
def test_a_broken_drive(boot, machine, seeds):
    guest = boot(machine)
    dut, address, outcomes = Dut(guest, Drive()), guest.address_of(), {}
    with dut.driver.loaded(admin_timeout=2, io_timeout=1, max_retries=1):
        dut.driver.unbind(address)
        for seed in seeds:
            try:
                outcomes[seed] = probe(dut, address, seed)
            except Exception as error:
                error.add_note(f"with {broken_drive(seed)}")
                raise
        guest.allow_warnings(ANY_WARNING)
        guest.check_log()

        guest.reconfigure_model(Drive())
        dut.driver.bind(address)
        dut.round_trip()
    guest.allow_warnings(ANY_WARNING)
    print(Counter(outcomes.values()))
    assert [seed for seed in seeds if outcomes[seed] == "refused without a cause"] == []
    assert "disks" in outcomes.values()
    if len(seeds) > 100:
        assert "refused" in outcomes.values()
    if machine == FINDS_LEAKS:
        leaks.check(guest)
