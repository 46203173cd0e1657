# SPDX-License-Identifier: GPL-2.0
"""A short run of the fuzzer finds no failure in nvme_proto's parsers."""

import re
import subprocess

import pytest

from lab import fuzz_parsers


@pytest.mark.slow
def test_the_fuzzer_finds_new_paths_and_no_failure(tmp_path):
    argv = fuzz_parsers.command(tmp_path, "-seed=1", "-runs=50000")
    result = subprocess.run(argv, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr[-3000:]
    first, *_, last = map(int, re.findall(r" cov: (\d+)", result.stderr))
    assert last > first + 100
