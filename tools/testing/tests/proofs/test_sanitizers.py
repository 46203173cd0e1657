# SPDX-License-Identifier: GPL-2.0
"""With the sanitizer, a sound test passes and those with undefined behaviour fail."""

import pytest

from lab import cargo
from proofs import sanitizers
from proofs.rust import Program

FINDINGS = {"use_after_free": "heap-use-after-free", "misaligned": "misaligned pointer"}


def test_it_finds_what_was_planted():
    program = Program(cargo.PROOFS / "planted", "address", sanitizers.flags(), ())
    program.run("sound")
    for test, finding in FINDINGS.items():
        with pytest.raises(AssertionError, match=finding):
            program.run(test)
