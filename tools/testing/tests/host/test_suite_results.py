# SPDX-License-Identifier: GPL-2.0
"""The output of blktests and xfstests is parsed, compared and saved correctly."""

from itertools import product
from xml.etree import ElementTree

import pytest

from lab import paths
from lab.results import Counts, junit_counts
from suites import SUITES, comparison
from suites.results import Result, Results
from suites.suite import Case, Verdict, split_by_test

CASE = Case("ext4", "generic/001")


@pytest.mark.parametrize(
    ("suite", "output", "verdict"),
    [
        ("xfstests", "generic/001        5s\n", "pass"),
        ("xfstests", "generic/001  4s ...  5s\nRan: generic/001\nPassed all 1 tests\n", "pass"),
        ("xfstests", "generic/001       [not run] no such thing\n", "skip"),
        ("xfstests", "generic/001       - output mismatch\n    +took 5s\n", "fail"),
        ("xfstests", "generic/001       - output mismatch\n    +[not run]\n", "fail"),
        ("xfstests", "generic/001       _check_dmesg: something found\n\n", "fail"),
        ("xfstests", "generic/001       ", "fail"),
        ("blktests", "dm/001 => x (y)\ndm/001 => x (y) [passed]\n    runtime 1s\n", "pass"),
        ("blktests", "dm/001 => x (y) [not run]\n    a reason\n", "skip"),
        ("blktests", "dm/001 (a) [passed]\ndm/001 (b) [failed]\n", "fail"),
        ("blktests", "dm/001 => x (y)\n", "fail"),
    ],
)
def test_a_verdict(suite, output, verdict):
    assert SUITES[suite].verdict(output) == Verdict(verdict)


@pytest.mark.parametrize(("symbol", "is_refused"), [(b"abort", True), (b"__assert_fail", False)])
def test_fsstress_needs_its_assertions(tmp_path, monkeypatch, symbol, is_refused):
    monkeypatch.setattr(paths, "SANDBOX_SUITES", tmp_path)
    (tmp_path / "xfstests/ltp").mkdir(parents=True)
    for name in ("check", "ltp/fsx", "ltp/fsstress"):
        (tmp_path / "xfstests" / name).write_bytes(b"\0" + symbol + b"\0")
    assert ("without assertions" in (SUITES["xfstests"].missing_reason() or "")) == is_refused


def test_output_is_split_where_a_line_starts_with_a_test():
    output = "header\na/10 x\n  see a/1\na/1 y\na/1 z\n"
    assert split_by_test(output, ["a/1", "a/10", "a/2"]) == {
        "a/10": "a/10 x\n  see a/1\n",
        "a/1": "a/1 y\na/1 z\n",
    }


def test_a_regression_is_a_test_that_only_c_passes():
    pairs = list(product(Verdict, Verdict))
    rows = [comparison.Row(CASE, Result(c, 1, ""), Result(ours, 2, "<\x1b>")) for c, ours in pairs]
    regressions = [
        (c.value, ours.value)
        for (c, ours), row in zip(pairs, rows, strict=True)
        if row.is_regression
    ]
    assert regressions == [("pass", "skip"), ("pass", "fail"), ("pass", "timeout")]
    assert comparison.table(rows).endswith("3 of 16 pass on C and not on rnvme")
    report = comparison.junit("suite", rows)
    assert junit_counts(report.decode()) == Counts(passed=4, failed=3, skipped=9)
    assert ElementTree.fromstring(report).findtext("*/failure") == "<?>"


def test_a_known_failure_is_shown_with_its_reason():
    row = comparison.Row(CASE, Result(Verdict.PASS, 1, ""), Result(Verdict.SKIP, 1, ""), "because")
    assert not row.is_regression
    assert "because" in comparison.table([row])


def test_a_case_runs_again_if_its_result_is_missing_truncated_or_a_shorter_timeout(tmp_path):
    results = Results(tmp_path)
    assert results.needs_run(CASE, 60)
    results.put(CASE, Result(Verdict.FAIL, 5, "why"), "log")
    assert (results.get(CASE), results.needs_run(CASE, 60)) == (
        Result(Verdict.FAIL, 5, "why"),
        False,
    )
    results.put(CASE, Result(Verdict.TIMEOUT, 60.5, ""), "log")
    assert (results.needs_run(CASE, 60), results.needs_run(CASE, 120)) == (False, True)
    (path,) = tmp_path.rglob("*.json")
    path.write_text(path.read_text()[:10])
    assert results.needs_run(CASE, 60)
