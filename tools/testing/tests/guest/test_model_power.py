# SPDX-License-Identifier: GPL-2.0
"""APST, and suspending a drive in a low power state in place of a shutdown."""

import struct

import pytest

from lab.drivers import under_both
from lab.dut import Dut
from lab.machine import MIB, modelled
from lab.model import Admin, Drive, Feature, Io, Namespace, Pci, PowerState, Quirks, admin, io
from lab.model.spec import DNR, INVALID_FIELD

STATES = (
    PowerState(),
    PowerState(300),
    PowerState(5, operational=False, entry_us=2000, exit_us=8000),
    PowerState(1, operational=False, entry_us=5000, exit_us=45_000),
)
LAPTOP = {"power_states": STATES, "identify": {"apsta": 1, "hmpre": 512}}
BOTH_STEPS, FIRST_STEP = [(2, 100), (2, 100), (3, 2000), (0, 0)], [(2, 100)] * 2 + [(0, 0)] * 2

WITH_ASPM = modelled(
    qemu_args=("-smbios", "type=1,manufacturer=Dell Inc.,product=XPS 15 9550"),
    cmdline=["pcie_aspm=force", "pcie_aspm.policy=powersave", "no_console_suspend"],
)


def transitions(model):
    """Return the target and the idle time of each state, or None if APST is off."""
    table = model.state().apst
    return table and [(entry >> 3 & 31, entry >> 8) for entry in table[: len(STATES)]]


def tolerance_file(dut):
    return f"{dut.controller}/power/pm_qos_latency_tolerance_us"


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, BOTH_STEPS),
        ({"default_ps_max_latency_us": 44_999}, FIRST_STEP),
        ({"default_ps_max_latency_us": 0}, None),
        ({"apst_secondary_timeout_ms": 0}, FIRST_STEP),
        ({"apst_primary_timeout_ms": 0}, [(2, 500), (2, 500), (3, 2500), (0, 0)]),
        ({"quirks": "1b36:0f10:no_deepest_ps"}, FIRST_STEP),
        ({"quirks": "1b36:0f10:no_apst"}, None),
        ({"quirks": "1b36:0f10:no_apst,no_deepest_ps", "force_apst": 1}, BOTH_STEPS),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_the_table_is_that_of_c(plug, parameters, expected):
    dut = plug(**LAPTOP)
    dut.guest.allow_warnings("forcibly allowing")

    def observe(_):
        return transitions(dut.model), list(dut.guest.read_all(tolerance_file(dut)).values())

    ours, theirs = under_both(dut.guest, observe, **parameters)
    assert ours == theirs
    assert ours[0] == expected


def test_the_tolerance_takes_effect_at_once_and_outlasts_a_reset(plug):
    dut = plug(**LAPTOP)
    with dut.loaded():
        for value, expected in (("0", None), ("any", BOTH_STEPS), ("10000", FIRST_STEP)):
            dut.guest.write(tolerance_file(dut), value)
            assert transitions(dut.model) == expected
        dut.reset()
        assert transitions(dut.model) == FIRST_STEP


@pytest.mark.rnvme_only("the C driver forgets the user's value")
def test_the_tolerance_comes_and_goes_with_apst(plug):
    dut = plug(power_states=STATES)

    def reset_with(apsta):
        dut.model.change(identify={"apsta": apsta})
        dut.reset()
        dut.wait_until(
            lambda: len(dut.guest.glob(tolerance_file(dut))) == apsta, "the file to follow"
        )

    with dut.loaded():
        dut.guest.set_timeout(30)
        reset_with(apsta=1)
        assert transitions(dut.model) == BOTH_STEPS
        dut.guest.write(tolerance_file(dut), "10000")
        reset_with(apsta=0)
        reset_with(apsta=1)
        assert dut.guest.read(tolerance_file(dut)) == "10000"
        assert transitions(dut.model) == FIRST_STEP


def test_a_drive_with_too_many_states_gets_no_table(plug):
    dut = plug(identify={"apsta": 1, "npss": 32})
    dut.guest.allow_warnings("NPSS is invalid")
    with dut.loaded() as record:
        dut.round_trip()
    assert not record.admin(Admin.SET_FEATURES, Feature.APST)


def test_without_aspm_a_drive_is_shut_down(plug):
    dut = plug(**LAPTOP)
    with dut.loaded():
        dut.start_sleep()()
        dut.round_trip()
        assert dut.model.state().shutdowns == 1


@pytest.mark.rnvme_only("it knows how many disks rnvme adds at a time")
def test_a_disk_that_is_found_as_the_machine_suspends_gets_its_partitions(plug):
    # The last new disk waits for the first, whose read the suspend waits for too.
    media = [Namespace(nsid, 2 * MIB) for nsid in range(1, 36)]
    # With fewer old ones, blk-mq would wait for that read to start sharing the tags.
    dut = plug(namespaces=media[:2], faults=[io(Io.READ, nsid=3).delay(5000)])
    guest = dut.guest
    guest.allow_warnings("PM: parent nvme0 should not be sleeping")
    with dut.loaded():
        with guest.image(nsid=35).open("wb") as image:
            image.write(struct.pack("<450xB3xII48xH", 0x83, 2048, 2048, 0xAA55))
            image.truncate(2 * MIB)
        dut.model.change(namespaces=media)
        dut.wait_until(lambda: len(guest.glob("/dev/ng0n*")) >= 33, "the disks in between")
        # Syncing would wait for the first disk.
        guest.write("/sys/power/sync_on_suspend", "0")
        dut.start_sleep(seconds=2)()
        guest.write("/sys/power/sync_on_suspend", "1")
        dut.wait_until(lambda: guest.glob("/dev/ng0n35"), "the last disk")
        assert guest.glob("/dev/nvme0n35p1")


def test_a_drive_sleeps_in_its_last_state_and_wakes_in_the_users(boot):
    dut = Dut(boot(WITH_ASPM), Drive(**LAPTOP))
    with dut.driver.loaded():
        dut.guest.run("nvme", "set-feature", dut.node, "--feature-id=2", "--value=1")
        with dut.model.record() as record:
            dut.start_sleep()()
        steps = [(each.selector, each.dwords[11]) for each in record.admin(Admin.SET_FEATURES)]
        power, memory = Feature.POWER_MANAGEMENT, Feature.HOST_MEMORY_BUFFER
        assert steps == [(memory, 0), (power, 3), (power, 1), (memory, 3)]
        dut.round_trip()
        assert (dut.model.state().shutdowns, dut.model.state().enables) == (0, 1)


def test_identifiers_that_shift_while_a_drive_stays_on_cost_no_disk(boot):
    silent = {"power_states": STATES, "identify": {"oaes": 0}}
    dut = Dut(boot(WITH_ASPM), Drive(**silent, namespaces=[Namespace(identify={"eui64": 1})]))
    with dut.loaded():
        path = f"{dut.disk.sysfs}/diskseq"
        before = dut.guest.read(path)
        dut.model.change(namespaces=[Namespace(identify={"eui64": 2})])
        dut.start_sleep()()
        dut.round_trip()
        assert (dut.guest.read(path), dut.model.state().enables) == (before, 1)


@pytest.mark.rnvme_only("the C driver does not know of the timer")
def test_a_drive_whose_keep_alive_timer_runs_does_not_stay_on(boot):
    refusal = admin(Admin.SET_FEATURES, Feature.KEEP_ALIVE_TIMER).fail(INVALID_FIELD | DNR, None)
    timer = {"identify": {"kas": 1}, "saved_keep_alive_ms": 60_000, "faults": [refusal]}
    dut = Dut(boot(WITH_ASPM), Drive(power_states=STATES, **timer))
    with dut.loaded():
        dut.start_sleep()()
        dut.round_trip()
        assert dut.model.state().shutdowns == 1


@pytest.mark.parametrize("why", ["quirk", "refusal"])
def test_a_drive_that_cannot_stay_on_is_shut_down(boot, why):
    refusal = admin(Admin.SET_FEATURES, Feature.POWER_MANAGEMENT).fail(INVALID_FIELD | DNR)
    drive = Drive(**LAPTOP, faults=[refusal] if why == "refusal" else [])
    dut = Dut(boot(WITH_ASPM), drive)
    dut.guest.allow_warnings(r"Set Features\(0x9\)")
    with dut.loaded(**{"quirks": "1b36:0f10:simple_suspend"} if why == "quirk" else {}):
        dut.start_sleep()()
        dut.round_trip()
        state = dut.model.state()
        assert (state.shutdowns, state.enables, bool(state.hmb)) == (1, 2, True)


@pytest.mark.rnvme_only("the C driver finds out through a timeout")
def test_a_drive_that_fails_in_its_sleep_is_reset(boot):
    dut = Dut(boot(WITH_ASPM), Drive(**LAPTOP))
    with dut.loaded():
        awake = dut.start_sleep(seconds=2)
        dut.wait_until(lambda: dut.model.state().power_state == 3, "the drive to sleep")
        dut.model.fatal()
        awake()
        dut.round_trip()
        assert dut.guest.read(f"{dut.controller}/last_reset_cause") == "resume"


def test_a_quirk_that_goes_by_the_machine(boot):
    samsung = Pci(vendor=0x144D, device=0xA802)
    dut = Dut(boot(WITH_ASPM), Drive(**LAPTOP, pci=samsung, quirks=Quirks(no_deepest_ps=True)))
    dut.guest.allow_warnings("Ignoring bogus")
    with dut.loaded():
        assert transitions(dut.model) == FIRST_STEP
