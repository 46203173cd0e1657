# SPDX-License-Identifier: GPL-2.0
"""Tests of the controller model itself, with a fake host in place of a guest.

Most break one rule and expect the model to report it. The rest test behaviour of the model that
guest tests rely on.
"""

import re
import struct
from contextlib import closing

import pytest

from lab.model import (
    Admin,
    Cap,
    Delays,
    Drive,
    Feature,
    Io,
    Namespace,
    Pci,
    PowerState,
    Priority,
    Quirks,
    Register,
    Reservation,
    admin,
    io,
    spec,
)
from lab.model.drive import NEVER
from lab.model.fake_host import CC, MEMORY, PAGE, SLOTS, FakeHost

SHUTDOWN = CC | 1 << 14 | 1
WEIGHTED = CC | 1 << 11
RESERVABLE = {"identify": {"oncs": 0x20}, "namespaces": [Namespace(identify={"rescap": 0xFF})]}
OPAL = {"identify": {"oacs": 1}}
SGL = {"identify": {"sgls": 1}}
HMB = {"identify": {"hmpre": 8, "hmmin": 4, "hmminds": 2, "hmmaxd": 3}}
APST = {
    "identify": {"apsta": 1},
    "power_states": [
        PowerState(),
        PowerState(),
        PowerState(operational=False, exit_us=100_001),
        PowerState(operational=False, exit_us=5),
    ],
}


def read(host, blocks=1, **fields):
    fields = {"nsid": 1, "prp1": host.allocate(pages=2), "dw12": blocks - 1} | fields
    return host.run(1, Io.READ, **fields)


def read_sgl(host, length=512, offset=0, kind=0):
    return read(host, flags=0x40, prp1=host.allocate() + offset, prp2=length | kind << 56)


def read_list(host, entries, at=0):
    """Read four pages. The PRP list has these entries, and starts at offset `at` in its page."""
    table = bytes(at) + struct.pack(f"<{len(entries)}Q", *entries)
    return read(host, 32, prp2=host.allocate(table, pages=2) + at)


def identify(host, cns, **fields):
    return host.run(0, Admin.IDENTIFY, prp1=host.allocate(), dw10=cns, **fields)


def discard(host, lengths, count=None):
    table = b"".join(struct.pack("<IIQ", 0, length, 0) for length in lengths)
    count = count or len(lengths)
    return host.run(
        1, Io.DATASET_MANAGEMENT, nsid=1, prp1=host.allocate(table), dw10=count - 1, dw11=4
    )


def apst(host, target):
    """Enable APST, with a transition from power state 0 to `target`."""
    return host.set_feature(
        Feature.APST, 1, prp1=host.allocate(struct.pack("<Q", 256 | target << 3))
    )


def enable_hmb(host, sizes=(2, 2), flags=1, start=MEMORY // 2):
    """Give the drive a host memory buffer whose chunks have these sizes, in pages."""
    table = b"".join(struct.pack("<QII", start + 8 * n * PAGE, s, 0) for n, s in enumerate(sizes))
    fields = {"dw12": sum(sizes), "dw13": host.allocate(table), "dw15": len(sizes)}
    return host.set_feature(Feature.HOST_MEMORY_BUFFER, flags, **fields)


def overwrite_hmb(host):
    host.memory[MEMORY // 2 : MEMORY // 2 + PAGE] = bytes(PAGE)


def delete_pair(host, queue=1):
    host.run(0, Admin.DELETE_SQ, dw10=queue)
    host.run(0, Admin.DELETE_CQ, dw10=queue)


def reserve(host, opcode, dword10, keys=(0, 0)):
    return host.run(1, opcode, nsid=1, prp1=host.allocate(struct.pack("<QQ", *keys)), dw10=dword10)


def send_tokens(host, tokens):
    """Send an Opal ComPacket with these tokens."""
    com_id = 0x1004
    packet = host.allocate(struct.pack(">4xH46xI", com_id, len(tokens)) + tokens)
    return host.run(0, Admin.SECURITY_SEND, prp1=packet, dw10=1 << 24 | com_id << 8, dw11=512)


def with_quirks(**quirks):
    return {"quirks": Quirks(**quirks)}


def holding(pattern, **drive):
    """Return the fields of a drive that holds every command that matches a pattern."""
    return {"faults": [pattern.hold(None)], **drive}


# Each case has the start of the expected violation, the drive's fields, and the host's mistake. A
# list in a lambda is a sequence of steps. These cases start with a drive that was just plugged in.
FROM_RESET = [
    ("1: an access of 8", {}, lambda h: h.write(Register.ASQ, PAGE, 8)),
    ("1: CAP's high", {}, lambda h: h.read(Register.CAP + 4)),
    ("1: 0x2c was written before", {}, lambda h: h.write(Register.ASQ + 4, 0)),
    ("1: CMBMSC", {"cap": Cap(cmbs=True)}, lambda h: h.write(Register.CMBMSC, 3)),
    ("4: CC.MPS", {"cap": Cap(mpsmin=1)}, lambda h: h.enable()),
    ("5: 0x24 was written", {"start": "enabled"}, lambda h: h.write(Register.AQA, 0x10001)),
    ("5: a controller that was", {"start": "enabled"}, lambda h: h.write(Register.CC, SHUTDOWN)),
    ("6: CC went", {}, lambda h: [h.prepare(0), h.write(Register.CC, CC | 1)]),
    (
        "6: CAP was not",
        {},
        lambda h: [h.prepare(), *(h.write(Register.CC, CC | n) for n in (0, 1))],
    ),
    ("6: CC 0x1460001", {}, lambda h: h.enable(CC | 1 << 24)),
    ("6: CC 0x460061 selects", {}, lambda h: h.enable(CC | 6 << 4)),
    (
        "7: the tail doorbell",
        {"delays": Delays(ready_ms=NEVER)},
        lambda h: [h.prepare(), h.write(Register.CC, CC | 1), h.write(h.doorbell(0), 1)],
    ),
    ("9: CSTS.NSSRO", {"cap": Cap(nssrs=True), "start": "after_subsystem_reset"}, FakeHost.enable),
    ("9: NSSR", {}, lambda h: h.write(Register.NSSR, 0x4E564D65)),
    ("13: a queue is created", {}, lambda h: [h.enable(), h.create_pair()]),
    ("34: a write", {}, lambda h: h.write(Register.VS, 0)),
    ("35: CC.MPS", {}, lambda h: h.enable(CC | 4 << 7)),
    ("48: CC.SHN was set without", {}, lambda h: [h.enable(), h.write(Register.CC, SHUTDOWN - 1)]),
    (
        "48: bus mastering ended",
        {"delays": Delays(shutdown_ms=NEVER), "identify": {"rtd3e": 60_000_000}},
        lambda h: [h.enable(), h.write(Register.CC, SHUTDOWN), h.set_bus_master(on=False)],
    ),
    (
        "48: a command was submitted",
        {},
        lambda h: [h.enable(), h.write(Register.CC, SHUTDOWN), identify(h, 1)],
    ),
    ("60: a priority", with_quirks(medium_prio_sq=True), FakeHost.bring_up),
    ("61: CC 0x460801 selects", {}, lambda h: h.enable(WEIGHTED)),
    ("61: CC 0x463801", {"cap": Cap(weighted_round_robin=True)}, lambda h: h.enable(CC | 7 << 11)),
]
# These cases start with an enabled controller that has one I/O queue pair.
FROM_LIVE = [
    ("2: 0x4 lies between", {"cap": Cap(dstrd=1)}, lambda h: h.write(Register.DOORBELLS + 4, 0)),
    ("3: the doorbells", {"cap": Cap(dstrd=9)}, lambda h: h.create_pair(3)),
    (
        "5: CC.EN was set",
        {"delays": Delays(disable_ms=NEVER)},
        lambda h: [h.write(Register.CC, CC), h.read(0), h.read(4), h.write(Register.CC, CC | 1)],
    ),
    ("8: CSTS was read", with_quirks(delay_before_chk_rdy_ms=NEVER), FakeHost.disable),
    ("10: 2 blocks", {}, lambda h: read(h, 2, dw10=Namespace().size // 512 - 1)),
    ("10: a range", {}, lambda h: discard(h, [0])),
    ("11: 17 slots", {"cap": Cap(mqes=SLOTS - 1)}, lambda h: h.create_pair(2, SLOTS + 1)),
    ("11: tail", {}, lambda h: h.write(h.doorbell(1), SLOTS)),
    ("11: head", {}, lambda h: h.write(h.doorbell(1, head=True), SLOTS)),
    ("12: 16 commands", holding(io()), lambda h: [read(h) for _ in range(SLOTS)]),
    ("13: queue 5", {}, lambda h: h.create_pair(5)),
    ("13: queue 2", {"completion_queues": 1}, lambda h: h.create_pair(2)),
    ("13: queue 2", {"submission_queues": 1}, lambda h: h.add_submission_queue(2, cq=1)),
    ("13: Number of Queues follows", {}, lambda h: h.set_feature(Feature.NUMBER_OF_QUEUES, 0)),
    ("13: a queue is created", {}, lambda h: [h.disable(), h.enable(), h.create_pair()]),
    (
        "15: vector 1",
        {},
        lambda h: h.run(0, Admin.CREATE_CQ, prp1=h.allocate(), dw10=0x10002, dw11=0x10003),
    ),
    (
        "17: submission queue 2 comes",
        {},
        lambda h: h.run(0, Admin.CREATE_SQ, prp1=h.allocate(), dw10=0x10002, dw11=0x20001),
    ),
    ("17: a completion queue goes", {}, lambda h: [h.create_pair(2), delete_pair(h)]),
    ("17: a completion queue goes", {}, lambda h: [h.add_submission_queue(2, 1), delete_pair(h)]),
    ("17: the head", {}, lambda h: [delete_pair(h), h.write(h.doorbell(1, head=True), 0)]),
    (
        "18: completion queue 1",
        {},
        lambda h: [h.memory.__setitem__(h.pairs[1].cq + 30, 1), read(h)],
    ),
    (
        "18: the shadow",
        {"identify": {"oacs": 0x100}},
        lambda h: h.run(
            0, Admin.DOORBELL_BUFFER_CONFIG, prp1=h.allocate(b"\1" * 16), prp2=h.allocate()
        ),
    ),
    ("22: head 1", {}, lambda h: h.write(h.doorbell(1, head=True), 1)),
    ("23: the id", holding(io()), lambda h: [read(h, cid=7), read(h, cid=7)]),
    ("25: 5 event", {}, lambda h: [h.submit(0, Admin.ASYNC_EVENT_REQUEST) for _ in range(5)]),
    (
        "25: an event request follows",
        {"faults": [admin(Admin.ASYNC_EVENT_REQUEST).fail(spec.INTERNAL_ERROR)]},
        lambda h: [h.run(0, Admin.ASYNC_EVENT_REQUEST) for _ in range(2)],
    ),
    ("26: PRP1", {}, lambda h: read(h, prp1=h.allocate() + 2)),
    ("26: a PRP after", {}, lambda h: read(h, 16, prp2=h.allocate() + 512)),
    ("26: a PRP after", {}, lambda h: read_list(h, [h.allocate(), h.allocate() + 4, h.allocate()])),
    ("26: the list", {}, lambda h: read_list(h, [h.allocate()] * 3, at=4)),
    ("27: PRP2 is 0x1000", {}, lambda h: read(h, prp2=PAGE)),
    ("27: PRP2 is 0x0", {}, lambda h: read(h, prp1=h.allocate() + PAGE - 4)),
    ("28: a PRP list", {}, lambda h: read_list(h, [h.allocate(), 0], at=PAGE - 16)),
    (
        "29: reading",
        with_quirks(list_alignment=512),
        lambda h: read_list(h, [PAGE] * 3, PAGE - 256),
    ),
    ("31: an SGL without", {}, read_sgl),
    ("31: an SGL on the admin", SGL, lambda h: identify(h, 1, flags=0x40, prp2=PAGE)),
    ("31: an SGL descriptor for", SGL, lambda h: read_sgl(h, offset=2)),
    ("31: an SGL descriptor of type", SGL, lambda h: read_sgl(h, kind=0x10)),
    ("31: the SGL has 1024", SGL, lambda h: read_sgl(h, 1024)),
    ("32: 8704 bytes", {"identify": {"mdts": 1}}, lambda h: read(h, 17)),
    (
        "32: 8196 bytes",
        {"identify": {"mdts": 1}},
        lambda h: h.run(0, Admin.GET_LOG_PAGE, prp1=h.allocate(), dw10=2048 << 16 | 1),
    ),
    ("33: the unused", {}, lambda h: discard(h, [1, 1], count=1)),
    ("33: reading", {}, lambda h: h.run(1, Io.DATASET_MANAGEMENT, nsid=1, prp1=h.allocate() + 16)),
    ("34: dword 1 ", {}, lambda h: identify(h, 1, nsid=1)),
    ("34: dword 2 ", {}, lambda h: read(h, dw2=1)),
    ("34: dword 12 ", {}, lambda h: read(h, dw12=1 << 16)),
    ("34: dword 11 ", RESERVABLE, lambda h: h.run(1, Io.RESERVATION_RELEASE, nsid=1, dw11=1)),
    ("34: the access frequency 9", {}, lambda h: read(h, dw13=9)),
    ("34: the access frequency 7", {}, lambda h: h.run(1, Io.WRITE, nsid=1, prp1=PAGE, dw13=7)),
    ("37: 0x800000", {}, lambda h: [h.unmap(MEMORY // 2), read(h, prp1=MEMORY // 2)]),
    ("39: address", with_quirks(address_bits=48), lambda h: read(h, prp1=1 << 48)),
    (
        "43: 5 aborts",
        holding(admin(Admin.ABORT)),
        lambda h: [h.run(0, Admin.ABORT) for _ in range(5)],
    ),
    (
        "44: 0x800000",
        holding(io()),
        lambda h: [read(h, prp1=MEMORY // 2), h.unmap(MEMORY // 2), h.disable()],
    ),
    ("44: the tail", {}, lambda h: [h.disable(), read(h)]),
    ("48: CC.SHN was set before", {}, lambda h: h.write(Register.CC, SHUTDOWN)),
    ("49: a flush", {"identify": {"vwc": 0}}, lambda h: h.run(1, Io.FLUSH, nsid=1)),
    (
        "49: FUA",
        {"namespaces": [Namespace(no_write_cache=True)]},
        lambda h: h.run(1, Io.WRITE, nsid=1, prp1=h.allocate(), dw12=spec.FUA),
    ),
    ("50: Dataset", {"identify": {"oncs": 0}}, lambda h: discard(h, [1])),
    ("50: 2 ranges", {"nvm_identify": {"dmrl": 1}}, lambda h: discard(h, [1, 1])),
    ("50: 9 blocks", {"nvm_identify": {"dmrsl": 8}}, lambda h: discard(h, [9])),
    (
        "51: Write Zeroes for 8704",
        {"nvm_identify": {"wzsl": 1}},
        lambda h: h.run(1, Io.WRITE_ZEROES, nsid=1, dw12=16),
    ),
    ("51: Write Zeroes for", {}, lambda h: h.run(1, Io.WRITE_ZEROES, nsid=1, dw12=1024)),
    ("51: DEAC", {}, lambda h: h.run(1, Io.WRITE_ZEROES, nsid=1, dw12=1 << 25)),
    ("52: APST without", {}, lambda h: apst(h, 1)),
    ("52: APST targets", APST, lambda h: apst(h, 1)),
    ("52: state 2 takes", APST, lambda h: apst(h, 2)),
    ("52: APST goes", APST, lambda h: apst(h, 4)),
    ("53: 2 pages", HMB, lambda h: enable_hmb(h, [2])),
    ("53: a piece", HMB, lambda h: enable_hmb(h, [1, 3])),
    ("53: 4 descriptors", HMB, lambda h: enable_hmb(h, [2] * 4)),
    ("53: the host memory buffer is", HMB, lambda h: [enable_hmb(h), enable_hmb(h)]),
    ("53: another", HMB, lambda h: enable_hmb(h, flags=3)),
    (
        "53: the host memory buffer was",
        HMB,
        lambda h: [enable_hmb(h), overwrite_hmb(h), h.disable()],
    ),
    (
        "53: the host memory buffer was",
        HMB,
        lambda h: [
            enable_hmb(h),
            h.disable(),
            overwrite_hmb(h),
            h.enable(),
            enable_hmb(h, flags=3),
        ],
    ),
    ("55: CNS 2", {"version": (1, 0)}, lambda h: identify(h, 2)),
    ("55: CNS 6 for", {"version": (1, 1)}, lambda h: identify(h, 6)),
    ("55: CNS 3", {"version": (1, 2)}, lambda h: identify(h, 3, nsid=1)),
    ("55: CNS 6 is asked", {}, lambda h: [identify(h, 6), identify(h, 6)]),
    ("57: I/O", {"namespaces": [Namespace(identify={"lbaf": b"\10\0\11"})]}, read),
    ("58: I/O", holding(io()), lambda h: [read(h), h.run(0, Admin.FORMAT, nsid=1)]),
    ("58: I/O", holding(admin(Admin.FORMAT)), lambda h: [h.run(0, Admin.FORMAT, nsid=1), read(h)]),
    ("60: the id is another", with_quirks(shared_tags=True), lambda h: read(h, cid=1)),
    ("60: the id has", with_quirks(skip_cid_gen=True), lambda h: read(h, cid=0x1000)),
    ("60: the ring holds", with_quirks(qdepth_one=True), read),
    ("60: the transfer", with_quirks(stripe_size=PAGE), lambda h: read(h, 2, dw10=7)),
    ("60: this drive must not be asked", with_quirks(forbidden_cns=[3]), lambda h: identify(h, 3)),
    (
        "60: this drive must not be sent",
        with_quirks(no_write_zeroes=True),
        lambda h: h.run(1, Io.WRITE_ZEROES, nsid=1),
    ),
    ("60: this drive must not use", APST | with_quirks(no_apst=True), lambda h: apst(h, 3)),
    ("60: APST targets", APST | with_quirks(no_deepest_ps=True), lambda h: apst(h, 3)),
    (
        "60: the threshold",
        with_quirks(fixed_thresholds_from=0),
        lambda h: h.set_feature(Feature.TEMPERATURE_THRESHOLD, 350),
    ),
    ("61: Arbitration", {}, lambda h: h.set_feature(Feature.ARBITRATION, 8)),
    ("62: CPTPL", RESERVABLE, lambda h: reserve(h, Io.RESERVATION_REGISTER, 1 << 30)),
    ("62: the reserved action", RESERVABLE, lambda h: reserve(h, Io.RESERVATION_RELEASE, 2)),
    ("63: a malformed", OPAL, lambda h: send_tokens(h, b"\xa8")),
    ("63: the last response", OPAL, lambda h: [send_tokens(h, b"\xfa") for _ in range(2)]),
]
CASES = [(False, *case) for case in FROM_RESET] + [(True, *case) for case in FROM_LIVE]


@pytest.mark.parametrize(
    ("live", "expected", "fields", "mistake"),
    CASES,
    ids=[re.sub(r"\W+", "-", case[1].strip()) for case in CASES],
)
def test_a_violation_is_reported(tmp_path, live, expected, fields, mistake):
    with closing(FakeHost(Drive(**fields), tmp_path)) as host:
        if live:
            host.bring_up()
        assert host.model.violations() == []
        mistake(host)
        first, *_ = [*host.model.violations(), "none"]
    assert first.startswith(f"model lab0: rule {expected}")


def test_polling_without_a_sleep_is_reported(tmp_path):
    with closing(FakeHost(Drive(delays=Delays(ready_ms=NEVER)), tmp_path)) as host:
        host.prepare()
        host.write(Register.CC, CC | 1)
        found = []

        def spin():
            for _ in range(1000):
                host.read(Register.CSTS)
            found.extend(host.model.violations())
            return found

        # On a busy machine a round can be slow enough to pass the check, so repeat until one fails.
        host.wait(spin)
    assert "rule 7: CSTS is polled" in found[0]


def test_an_event_is_masked_until_its_log_is_read(tmp_path):
    with closing(FakeHost(Drive(), tmp_path)) as host:
        host.bring_up()
        host.model.post_event(0x020101)
        assert host.run(0, Admin.ASYNC_EVENT_REQUEST) == (0, 0x020101)
        host.model.post_event(0x800001)
        assert host.run(0, Admin.ASYNC_EVENT_REQUEST) is None
        assert host.run(0, Admin.GET_LOG_PAGE, prp1=host.allocate(), dw10=2) == (0, 0x800001)


def test_a_power_cut_loses_only_what_is_not_flushed(tmp_path):
    with closing(FakeHost(Drive(track_write_cache=True), tmp_path)) as host:
        lost = 0
        for seed in range(1, 9):
            host.bring_up()
            page = {"nsid": 1, "prp1": host.allocate(bytes([seed]) * PAGE)}
            host.run(1, Io.WRITE, dw10=0, dw12=7, **page)
            host.run(1, Io.FLUSH, nsid=1)
            host.run(1, Io.WRITE, dw10=8, dw12=7 | spec.FUA, **page)
            host.run(1, Io.WRITE, dw10=16, dw12=7, **page)
            count = host.model.cut_power(seed)
            with (tmp_path / "lab0-n1.img").open("rb") as image:
                assert image.read(2 * PAGE) == bytes([seed]) * 2 * PAGE
                assert image.read(PAGE).count(seed) == PAGE - 512 * count
            assert host.read(Register.CSTS) == 0xFFFFFFFF
            host.model.power_on()
            lost += count
    assert 0 < lost < 64


@pytest.mark.parametrize("enabled", [True, False])
def test_a_queue_can_be_in_the_memory_buffer_once_that_is_enabled(tmp_path, enabled):
    base = 1 << 40
    drive = Drive(pci=Pci(cmb_size=2 << 20), cap=Cap(cmbs=True))
    with closing(FakeHost(drive, tmp_path)) as host:
        assert host.read(Register.CMBSZ) == 0
        host.write(Register.CMBMSC + 4, base >> 32)
        host.write(Register.CMBMSC, 3 if enabled else 1)
        assert (host.read(Register.CMBLOC), host.read(Register.CMBSZ)) == (2, 512 << 12 | 1)
        host.bring_up()
        host.create_pair(2, sq=base + PAGE)
        assert bool(host.model.violations()) != enabled
        host.write(PAGE, int.from_bytes(host.entry(Io.FLUSH, nsid=1), "little"), 64, region=2)
        host.write(host.doorbell(2), 1)
        assert host.reap(2) == ((0, 0) if enabled else None)


@pytest.mark.parametrize(
    ("cc", "arbitration", "expected"),
    [
        (CC, 0, "1234 1234 1234 1234"),
        (CC, 0x0201_0001, "1122 3344 1122 3344"),
        (CC, 7, "1111 2222 3333 4444"),
        (WEIGHTED, 0, "1111 432 432 432 432"),
        (WEIGHTED, 0x0201_0000, "1111 444332 4332 2 2"),
    ],
)
def test_a_backlog_is_served_as_the_arbitration_says(tmp_path, cc, arbitration, expected):
    drive = Drive(cap=Cap(weighted_round_robin=True), completion_queues=1)
    with closing(FakeHost(drive, tmp_path)) as host:
        # The first queue is urgent.
        host.bring_up(cc)
        for queue, priority in enumerate((Priority.LOW, Priority.MEDIUM, Priority.HIGH), 2):
            host.add_submission_queue(queue, 1, priority)
        host.set_feature(Feature.ARBITRATION, arbitration)
        with host.model.record() as record, host.model.not_fetching():
            for queue in (4, 3, 2, 1) * 4:
                host.submit(queue, Io.FLUSH, nsid=1)
            assert host.model.state().backlog == 16
        assert host.model.violations() == []
    assert "".join(str(command.queue) for command in record.io()) == expected.replace(" ", "")


def test_queues_of_one_class_share_its_weight_in_bursts(tmp_path):
    with closing(FakeHost(Drive(cap=Cap(weighted_round_robin=True)), tmp_path)) as host:
        host.bring_up(WEIGHTED)
        for queue, priority in enumerate((Priority.HIGH, Priority.HIGH, Priority.LOW), 2):
            host.add_submission_queue(queue, 1, priority)
        host.set_feature(Feature.ARBITRATION, 0x0300_0001)
        with host.model.record() as record, host.model.not_fetching():
            for queue in (2, 3, 4) * 4:
                host.submit(queue, Io.FLUSH, nsid=1)
    assert [command.queue for command in record.io()] == [2, 2, 3, 3, 4] * 2 + [4, 4]


@pytest.mark.parametrize("persists", [True, False])
def test_a_reservation_outlasts_a_power_cut_only_if_asked_to(tmp_path, persists):
    with closing(FakeHost(Drive(**RESERVABLE), tmp_path)) as host:
        host.bring_up()
        reserve(host, Io.RESERVATION_REGISTER, (2 | persists) << 30, (0, 0xA))
        host.model.register_as(1, 0xB)
        host.model.acquire_as(1, 0xB, Reservation.EXCLUSIVE_ACCESS)
        host.model.cut_power(seed=0)
        host.model.power_on()
        host.bring_up()
        assert read(host) == (spec.RESERVATION_CONFLICT | spec.DNR if persists else 0, 0)


def test_a_protected_namespace_refuses_writes(tmp_path):
    with closing(FakeHost(Drive(namespaces=[Namespace(identify={"nsattr": 1})]), tmp_path)) as host:
        host.bring_up()
        refused = (spec.WRITE_PROTECTED | spec.DNR, 0)
        assert host.run(1, Io.WRITE, nsid=1, prp1=host.allocate()) == discard(host, [1]) == refused
        assert read(host) == host.run(1, Io.FLUSH, nsid=1) == (0, 0)


def test_a_keep_alive_timer_that_expires_is_fatal(tmp_path):
    with closing(FakeHost(Drive(identify={"kas": 1}), tmp_path)) as host:
        host.bring_up()
        assert host.set_feature(Feature.KEEP_ALIVE_TIMER, 60_000) == (0, 0)
        assert host.run(0, Admin.KEEP_ALIVE) == (0, 0)
        assert host.model.state().csts == 1
        host.set_feature(Feature.KEEP_ALIVE_TIMER, 20)
        host.wait(lambda: host.model.state().csts == 3)


def test_a_sanitize_admits_only_some_admin_commands(tmp_path):
    with closing(FakeHost(Drive(identify={"sanicap": 2}), tmp_path)) as host:
        host.bring_up()
        assert host.run(0, Admin.SANITIZE, dw10=4) == (spec.INVALID_FIELD | spec.DNR, 0)
        assert host.run(0, Admin.SANITIZE, dw10=2) == identify(host, 1) == (0, 0)
        assert read(host) == host.run(0, Admin.FORMAT, nsid=1) == (spec.SANITIZE_IN_PROGRESS, 0)
        host.model.finish_sanitize()
        assert read(host) == (0, 0)
