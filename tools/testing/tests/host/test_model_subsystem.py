# SPDX-License-Identifier: GPL-2.0
"""Tests of the model's subsystems and of its ANA, with a fake host on each controller."""

import struct
from contextlib import ExitStack, closing

import pytest

from lab.model import (
    Admin,
    Ana,
    Cap,
    Delays,
    Feature,
    Io,
    Register,
    Reservation,
    ana_log,
    io,
    private,
    shared,
    spec,
    subsystem,
)
from lab.model.ana_log import Group
from lab.model.drive import NEVER
from lab.model.fake_host import CC, PAGE, FakeHost

OK = (0, 0)
NAMESPACE_NOTICE = 0x04_00_02
#: In dword 10 of Get Log Page.
RGO, RAE = 1 << 8, 1 << 15
#: Bits of Asynchronous Event Configuration.
NAMESPACE_NOTICES, ANA_NOTICES = 1 << 8, 1 << 11
ATTACH, DETACH = 0, 1


@pytest.fixture
def connect(tmp_path):
    """connect(**fields) returns a host on each of two live controllers of one subsystem."""
    with ExitStack() as stack:

        def start(**fields):
            hosts, running = [], {}
            for drive in subsystem(**fields):
                host = stack.enter_context(closing(FakeHost(drive, tmp_path, running)))
                host.bring_up()
                hosts.append(host)
                running[drive.serial] = host.model
            return hosts

        yield start


def fetch(host, queue, opcode, **fields):
    """Run a command that must succeed, and return the page that it has filled."""
    buffer = host.allocate()
    assert host.run(queue, opcode, prp1=buffer, **fields) == OK
    return host.memory[buffer : buffer + PAGE]


def identify(host, cns, nsid=0):
    return fetch(host, 0, Admin.IDENTIFY, dw10=cns, nsid=nsid)


def active_nsids(host):
    return [nsid for (nsid,) in struct.iter_unpack("<I", identify(host, 2)) if nsid]


def controller_list(page):
    return list(struct.unpack_from(f"<{page[0]}H", page, 2))


def raw_log(host, flags=0, offset=0):
    return fetch(host, 0, Admin.GET_LOG_PAGE, dw10=1023 << 16 | flags | spec.ANA_LOG, dw12=offset)


def log(host, flags=0):
    return ana_log.unpack(raw_log(host, flags))


def write(host, data=b"", **fields):
    return host.run(1, Io.WRITE, **{"nsid": 1, "prp1": host.allocate(data), **fields})


def attachment(host, select, nsid, *cntlids):
    listed = host.allocate(struct.pack(f"<{1 + len(cntlids)}H", len(cntlids), *cntlids))
    return host.run(0, Admin.NAMESPACE_ATTACHMENT, nsid=nsid, prp1=listed, dw10=select)


def await_notices(host, notices):
    assert host.set_feature(Feature.EVENT_CONFIGURATION, notices) == OK
    assert host.run(0, Admin.ASYNC_EVENT_REQUEST) is None


def test_controllers_have_one_identity_and_their_own_ids(connect):
    a, b = connect()
    first, second = identify(a, 1), identify(b, 1)
    assert (first[78], second[78]) == (1, 2)
    assert first[:78] + first[80:] == second[:78] + second[80:]
    assert controller_list(identify(a, 0x13)) == [1, 2]
    assert controller_list(identify(a, 2 << 16 | 0x13)) == [2]


def test_controllers_share_the_media_and_count_their_own_io(connect):
    a, b = connect()
    assert write(a, b"through a") == OK
    assert fetch(b, 1, Io.READ, nsid=1).startswith(b"through a")
    assert [(it.model.state().reads, it.model.state().writes) for it in (a, b)] == [(0, 1), (1, 0)]


def test_a_format_is_announced_by_the_other_controller(connect):
    a, b = connect()
    for host in (a, b):
        await_notices(host, NAMESPACE_NOTICES)
    assert b.run(0, Admin.FORMAT, nsid=1, dw10=1) == OK
    assert (a.reap(0), b.reap(0)) == ((0, NAMESPACE_NOTICE), None)
    assert identify(a, 0, nsid=1)[26] == 1


def test_namespaces_are_attached_to_each_controller_separately(connect):
    a, b = connect(namespaces=[shared(1), private(2, cntlid=2)])
    assert (active_nsids(a), active_nsids(b)) == ([1], [1, 2])
    assert write(a, nsid=2) == (0x0B | spec.DNR, 0)
    assert attachment(a, ATTACH, 2, 1) == (0x119 | spec.DNR, 0)
    assert attachment(a, ATTACH, 2, 3) == (0x11C | spec.DNR, 0)
    await_notices(b, NAMESPACE_NOTICES)
    assert attachment(a, DETACH, 1, 2) == OK
    assert b.reap(0) == (0, NAMESPACE_NOTICE)
    assert (active_nsids(a), active_nsids(b)) == ([1], [2])
    assert controller_list(identify(b, 0x12, nsid=1)) == [1]
    assert log(b) == (1, [Group(1, Ana.OPTIMIZED, [2], change_count=2)])


def test_a_reservation_lasts_while_any_controller_has_power(connect):
    a, b = connect(identify={"oncs": 0x20}, namespaces=[shared(identify={"rescap": 0xFF})])
    a.model.register_as(1, 0xB)
    a.model.acquire_as(1, 0xB, Reservation.WRITE_EXCLUSIVE)
    a.model.surprise_remove()
    assert write(b) == (spec.RESERVATION_CONFLICT | spec.DNR, 0)
    a.model.power_on()
    a.bring_up()
    assert write(a) == (spec.RESERVATION_CONFLICT | spec.DNR, 0)
    a.model.cut_power(seed=0)
    assert b.model.state().removed
    b.model.power_on()
    b.bring_up()
    assert write(b) == OK


def test_a_subsystem_reset_reaches_every_controller(connect):
    a, b = connect(cap=Cap(nssrs=True))
    a.write(Register.NSSR, int.from_bytes(b"NVMe"))
    assert a.read(Register.CSTS) == b.read(Register.CSTS) == 1 << 4


@pytest.mark.parametrize(
    ("state", "status", "shows_capacity"),
    [
        (Ana.OPTIMIZED, 0, True),
        (Ana.NON_OPTIMIZED, 0, True),
        (Ana.INACCESSIBLE, spec.ANA_INACCESSIBLE, False),
        (Ana.PERSISTENT_LOSS, spec.ANA_PERSISTENT_LOSS, False),
        (Ana.CHANGE, spec.ANA_TRANSITION, True),
    ],
)
def test_a_state_applies_to_one_group_on_one_controller(connect, state, status, shows_capacity):
    a, b = connect(namespaces=[shared(1, identify={"nvmcap": 1}), shared(2, group=2)])
    a.model.set_ana_state(state)
    assert write(a) == a.run(0, Admin.FORMAT, nsid=1) == (status, 0)
    assert write(a, nsid=2) == write(b) == OK
    nsze, nuse, nvmcap = struct.unpack_from("<Q8xQ24xQ", identify(a, 0, nsid=1))
    assert (nuse, nvmcap) == ((nsze, 1) if shows_capacity else (0, 0))


def test_the_log_lists_groups_and_counts_their_changes_until_a_reset(connect):
    a, b = connect(namespaces=[shared(1, group=5), shared(2, group=3), shared(4, group=5)])
    a.model.set_ana_state(Ana.CHANGE, 5)
    a.model.set_ana_state(Ana.INACCESSIBLE, 5)
    assert log(a) == (2, [Group(3, Ana.OPTIMIZED, [2]), Group(5, Ana.INACCESSIBLE, [1, 4], 3)])
    assert log(b, RGO) == (0, [Group(3, Ana.OPTIMIZED), Group(5, Ana.OPTIMIZED)])
    assert raw_log(a, offset=52)[:40] == raw_log(a)[52:92] != bytes(40)
    a.disable()
    a.bring_up()
    assert log(a, RGO) == (0, [Group(3, Ana.OPTIMIZED), Group(5, Ana.INACCESSIBLE)])


def test_a_notice_must_be_enabled_and_is_masked_until_the_log_is_read(connect):
    a, _ = connect()
    await_notices(a, 0)
    a.model.set_ana_state(Ana.NON_OPTIMIZED)
    assert a.set_feature(Feature.EVENT_CONFIGURATION, ANA_NOTICES) == OK
    a.model.set_ana_state(Ana.OPTIMIZED, notice=False)
    assert a.reap(0) is None
    a.model.set_ana_state(Ana.INACCESSIBLE)
    assert a.reap(0) == (0, spec.ANA_NOTICE)
    assert a.run(0, Admin.ASYNC_EVENT_REQUEST) is None
    for flags, expected in ((RAE, None), (0, (0, spec.ANA_NOTICE))):
        log(a, flags)
        a.model.set_ana_state(Ana.OPTIMIZED)
        assert a.reap(0) == expected


def test_a_namespace_changes_its_group_on_every_controller(connect):
    a, b = connect(version=(2, 0))
    await_notices(b, ANA_NOTICES)
    b.model.set_ana_state(Ana.INACCESSIBLE, 2, notice=False)
    a.model.set_ana_group(1, 2)
    assert b.reap(0) == (0, spec.ANA_NOTICE)
    assert identify(b, 0, nsid=1)[92] == identify(b, 8, nsid=1)[4] == 2
    assert log(b)[1] == [Group(2, Ana.INACCESSIBLE, [1], change_count=3)]
    assert (write(a), write(b)) == (OK, (spec.ANA_INACCESSIBLE, 0))


def test_a_forced_log_replaces_the_true_one(connect):
    a, _ = connect()
    a.model.force_ana_log(ana_log.pack(Group(0, 7, [9])))
    assert log(a) == (0, [Group(0, 7, [9])])
    a.model.force_ana_log(None)
    assert log(a) == (0, [Group(1, Ana.OPTIMIZED, [1])])


def test_a_controller_without_ana_has_no_log(connect):
    a, _ = connect(ana=False)
    assert a.run(0, Admin.GET_LOG_PAGE, prp1=a.allocate(), dw10=spec.ANA_LOG)[0] == 0x109 | spec.DNR


def never_finish_the_reset(host):
    host.model.change(delays=Delays(disable_ms=NEVER))
    host.write(Register.CC, CC)


# What the host does about a held write before it resends it, and whether that is too little.
BEFORE_FAILOVER = {
    "nothing": (lambda h: None, True),
    "refused-abort": (lambda h: h.run(0, Admin.ABORT, dw10=8 << 16 | 1), True),
    "unfinished-reset": (never_finish_the_reset, True),
    "completion": (lambda h: h.model.release(), False),
    "abort": (lambda h: h.run(0, Admin.ABORT, dw10=7 << 16 | 1), False),
    "deletion": (lambda h: h.run(0, Admin.DELETE_SQ, dw10=1), False),
    "reset": (lambda h: h.disable(), False),
    "master-off": (lambda h: h.set_bus_master(on=False), False),
    "removal": (lambda h: h.model.surprise_remove(), False),
}


@pytest.mark.parametrize("name", BEFORE_FAILOVER)
def test_a_write_is_resent_only_once_the_first_controller_has_let_go(connect, name):
    step, is_too_early = BEFORE_FAILOVER[name]
    a, b = connect(obeys_abort=True)
    a.model.inject(io(Io.WRITE).hold())
    assert write(a, cid=7, dw10=8) is None
    step(a)
    assert write(b, dw10=9) == write(b, dw10=8) == OK
    found = [text.partition(" can still")[0] for text in b.model.violations()]
    assert found == ["model lab1: rule 64: controller 1"] * is_too_early


def test_a_write_that_is_not_yet_fetched_must_not_be_resent(connect):
    a, b = connect()
    with a.model.not_fetching():
        assert (write(a), write(b)) == (None, OK)
    (violation,) = b.model.violations()
    assert "rule 64" in violation
