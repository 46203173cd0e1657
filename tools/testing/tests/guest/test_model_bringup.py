# SPDX-License-Identifier: GPL-2.0
"""Registers, bring-up and shutdown, on drives that are slow, unusual or failing."""

import pytest

from lab.dut import ANY_WARNING, QUIET_LBA
from lab.model import Admin, Cap, Delays, Feature, Io, Register, admin, io
from lab.model.drive import NEVER
from lab.model.spec import DNR, INTERNAL_ERROR, INVALID_FIELD

SHUTDOWN_NOTICE = 3 << 14
NSSRO = 1 << 4
#: CAP.CRMS: the controller has CRTO, with and without media.
BOTH_READY_MODES = 3


def shutdown_notices(record):
    return [write for write in record.writes(Register.CC) if write.value & SHUTDOWN_NOTICE]


def queues_used(record):
    return {command.queue for command in record.io()}


def test_registers_are_written_in_halves_and_in_order(plug):
    dut = plug(version=(2, 0), cap=Cap(crms=BOTH_READY_MODES), crto=60 << 16 | 60)
    with dut.loaded() as record:
        dut.round_trip()
    offsets = [write.offset for write in record.of("write")]
    start = offsets.index(Register.AQA)
    wide = [Register.ASQ, Register.ASQ + 4, Register.ACQ, Register.ACQ + 4]
    assert offsets[start + 1 : start + 7] == [*wide, Register.CC, Register.CC]
    configure, enable = record.of("write")[start + 5 : start + 7]
    assert (configure.value, enable.value) == (0x460000, 0x460001)
    between = record[record.index(configure) : record.index(enable)]
    assert Register.CAP + 4 in [event.offset for event in between if event.kind == "read"]


@pytest.mark.parametrize("oacs", [0, 0x100], ids=["plain", "shadow"])
@pytest.mark.parametrize("dstrd", [1, 8])
def test_doorbell_stride(plug, dstrd, oacs):
    dut = plug(cap=Cap(dstrd=dstrd), identify={"oacs": oacs})
    with dut.loaded() as record:
        dut.use_every_queue()
        dut.reset()
        dut.use_every_queue()
    assert queues_used(record) == {1, 2, 3, 4}
    assert {event.queue for event in record.of("head")} == {0, 1, 2, 3, 4}
    assert len(record.admin(Admin.DOORBELL_BUFFER_CONFIG)) == (2 if oacs else 0)


def test_a_small_bar_gets_the_queues_whose_doorbells_fit(plug):
    dut = plug(cap=Cap(dstrd=9))
    with dut.loaded() as record:
        dut.use_every_queue()
    assert queues_used(record) == {1, 2}


@pytest.mark.parametrize(
    ("cap", "ours", "c"),
    [
        pytest.param(Cap(mpsmin=1), "page", "page size", id="large-pages"),
        pytest.param(Cap(dstrd=12), "BAR|doorbell", "probe", id="no-room-for-a-doorbell"),
    ],
)
def test_an_unusable_controller_is_refused_and_never_enabled(plug, cap, ours, c):
    dut = plug(cap=cap)
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded():
        assert not dut.is_bound()
    assert any(map(dut.logged, (c if dut.is_c else ours).split("|")))
    assert dut.model.state().enables == 0


@pytest.mark.parametrize(("start", "function_resets"), [("enabled", 0), ("stuck", 1)])
def test_a_controller_that_is_handed_over_enabled(plug, start, function_resets):
    dut = plug(start=start, cap=Cap(to=3), delays=Delays(disable_ms=200))
    if function_resets:
        dut.expect(ours="resetting the function", c="aborting reset")
    with dut.loaded():
        dut.round_trip()
        assert dut.model.state().function_resets == function_resets


@pytest.mark.rnvme_only("the C driver does not check that CC.EN has cleared")
def test_a_controller_that_hangs_in_enabling_is_reset(plug):
    dut = plug(start="stuck_enabling", cap=Cap(to=1))
    dut.guest.allow_warnings("resetting the function")
    with dut.loaded():
        dut.round_trip()
        assert dut.model.state().function_resets == 1


def test_a_controller_that_cannot_be_stopped_is_not_enabled_again(plug):
    dut = plug(start="stuck_through_flr", cap=Cap(to=1))
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded() as record:
        assert not dut.is_bound()
    assert dut.model.state().function_resets == 1
    assert not [write for write in record.writes(Register.CC) if write.value & 1]


def test_a_controller_that_needs_dma_to_stop_gets_it_last(plug):
    dut = plug(start="stuck_until_bus_master", cap=Cap(to=1))
    dut.guest.allow_warnings("no answer to a reset")
    with dut.loaded():
        dut.round_trip()
        assert dut.model.state().function_resets == (0 if dut.is_c else 1)


@pytest.mark.rnvme_only("the C driver allows DMA before each reset")
def test_a_controller_that_still_has_cancelled_commands_gets_no_dma(plug):
    dut = plug(cap=Cap(to=1))
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded():
        dut.model.change(start="stuck_through_flr")
        dut.model.keep_rdy_set()
        with dut.model.record() as record, pytest.raises(OSError, match="reset_controller"):
            dut.reset()
    assert record.states("function reset")
    assert not record.states("master on")


@pytest.mark.rnvme_only("the C driver allows DMA before each reset")
def test_a_controller_that_firmware_enabled_in_a_sleep_gets_dma_to_stop(plug):
    dut = plug(cap=Cap(to=1))
    dut.guest.allow_warnings("no answer to a reset")
    with dut.loaded():
        dut.model.change(start="stuck_until_bus_master")
        awake = dut.start_sleep(seconds=2)
        dut.wait_until(lambda: dut.model.recorded().states("master off"), "the shutdown")
        dut.model.power_on()
        awake()
        dut.round_trip()
    assert dut.logged("allowing DMA")


@pytest.mark.parametrize(("to", "crto"), [(60, 0), (1, 60)], ids=["crto-0", "crto-longer"])
def test_the_wait_for_ready_is_the_longer_of_the_two(plug, to, crto):
    cap = Cap(to=to, crms=1)
    dut = plug(version=(2, 0), cap=cap, crto=crto, delays=Delays(ready_ms=1500, disable_ms=0))
    dut.guest.allow_warnings("bad crto")
    with dut.loaded():
        dut.round_trip()
    assert dut.model.state().enables == 1


def test_a_controller_that_never_gets_ready_is_given_its_time_and_no_more(plug):
    dut = plug(cap=Cap(to=2), delays=Delays(ready_ms=NEVER))
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded() as record:
        assert not dut.is_bound()
    reads = record.of("read")
    start = [read for read in reads if read.offset == Register.CAP][-1]
    # The guest counts in ticks of 4 ms.
    assert reads[-1].time - start.time > 0.99
    assert not record.of("tail")


@pytest.mark.parametrize("moment", ["before", "enable"])
def test_all_ones_end_a_probe_at_once(plug, moment):
    dut = plug(cap=Cap(to=255), removed_at="enable")
    dut.guest.allow_warnings(ANY_WARNING)
    if moment == "before":
        dut.model.surprise_remove()
    with dut.loaded() as record:
        assert not dut.is_bound()
    assert sum(read.value == 0xFFFFFFFF for read in record.of("read")) in range(10)
    assert not record.of("tail")


@pytest.mark.parametrize("moment", ["disable", "enable"])
def test_all_ones_during_a_reset_leave_a_dead_controller(plug, moment):
    dut = plug(cap=Cap(to=255))
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded() as record:
        controller, path = dut.controller, dut.disk.path
        dut.model.change(removed_at=moment)
        with pytest.raises(OSError, match="reset_controller"):
            dut.reset()
        assert dut.guest.read(f"{controller}/state") == "dead"
        with pytest.raises(OSError, match="nvme"):
            dut.guest.write_direct(path, 0, bytes(4096))
    assert sum(read.value == 0xFFFFFFFF for read in record.of("read")) in range(1, 10)


def test_a_stale_subsystem_reset_is_cleared(plug):
    dut = plug(cap=Cap(nssrs=True), start="after_subsystem_reset")
    with dut.loaded() as record:
        dut.round_trip()
    assert [write.value for write in record.writes(Register.CSTS)] == [NSSRO]


@pytest.mark.parametrize("failure", ["fatal", "reset_subsystem"])
def test_a_controller_that_is_down_is_sent_nothing_and_reset_at_once(plug, failure):
    dut = plug(cap=Cap(nssrs=True))
    dut.expect(ours="reset: ", c="controller is down")
    with dut.loaded():
        dut.wait_until(lambda: dut.model.state().event_requests, "the end of bring-up")
        dut.model.inject(io(Io.READ, lba=QUIET_LBA).hold())
        with dut.model.record() as record:
            dut.set_timeout(2000)
            job = dut.start_read()
            dut.wait_for_held()
            getattr(dut.model, failure)()
            job.wait()
        dut.wait_for_state("live")
        assert dut.model.state().csts == 1
    (ready,), (first, _) = record.states("ready"), record.io(Io.READ, lba=QUIET_LBA)
    assert not [event for event in record.of("tail") if first.time < event.time < ready.time]


@pytest.mark.parametrize(
    "fault",
    [
        admin(Admin.SET_FEATURES, Feature.NUMBER_OF_QUEUES).fail(INTERNAL_ERROR | DNR, None),
        admin(Admin.CREATE_CQ).fail(INVALID_FIELD | DNR, None),
        admin(Admin.CREATE_SQ).fail(INVALID_FIELD | DNR, None),
    ],
    ids=["number-of-queues", "create-cq", "create-sq"],
)
def test_a_drive_without_io_queues_can_be_given_firmware(plug, fault):
    dut = plug(faults=[fault])
    dut.expect(ours="no I/O queues", c="Could not set queue count|IO queues")
    with dut.loaded() as record:
        assert dut.driver.disks() == {}
        dut.guest.write("/tmp/firmware", b"2.0".ljust(4096))
        dut.guest.run("nvme", "fw-download", dut.node, "--fw=/tmp/firmware")
    assert [command.data[:3] for command in record.admin(Admin.FIRMWARE_DOWNLOAD)] == [b"2.0"]


@pytest.mark.parametrize(
    "fields",
    [
        {"submission_queues": 2, "completion_queues": 3},
        {"submission_queues": 3, "completion_queues": 2},
        {"faults": [admin(Admin.CREATE_CQ, 3).fail(INVALID_FIELD | DNR, None)]},
        {"faults": [admin(Admin.CREATE_SQ, 3).fail(INVALID_FIELD | DNR, None)]},
    ],
    ids=["fewer-sqs", "fewer-cqs", "third-cq-refused", "third-sq-refused"],
)
def test_fewer_queues_than_were_asked_for(plug, fields):
    dut = plug(**fields)
    with dut.loaded() as record:
        dut.use_every_queue()
    assert queues_used(record) == {1, 2}


def test_each_reset_asks_again_and_may_get_another_number_of_queues(plug):
    dut = plug(identify={"oacs": 0x100})
    with dut.driver.loaded():
        for count in (1, 3, 4):
            dut.model.change(submission_queues=count)
            with dut.model.record() as record:
                dut.reset()
                dut.use_every_queue()
            assert len(record.admin(Admin.SET_FEATURES, Feature.NUMBER_OF_QUEUES)) == 1
            assert queues_used(record) == set(range(1, count + 1))


def test_a_slow_shutdown_is_awaited_after_the_queues_are_deleted(plug):
    dut = plug(identify={"rtd3e": 30_000_000}, delays=Delays(shutdown_ms=5500))
    with dut.loaded() as record:
        dut.round_trip()
    (notice,) = shutdown_notices(record)
    assert notice.value & (SHUTDOWN_NOTICE | 1) == 1 << 14 | 1
    deletions = [c for c in record.admin() if c.opcode in (Admin.DELETE_SQ, Admin.DELETE_CQ)]
    assert [c.opcode for c in deletions] == [Admin.DELETE_SQ] * 4 + [Admin.DELETE_CQ] * 4
    steps = [record.completion(deletions[-1]), notice, *record.states("shut down")]
    steps.append(record.states("master off")[-1])
    assert len(steps) == 4
    assert steps == sorted(steps, key=record.index)


@pytest.mark.full
def test_a_shutdown_that_never_ends_gets_five_seconds(plug):
    dut = plug(identify={"rtd3e": 1}, delays=Delays(shutdown_ms=NEVER))
    dut.expect(ours="the shutdown did not finish", c="aborting shutdown")
    with dut.loaded() as record:
        pass
    before = record.completion(record.admin(Admin.DELETE_CQ)[-1])
    assert record.of("read")[-1].time - before.time > 4.99


def test_a_deletion_that_gets_no_answer_does_not_stop_the_shutdown(plug):
    dut = plug(faults=[admin(Admin.DELETE_SQ).hold(None)])
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded(admin_timeout=3) as record:
        assert dut.is_bound()
    assert record.admin(Admin.DELETE_SQ)
    assert not record.admin(Admin.DELETE_CQ)
    assert len(shutdown_notices(record)) == 1


@pytest.mark.rnvme_only("the C driver writes that doorbell")
def test_a_late_interrupt_rings_no_doorbell_of_a_deleted_queue(plug):
    dut = plug(faults=[io(Io.READ, lba=QUIET_LBA).finish_at_deletion()])
    with dut.loaded() as record:
        job = dut.start_read()
        dut.wait_for_held()
        dut.reset()
        job.wait()
    # The completion was not lost either, or the read would have been sent again.
    (read,) = record.io(Io.READ, lba=QUIET_LBA)
    deletion = record.admin(Admin.DELETE_CQ, read.queue)[0]
    after = record[record.index(deletion) : record.index(record.states("ready")[1])]
    assert read.queue in [event.vector for event in after if event.kind == "interrupt"]
    assert read.queue not in [event.queue for event in after if event.kind == "head"]
