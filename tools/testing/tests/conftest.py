# SPDX-License-Identifier: GPL-2.0
"""Selects the tests to run, and provides the fixtures that boot guests."""

import pytest

from lab import kernel, module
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
        if item.path.parent.name == "proofs":
            item.add_marker(pytest.mark.proof)
        only = item.get_closest_marker("rnvme_only")
        if only and module.driver_under_test() != module.RNVME:
            item.add_marker(pytest.mark.skip(reason=f"DRIVER=nvme: {only.args[0]}"))
        for needs in item.iter_markers("kernel_option"):
            option, is_on = needs.args
            if kernel.IN_PLACE_OF_FAST and kernel.ensure("fast").has(option) != is_on:
                reason = (
                    f"CONFIG_{option} is {'off' if is_on else 'on'} in {kernel.IN_PLACE_OF_FAST}"
                )
                item.add_marker(pytest.mark.skip(reason=reason))
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


class GuestCache:
    """Keeps the last guests running, for later tests that ask for the same machine."""

    #: With two, one test that needs another machine does not cost its neighbours a second boot.
    SIZE = 2

    def __init__(self):
        #: The most recently used is last.
        self._guests = []
        #: The guest that the running test has, until its log is checked.
        self.current = None

    def get(self, machine, seconds=DEFAULT_SECONDS):
        if kernel.IN_PLACE_OF_FAST and machine.kernel != "fast":
            pytest.skip(f"it is for the {machine.kernel} kernel, and not {kernel.IN_PLACE_OF_FAST}")
        if self.current and (self.current.machine != machine or not self.current.vm.running):
            self.check_log()
        guest = self._take(machine) or Guest(machine)
        self._guests.append(guest)
        self.current = guest
        guest.set_timeout(seconds)
        for drive in machine.models:
            guest.reconfigure_model(drive)
        return guest

    def _take(self, machine):
        """Remove a running guest of this machine from the list, or make room for a new one."""
        for guest in self._guests:
            if guest.machine == machine:
                self._guests.remove(guest)
                if guest.vm.running:
                    return guest
                guest.close()
                return None
        if len(self._guests) == self.SIZE:
            self._guests.pop(0).close()
        return None

    def check_log(self):
        if self.current:
            self.current.check_log()
            self.current = None

    def close(self):
        while self._guests:
            self._guests.pop().close()
        self.current = None


@pytest.fixture(scope="session")
def guest_cache():
    cache = GuestCache()
    yield cache
    cache.close()


@pytest.fixture
def boot(guest_cache):
    """boot(machine) returns a guest with no driver loaded. The test must leave it that way.

    The guest may be an earlier test's, so its disks need not be blank. Its controller models are
    reset to what the machine describes.
    """
    return guest_cache.get


@pytest.fixture
def plug(boot):
    """plug(**fields) returns a `Dut` for a modelled drive with these fields, in a shared guest."""
    return lambda **fields: Dut(boot(MACHINE), Drive(**fields))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Check the kernel log within the test, so that a warning is a failure and not an error.

    After a failure, no guest is used again.
    """
    cache = item.funcargs.get("guest_cache")
    if not cache:
        return (yield)
    try:
        result = yield
        cache.check_log()
    except BaseException:
        if cache.current:
            item.add_report_section("call", "console", cache.current.log_excerpt())
        cache.close()
        raise
    return result
