# SPDX-License-Identifier: GPL-2.0
"""An accepted difference covers only the mismatches that it names, and must still occur."""

from parity.compare import ABSENT, AcceptedDifference, mismatches, outdated, unexplained

ACCEPTED = [AcceptedDifference("an addition", ["extra", "more"], theirs=ABSENT)]


def verdict(ours, theirs):
    found = mismatches(ours, theirs)
    return len(unexplained(found, ACCEPTED)), outdated(found, ACCEPTED)


def test_listed_differences_pass():
    assert verdict({"a": "1", "extra": "", "more": ""}, {"a": "1"}) == (0, [])


def test_a_changed_a_missing_and_an_added_observation_fail():
    ours = {"changed": "1\n", "extras": "", "extra": "", "more": ""}
    assert verdict(ours, {"changed": "1", "missing": ""}) == (3, [])


def test_a_difference_holds_in_one_direction_and_each_pattern_must_occur():
    assert verdict({"extra": ""}, {"more": ""}) == (1, ["no longer differs: more"])
