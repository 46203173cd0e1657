# SPDX-License-Identifier: GPL-2.0
"""rnvme's instructions per I/O against C's, and the meter that counts them."""

from collections.abc import Iterator

import pytest

from cost import meter, report
from cost.cases import CASES, Column
from lab.errors import LabError
from lab.module import C_DRIVER, RNVME

pytestmark = pytest.mark.guest


def measure(booted: meter.Meter, driver: str) -> report.Run:
    try:
        return report.Run(driver, booted.measure(driver, CASES))
    except LabError as error:
        # pytest does not pass a test's error through the fixture, where the guest would add this.
        error.add_note(booted.guest.log_tail())
        raise


@pytest.fixture(scope="module")
def booted() -> Iterator[meter.Meter]:
    with meter.boot() as running:
        yield running


@pytest.fixture(scope="module")
def baseline(booted: meter.Meter) -> report.Run:
    return measure(booted, C_DRIVER)


@pytest.mark.rnvme_only("C against itself falls on either side of 1")
def test_the_targets_are_met(booted: meter.Meter, baseline: report.Run) -> None:
    runs = [baseline, measure(booted, RNVME)]
    assert not report.misses(runs), report.table(runs)


def test_counts_repeat(booted: meter.Meter, baseline: report.Run) -> None:
    runs = [baseline, measure(booted, C_DRIVER)]
    for case in CASES:
        for column in filter(case.repeats, (Column.KERNEL, Column.DRIVER)):
            assert report.ratio(runs, case, column) == pytest.approx(1, abs=0.02), case.name


def test_calls_are_charged_to_their_caller(baseline: report.Run) -> None:
    for profile in baseline.profiles.values():
        driver = {function.name for function in profile.driver}
        rest = {function.name for function in profile.rest}
        assert "dma_map_phys" in driver - rest
        assert {"blk_mq_start_request", "bio_endio", "common_interrupt"} <= rest - driver
        assert "_raw_spin_lock" in driver & rest


def test_locked_instructions_are_recognised(baseline: report.Run) -> None:
    profile = baseline.profiles[CASES[0]]
    locked = {function.name: count for function, count in profile.locked.items()}
    assert locked["sbitmap_queue_clear_batch"] == profile.ios
    assert locked["nvme_prep_rq"] == 0


def test_every_page_is_a_segment(baseline: report.Run) -> None:
    mapping = {
        case.size: next(n for f, n in profile.driver.items() if f.name == "dma_map_phys") / case.ios
        for case, profile in baseline.profiles.items()
    }
    assert mapping[128 * 1024] == 32 * mapping[4096]


@pytest.mark.parametrize("operation", ["pread", "read"])
@pytest.mark.parametrize(
    ("contents", "complaint"),
    [(bytes(512), "returned 512"), (bytes(4095) + b"x", "byte 4095 of buffer 0")],
    ids=["short", "wrong"],
)
def test_the_workload_checks_its_reads(
    booted: meter.Meter, operation: str, contents: bytes, complaint: str
) -> None:
    booted.guest.write("/tmp/disk", contents)
    result = booted.guest.run(meter.WORKLOAD, "/tmp/disk", operation, 4096, 1, 1, check=False)
    assert result.status == 1
    assert complaint in result.stderr
