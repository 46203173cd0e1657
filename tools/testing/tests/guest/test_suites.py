# SPDX-License-Identifier: GPL-2.0
"""A few tests of blktests and xfstests, all of which C passes, if the suites are there."""

import os

import pytest

from lab import module
from suites import SUITES
from suites.results import Results
from suites.runner import Runner
from suites.suite import Case, Verdict

pytestmark = pytest.mark.guest


def require(name):
    if reason := SUITES[name].missing_reason():
        (pytest.fail if os.environ.get("REQUIRE_SUITES", "0") != "0" else pytest.skip)(reason)
    return SUITES[name]


@pytest.mark.parametrize("name", SUITES)
def test_a_quick_selection(tmp_path, name):
    suite, results = require(name), Results(tmp_path)
    Runner(suite, module.driver_under_test(), results, seconds=600).run(suite.quick)
    outcomes = {str(case): results.get(case) for case in suite.quick}
    assert {case: it for case, it in outcomes.items() if it.verdict != Verdict.PASS} == {}


@pytest.mark.full
def test_a_test_that_takes_too_long_costs_only_itself(tmp_path):
    """The first one runs fio for ten seconds."""
    cases, results = [Case("512", "block/005"), Case("512", "block/012")], Results(tmp_path)
    Runner(require("blktests"), module.driver_under_test(), results, seconds=9).run(cases)
    assert [results.get(case).verdict for case in cases] == [Verdict.TIMEOUT, Verdict.PASS]
