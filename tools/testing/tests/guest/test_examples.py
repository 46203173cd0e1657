# SPDX-License-Identifier: GPL-2.0
"""The examples in kernel_ext's documentation, under KASAN and lockdep."""

import pytest

from lab import examples

pytestmark = [pytest.mark.proof, pytest.mark.rnvme_only("it builds on kernel_ext")]


def test_every_example_runs_and_passes(boot):
    written = [each for path in examples.CRATE.rglob("*.rs") for each in examples.in_file(path)]
    guest = boot(examples.MACHINE)
    guest.allow_warnings("example0: an error")  # from the example of log::error
    assert sorted(examples.run(guest)) == sorted(written)
