# SPDX-License-Identifier: GPL-2.0
"""Each entry of `make mistakes` still matches one place in the source, and names a real test."""

from lab import paths
from mistakes.catalog import ALL


def test_each_mistake_has_one_place_and_a_test():
    def is_current(mistake):
        file, name = mistake.test_id.partition("[")[0].split("::")
        tests = (paths.CHECKOUT / file).read_text()
        source = (paths.CHECKOUT / mistake.file).read_text()
        return source.count(mistake.right) == 1 and f"def {name}(" in tests

    assert [name for name, mistake in ALL.items() if not is_current(mistake)] == []
