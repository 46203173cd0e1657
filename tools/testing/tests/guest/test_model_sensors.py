# SPDX-License-Identifier: GPL-2.0
"""hwmon follows what each bring-up finds."""

from pathlib import PurePosixPath

import pytest

from lab.bench import ANY_WARNING
from lab.model import Admin, admin
from lab.model.spec import INTERNAL_ERROR

HEALTH = 2


def reset_until(bench, pattern, expected):
    def shown():
        try:
            files = bench.guest.read_all(f"{bench.controller}/hwmon*/{pattern}")
        except OSError:
            return None
        return {PurePosixPath(path).name: int(text) for path, text in files.items()}

    bench.reset()
    bench.guest.allow(30)
    bench.wait_until(lambda: shown() == expected, f"hwmon to show {expected}")


@pytest.mark.rnvme_only("the C driver looks only once")
def test_sensors_and_limits_come_change_and_go(plug):
    bench = plug()
    with bench.loaded():
        bench.model.change(temperatures=[310, 320])
        reset_until(bench, "temp*_input", {"temp1_input": 36850, "temp2_input": 46850})
        bench.model.change(identify={"cctemp": 363}, temperatures=[310, 320])
        reset_until(bench, "temp*_crit", {"temp1_crit": 89850})
        bench.model.change(temperatures=[310])
        reset_until(bench, "temp*_input", {"temp1_input": 36850})


@pytest.mark.rnvme_only("the C driver looks only once")
def test_sensors_that_could_not_be_read_at_first_appear_after_a_reset(plug):
    bench = plug(faults=[admin(Admin.GET_LOG_PAGE, HEALTH).fail(INTERNAL_ERROR)])
    bench.guest.expect_log("cannot show temperatures")
    with bench.loaded():
        assert not bench.guest.glob(f"{bench.controller}/hwmon*")
        reset_until(bench, "temp*_input", {"temp1_input": 36850})


def test_sensors_that_stay_the_same_keep_their_device(plug):
    bench = plug()
    with bench.loaded():
        (device,) = bench.guest.glob(f"{bench.controller}/hwmon*")
        before = bench.guest.run("stat", "-c", "%i", device).stdout
        for _ in range(2):
            reset_until(bench, "temp*_input", {"temp1_input": 36850})
        assert bench.guest.run("stat", "-c", "%i", device).stdout == before


@pytest.mark.rnvme_only("the C driver gives the drive up")
def test_a_drive_that_hangs_on_its_health_log_is_not_asked_again(plug):
    bench = plug(faults=[admin(Admin.GET_LOG_PAGE, HEALTH).hold(None)])
    bench.guest.expect_log(ANY_WARNING)
    with bench.loaded(admin_timeout=2) as record:
        bench.wait_for_state("live")
        bench.reset()
        bench.round_trip()
    assert len(record.admin(Admin.GET_LOG_PAGE, HEALTH)) == 1
