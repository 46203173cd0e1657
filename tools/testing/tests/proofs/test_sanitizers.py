# SPDX-License-Identifier: GPL-2.0
"""Each sanitizer passes a sound test, and fails one with the undefined behaviour that it is for."""

import pytest

from lab import cargo
from proofs import sanitizers

FINDINGS = {
    "address": {"use_after_free": "heap-use-after-free", "misaligned": "misaligned pointer"},
    "memory": {"uninitialized": "use-of-uninitialized-value"},
    "thread": {"data_race": "ThreadSanitizer: data race"},
}


@pytest.mark.parametrize("sanitizer", sanitizers.ALL)
def test_it_finds_what_was_planted(sanitizer):
    program = sanitizers.program(cargo.PROOFS / "planted", sanitizer)
    program.run("sound")
    for test, finding in FINDINGS[sanitizer].items():
        with pytest.raises(AssertionError, match=finding):
            program.run(test)
