# SPDX-License-Identifier: GPL-2.0
"""The table that `make cost` prints, and the checks of its targets."""

from collections import Counter

import pytest

from cost import report, targets
from cost.cases import CASES, Column
from cost.profile import Profile, Run
from cost.symbols import Symbol

BY_NAME = {case.name: case for case in CASES}
DEPTH_1, SMALL, MANY_QUEUES = (BY_NAME[name] for name in ("pread-4k", "read-512", "queues-16"))


def run(name, case, driver, rest, locked=45, **counts):
    profile = Profile(
        ios=10,
        driver=Counter({Symbol("submit", name): driver}),
        rest=Counter({Symbol("bio_endio"): rest, Symbol("tick"): 4}),
        locked=Counter({Symbol("bio_endio"): locked}),
        lines=Counter({Symbol("bio_endio"): 300}),
        **counts,
    )
    return Run(name, {case: profile})


def misses(case, driver, rest, recorded=1.0, **counts):
    """Compare with a C run of 5,000 instructions in the driver, and 25,000 in the kernel."""
    c = run("nvme", case, 5000, 19996, mmio=20, interrupts=10)
    ours = run("rnvme", case, driver, rest - 4, **counts)
    return " ".join(targets.misses(c, ours, {case.name: recorded}))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_case_is_held_to_its_limit_in_one_column(case):
    if case.target_column is Column.DRIVER:
        driver, rest = round(5000 * case.limit), 30000
    else:
        driver, rest = 6000, round(25000 * case.limit) - 6000
    assert not misses(case, driver - 1, rest)
    assert f"the target is {case.limit:.2f}" in misses(case, driver + 1, rest)


def test_a_ratio_may_exceed_the_manual_by_two_percent():
    assert not misses(SMALL, 1390, 19000, recorded=0.8)
    assert "the manual has 0.8" in misses(SMALL, 1410, 19000, recorded=0.8)


def test_the_manual_has_a_ratio_within_its_target_for_each_case():
    recorded = targets.recorded()
    assert set(recorded) == set(BY_NAME)
    assert all(recorded[case.name] <= case.limit for case in CASES)


@pytest.mark.parametrize(
    ("counts", "complaint"),
    [
        ({"mmio": 20, "interrupts": 10, "locked": 55}, None),
        ({"mmio": 30}, "MMIO"),
        ({"interrupts": 20}, "interrupts"),
        ({"locked": 55}, "locked"),
    ],
)
def test_expensive_operations_may_exceed_c_only_by_one_lock_per_interrupt(counts, complaint):
    found = misses(SMALL, 1000, 19000, **counts)
    assert complaint in found if complaint else not found


@pytest.mark.parametrize(("cost", "is_flat"), [(3050, True), (3070, False)])
def test_cost_may_not_grow_with_the_queues(cost, is_flat):
    def both(name, one, many):
        runs = (run(name, SMALL, one, 20000), run(name, MANY_QUEUES, many, 20000))
        return Run(name, {**runs[0].profiles, **runs[1].profiles})

    record = dict.fromkeys(BY_NAME, 1.0)
    found = targets.misses(both("nvme", 6000, 6000), both("rnvme", 3000, cost), record)
    assert found == ([] if is_flat else ["queues-16, 307 in the driver, and 300 in read-512."])


def row(*runs):
    return " ".join(report.table(runs).splitlines()[2].split())


def test_table_of_two_drivers():
    found = row(run("nvme", SMALL, 5000, 20000, mmio=3), run("rnvme", SMALL, 4000, 20000))
    assert (
        found == "read-512 2,500 2,400 0.960* 500 400 0.800 30.0 30.0 4.5 4.5 0.30 0.00 0.00 0.00"
    )


def test_table_of_one_driver_has_no_ratios():
    assert row(run("nvme", SMALL, 5000, 20000)) == "read-512 2,500 500 30.0 4.5 0.00 0.00"


def test_figures_that_do_not_repeat_get_no_ratio():
    found = row(run("nvme", DEPTH_1, 5000, 20000), run("rnvme", DEPTH_1, 4000, 20000))
    assert found.startswith("pread-4k ~2,500 ~2,400 - 500 400 0.800* ~30.0 ~30.0 ~4.5 ~4.5 0.00")


def test_breakdown_accounts_for_every_instruction():
    profile = run("nvme", DEPTH_1, 5000, 20000).profiles[DEPTH_1]
    assert report.breakdown("nvme", DEPTH_1, profile).splitlines() == [
        "pread-4k: nvme",
        "   500.00  driver and its calls",
        "       500.00  submit [nvme]",
        "  2000.40  rest of the kernel",
        "      2000.00  bio_endio",
        "         0.40  (others)",
        "     4.50  locked",
        "         4.50  bio_endio",
        "    30.00  cache lines",
        "        30.00  bio_endio",
    ]
