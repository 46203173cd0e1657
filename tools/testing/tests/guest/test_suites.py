# SPDX-License-Identifier: GPL-2.0
"""A few tests of blktests and xfstests, if the suites are there, and the drive of native runs."""

import os

import pytest

from lab import fio, module
from lab.drivers import Driver
from lab.machine import KIB, MIB, Machine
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


@pytest.mark.full
@pytest.mark.parametrize("sgl_threshold", [0, 1], ids=["prp", "sgl"])
def test_the_drive_in_user_mode_linux_keeps_and_discards_data(boot, sgl_threshold):
    guest = boot(Machine(kernel="uml-suites", cpus=1))
    guest.allow_warnings("SMART")
    with Driver(guest).loaded(sgl_threshold=sgl_threshold) as driver:
        disk = driver.disk().path
        job = {"rw": "randwrite", "bsrange": "512-512k", "iomem_align": 512, "size": 32 * MIB}
        fio.run(guest, {"sizes": job}, filename=disk, ioengine="io_uring", iodepth=32, **fio.VERIFY)

        start, length, size = 512, 20 * KIB, 32 * KIB
        for options in ((), ("--zeroout",)):
            guest.run("shred", "--iterations=1", f"--size={size}", disk)
            data = bytearray(guest.read_direct(disk, 0, size))
            guest.run("blkdiscard", *options, f"--offset={start}", f"--length={length}", disk)
            assert any(data[start : start + 512])
            data[start : start + length] = bytes(length)
            assert guest.read_direct(disk, 0, size) == data
