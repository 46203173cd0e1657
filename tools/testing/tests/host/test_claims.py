# SPDX-License-Identifier: GPL-2.0
"""The checks that safety.rst names exist."""

import re

from lab import paths


def test_each_check_of_a_claim_exists():
    page = (paths.CHECKOUT / "Documentation/safety.rst").read_text()
    names = re.findall(r"``((?:misuse/|test_)\S+)``", page)
    assert names
    tests = paths.CHECKOUT / "tools/testing/tests"
    assert [name for name in names if not any(tests.glob(f"*/{name}"))] == []
