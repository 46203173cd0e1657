# SPDX-License-Identifier: GPL-2.0
"""Choosing tests, and lending them guests."""

import pytest

from lab import module
from lab.dut import MACHINE, Dut
from lab.guest import DEFAULT_SECONDS, Guest
from lab.model import Drive


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked full")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "boot" in item.fixturenames:
            item.add_marker(pytest.mark.guest)
        only = item.get_closest_marker("rnvme_only")
        if only and module.driver_under_test() != module.RNVME:
            item.add_marker(pytest.mark.skip(reason=f"DRIVER=nvme: {only.args[0]}"))
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


class Lender:
    """Keeps a guest for as long as tests pass in it and ask for the same machine."""

    def __init__(self):
        self.guest = None
        self.lent = False

    def lend(self, machine, seconds=DEFAULT_SECONDS):
        if self.guest and (self.guest.machine != machine or not self.guest.vm.running):
            self.check()
            self.close()
        self.guest = self.guest or Guest(machine)
        self.guest.allow(seconds)
        for drive in machine.models:
            self.guest.plug(drive)
        self.lent = True
        return self.guest

    def check(self):
        if self.lent:
            self.lent = False
            self.guest.check_log()

    def close(self):
        if self.guest:
            self.guest.close()
        self.guest, self.lent = None, False


@pytest.fixture(scope="session")
def lender():
    lender = Lender()
    yield lender
    lender.close()


@pytest.fixture
def boot(lender):
    """boot(machine) returns a guest with no driver loaded. Leave it that way.

    Its disks may hold what an earlier test wrote. Its models are as the machine describes them.
    """
    return lender.lend


@pytest.fixture
def plug(boot):
    """plug(**fields) returns a Dut: a modelled drive with these fields, in a shared guest."""
    return lambda **fields: Dut(boot(MACHINE), Drive(**fields))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Check the log as part of the test, so that a complaint is a failure and not an error."""
    lender = item.funcargs.get("lender")
    if not lender:
        return (yield)
    try:
        result = yield
        lender.check()
    except BaseException:
        if lender.guest:
            item.add_report_section("call", "console", lender.guest.log_tail())
        lender.close()
        raise
    return result
