# SPDX-License-Identifier: GPL-2.0
"""The hwmon device follows the temperature sensors that the driver finds after each reset."""

from pathlib import PurePosixPath

import pytest

from lab.dut import ANY_WARNING
from lab.model import Admin, admin
from lab.model.spec import INTERNAL_ERROR

HEALTH = 2


def reset_until(dut, pattern, expected):
    def shown():
        try:
            files = dut.guest.read_all(f"{dut.controller}/hwmon*/{pattern}")
        except OSError:
            return None
        return {PurePosixPath(path).name: int(text) for path, text in files.items()}

    dut.reset()
    dut.guest.set_timeout(30)
    dut.wait_until(lambda: shown() == expected, f"hwmon to show {expected}")


@pytest.mark.rnvme_only("the C driver looks only once")
def test_sensors_and_limits_come_change_and_go(plug):
    dut = plug()
    with dut.loaded():
        dut.model.change(temperatures=[310, 320])
        reset_until(dut, "temp*_input", {"temp1_input": 36850, "temp2_input": 46850})
        dut.model.change(identify={"cctemp": 363}, temperatures=[310, 320])
        reset_until(dut, "temp*_crit", {"temp1_crit": 89850})
        dut.model.change(temperatures=[310])
        reset_until(dut, "temp*_input", {"temp1_input": 36850})


@pytest.mark.rnvme_only("the C driver looks only once")
def test_sensors_that_could_not_be_read_at_first_appear_after_a_reset(plug):
    dut = plug(faults=[admin(Admin.GET_LOG_PAGE, HEALTH).fail(INTERNAL_ERROR)])
    dut.guest.allow_warnings("cannot show temperatures")
    with dut.loaded():
        assert not dut.guest.glob(f"{dut.controller}/hwmon*")
        reset_until(dut, "temp*_input", {"temp1_input": 36850})


def test_sensors_that_stay_the_same_keep_their_device(plug):
    dut = plug()
    with dut.loaded():
        (device,) = dut.guest.glob(f"{dut.controller}/hwmon*")
        before = dut.guest.run("stat", "-c", "%i", device).stdout
        for _ in range(2):
            reset_until(dut, "temp*_input", {"temp1_input": 36850})
        assert dut.guest.run("stat", "-c", "%i", device).stdout == before


@pytest.mark.rnvme_only("the C driver gives the drive up")
def test_a_drive_that_hangs_on_its_health_log_is_not_asked_again(plug):
    dut = plug(faults=[admin(Admin.GET_LOG_PAGE, HEALTH).hold(None)])
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded(admin_timeout=2) as record:
        dut.wait_for_state("live")
        dut.reset()
        dut.round_trip()
    assert len(record.admin(Admin.GET_LOG_PAGE, HEALTH)) == 1
