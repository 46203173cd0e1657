# SPDX-License-Identifier: GPL-2.0
"""What `make rate` makes of its samples."""

import json

import pytest

from cost import rate
from cost.rate import Result
from cost.timed_cases import CASES
from lab.errors import LabError

BY_NAME = {case.name: case for case in CASES}
#: The host's speed differs more between boots than the drivers do.
SPEEDS = (400, 520, 410, 610, 450, 480)


def result(name, *ratios):
    pairs = [(ns, ns * ratio) for ns, ratio in zip(SPEEDS, ratios * 3, strict=True) for _ in "ab"]
    return Result.of(BY_NAME[name], pairs, 0.95)


@pytest.mark.parametrize(
    ("name", "ratios", "verdict", "is_missed"),
    [
        ("read-512", (0.93, 0.94), "faster", False),
        ("read-512", (0.96, 0.97), "faster", True),
        ("read-1", (0.99, 1.02), "tie", False),
        ("read-1", (1.02, 1.03), "slower", True),
    ],
)
def test_verdicts_and_targets(name, ratios, verdict, is_missed):
    found = result(name, *ratios)
    assert (found.verdict, found.is_missed) == (verdict, is_missed)


def test_the_advantage_of_a_place_is_no_noise():
    found = Result.of(BY_NAME["polled"], [(400, 450), (500, 360)] * 2, 0.95)
    assert (found.ratio, found.difference.margin) == (pytest.approx(0.9), 0)


def test_the_table_gives_iops_per_core():
    row = rate.table("rnvme", [Result.of(BY_NAME["polled"], [(400, 200)] * 4, 0.95)])
    assert row.splitlines()[1].split() == (
        ["polled", "400", "200", "2,500,000", "5,000,000", "0.500", "+-", "0.000", "faster"]
    )


def test_each_driver_keeps_its_samples_when_they_change_places(monkeypatch):
    def run(_kernel, script):
        is_c_first = script.index("echo nvme") < script.index("echo rnvme")
        return {"polled": "400 200\n900 200\n400 900" if is_c_first else "200 400"}

    monkeypatch.setattr(rate.uml, "run", run)
    (found,) = rate.measure(None, "rnvme", [BY_NAME["polled"]], boots=4)
    assert (found.c_ns, found.our_ns) == (400, 200)


def test_a_failed_fio_job_gives_no_figure():
    jobs = [{"jobname": "first 0", "error": 5, "read": {"iops": 1000}}]
    with pytest.raises(LabError, match="fio failed"):
        BY_NAME["fio-512"].parse(json.dumps({"jobs": jobs}))
