# SPDX-License-Identifier: GPL-2.0
"""The table of make cost, and its verdict."""

from collections import Counter

import pytest

from cost import report
from cost.cases import CASES, Case
from cost.profile import Profile
from cost.symbols import Symbol

DEPTH_1, *BATCHED = CASES


def run(name: str, case: Case, driver: int, rest: int) -> report.Run:
    profile = Profile(
        ios=10,
        driver=Counter({Symbol("submit", name): driver}),
        rest=Counter({Symbol("bio_endio"): rest, Symbol("tick"): 4}),
        locked=Counter({Symbol("bio_endio"): 45}),
    )
    return report.Run(name, {case: profile})


def missed(case: Case, driver: int, rest: int) -> bool:
    return bool(report.misses([run("nvme", case, 5000, 20000), run("rnvme", case, driver, rest)]))


def test_depth_1_is_judged_by_the_driver() -> None:
    assert not missed(DEPTH_1, 5000, 30000)
    assert missed(DEPTH_1, 5001, 10000)


@pytest.mark.parametrize("case", BATCHED, ids=lambda case: case.name)
def test_batches_are_judged_by_the_whole_kernel(case: Case) -> None:
    assert not missed(case, 6000, 19000)
    assert missed(case, 4000, 21001)


def test_table_of_two_drivers() -> None:
    runs = [run("nvme", BATCHED[0], 5000, 20000), run("rnvme", BATCHED[0], 4000, 20000)]
    assert report.table(runs).splitlines() == [
        "Instructions per I/O                whole kernel    driver and its calls           locked",
        "                              nvme  rnvme  ratio      nvme  rnvme  ratio      nvme  rnvme",
        "512 B read, batches of 32    2,500  2,400  0.960*      500    400  0.800       4.5    4.5",
        "* has a target",
    ]


def test_table_of_one_driver_has_no_ratios() -> None:
    last = report.table([run("nvme", BATCHED[0], 5000, 20000)]).splitlines()[-1]
    assert last.split()[-4:] == ["32", "2,500", "500", "4.5"]


def test_figures_that_do_not_repeat_get_no_ratio() -> None:
    runs = [run("nvme", DEPTH_1, 5000, 20000), run("rnvme", DEPTH_1, 4000, 20000)]
    row = report.table(runs).splitlines()[2]
    assert row.split()[-8:] == ["~2,500", "~2,400", "-", "500", "400", "0.800*", "~4.5", "~4.5"]


def test_breakdown_accounts_for_every_instruction() -> None:
    profile = run("nvme", DEPTH_1, 5000, 20000).profiles[DEPTH_1]
    assert report.breakdown("nvme", DEPTH_1, profile).splitlines() == [
        "4 KiB pread, depth 1: nvme",
        "   500.00  driver and its calls",
        "       500.00  submit [nvme]",
        "  2000.40  rest of the kernel",
        "      2000.00  bio_endio",
        "         0.40  (others)",
        "     4.50  locked",
        "         4.50  bio_endio",
    ]
