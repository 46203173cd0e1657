# SPDX-License-Identifier: GPL-2.0
"""The manual's tables of what real drives demand stay true."""

import re

from lab import paths

PAGE = (paths.CHECKOUT / "Documentation/model.rst").read_text()
TABLES = PAGE.partition("\nRules\n")[2]


def defined(folder, files, pattern):
    texts = (path.read_text() for path in (paths.CHECKOUT / folder).rglob(files))
    return {name for text in texts for name in re.findall(pattern, text)}


def test_every_test_that_is_named_exists():
    tests = defined("tools/testing/tests", "test_*.py", r"def (test_\w+)")
    tests |= defined("rust/nvme_proto/tests", "*.rs", r"#\[test\]\s+fn (\w+)")
    assert set(re.findall(r"``(\w+)``", TABLES)) - tests == set()


def test_the_count_of_tested_rules_is_right():
    rows = dict(re.findall(r"^(\d+)  +(.*)", TABLES, re.MULTILINE))
    assert list(rows) == [str(number) for number in range(1, 61)]
    assert f"{sum('``' in row for row in rows.values())} of these 60" in PAGE


def test_every_quirk_has_a_row():
    quirks = defined("rust/nvme_proto", "quirks.rs", r'\d+ [A-Z_0-9]+ "(\w+)",')
    assert len(quirks) == 24
    assert quirks - set(re.findall(r"^(\w+)  +``", TABLES, re.MULTILINE)) == set()
