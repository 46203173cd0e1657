# SPDX-License-Identifier: GPL-2.0
"""Module parameters look and behave like those of the C driver."""

import errno
import json

import pytest

from lab.drivers import Driver, under_both
from lab.machine import Machine

MACHINE = Machine(cpus=2)
CHOSEN = {
    "io_queue_depth": 33,
    "write_queues": 1,
    "poll_queues": 2,
    "sgl_threshold": 8192,
    "io_timeout": 45,
    "admin_timeout": 70,
    "shutdown_timeout": 7,
    "max_retries": 3,
}
BAD = [
    ("io_queue_depth", 1),
    ("io_queue_depth", 4096),
    ("io_queue_depth", "deep"),
    ("write_queues", MACHINE.cpus + 1),
    ("poll_queues", MACHINE.cpus + 1),
    ("sgl_threshold", -1),
]
TEXTS = (
    *("0", "1", "2", "-1", "+2", "010", "0x2", "255", "256", "4095", "4096"),
    *("Y", "n", "on", "", "x"),
    *map(str, (2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**32, 2**64 - 1, 2**64)),
)
#: For these, only rnvme accepts numbers beyond a byte, hexadecimal counts or misspelt quirks.
WIDER = {"max_retries", "shutdown_timeout", "poll_queues", "write_queues", "quirks"}


@pytest.fixture
def guest(boot):
    return boot(MACHINE)


def test_defaults_and_permissions_are_those_of_c(guest):
    def parameters(driver):
        paths = [driver.parameter_path(name) for name in CHOSEN]
        modes = guest.run("stat", "--format=%a", *paths).stdout.split()
        return dict(zip(CHOSEN, zip(map(guest.read, paths), modes, strict=True), strict=True))

    ours, theirs = under_both(guest, parameters)
    assert ours == theirs


def test_chosen_values_show_and_take_effect(guest):
    with Driver(guest).loaded(**CHOSEN) as driver:
        assert {name: int(guest.read(driver.parameter_path(name))) for name in CHOSEN} == CHOSEN
        assert guest.read(f"{driver.controller()}/sqsize") == "32"
        assert guest.read(f"{driver.disk().sysfs}/queue/io_timeout") == "45000"


def test_a_value_written_later_applies_to_the_next_probe(guest):
    with Driver(guest).loaded() as driver:
        address = driver.pci_address()
        guest.write(driver.parameter_path("io_queue_depth"), "16\n")
        driver.unbind(address)
        driver.bind(address)
        driver.wait_for_disk()
        assert guest.read(f"{driver.controller()}/sqsize") == "15"


@pytest.mark.parametrize(("name", "value"), BAD)
def test_a_bad_value_fails_the_load(guest, name, value):
    driver = Driver(guest)
    guest.allow_warnings(name)
    result = guest.run("modprobe", driver.name, f"{name}={value}", check=False)
    assert "Invalid argument" in result.stderr
    assert not guest.glob(f"/sys/module/{driver.name}") + guest.glob("/dev/nvme*")
    # nvme_core stays loaded when nvme fails to load.
    guest.run("modprobe", "--remove", "nvme_core")


def test_a_bad_value_written_later_changes_nothing(guest):
    with Driver(guest).loaded() as driver:
        for name, value in BAD:
            path = driver.parameter_path(name)
            before = guest.read(path)
            with pytest.raises(OSError, match=f"Errno {errno.EINVAL}"):
                guest.write(path, str(value))
            assert guest.read(path) == before


@pytest.mark.rnvme_only("it needs both drivers")
def test_every_value_that_c_takes_is_taken_and_reads_the_same(guest):
    def outcomes(module):
        file = guest.run("modinfo", "--filename", module).stdout.strip()
        argv = ("python3", "-I", "-S", "/opt/lab/try_parameters.py", module, file, *TEXTS)
        return json.loads(guest.run(*argv).stdout)

    guest.allow_warnings("for parameter", "quirk")
    # With no drive, each load is quick.
    guest.remove_function()
    theirs = outcomes("nvme_core")
    guest.run("modprobe", "nvme_core")
    theirs |= outcomes("nvme")
    guest.run("rmmod", "nvme_core")
    ours = outcomes("rnvme")
    guest.rescan_bus()

    assert theirs["use_threaded_interrupts"][TEXTS.index("-1")] == "-1\n"
    assert set(theirs) - set(ours) == set()
    assert [
        (name, text, our, their)
        for name in set(theirs) & set(ours)
        for text, our, their in zip(TEXTS, ours[name], theirs[name], strict=True)
        if our != their and not (their is None and name in WIDER)
    ] == []
