# SPDX-License-Identifier: GPL-2.0
"""The tracepoints have the C driver's fields, and trace-cmd can show them."""

import re

import pytest

from lab import klog, passthrough
from lab.drivers import Driver, under_both
from lab.machine import Machine
from lab.module import C_DRIVER

MACHINE = Machine(kernel="debug", cpus=1)
TRACING = "/sys/kernel/tracing"
EVENTS = ("nvme_setup_cmd", "nvme_complete_rq", "nvme_async_event")
READ = "dd if=/dev/nvme0n1 of=/dev/null iflag=direct bs=4096 skip=4096 count=1"
# A temperature threshold below the temperature makes the drive report.
ALARM = "nvme set-feature /dev/nvme0 -f 0xb -V 0x1ff && nvme set-feature /dev/nvme0 -f 4 -V 280"


@pytest.fixture
def guest(boot):
    return boot(MACHINE)


def fields(guest):
    formats = (guest.read(f"{TRACING}/events/nvme/{event}/format") for event in EVENTS)
    return [re.findall("field:.*", text) for text in formats]


def record(guest, script):
    """Return the events of a script as trace-cmd shows them, which it does from their formats."""
    guest.run("trace-cmd", "start", *(f"-envme:{event}" for event in EVENTS))
    guest.run("sh", "-c", script)
    guest.run("trace-cmd", "stop")
    guest.run("trace-cmd", "extract", "-o", "/tmp/trace.dat")
    guest.run("trace-cmd", "reset")
    return re.findall(
        r"(nvme_\w+): +(.*)", guest.run("trace-cmd", "report", "/tmp/trace.dat").stdout
    )


def test_the_fields_are_those_of_c(guest):
    ours, theirs = under_both(guest, lambda _: fields(guest))
    assert any("cdw10[24]" in field for field in theirs[0])
    assert ours == theirs


@pytest.mark.rnvme_only("trace-cmd cannot apply the C driver's formats")
@pytest.mark.kernel_option("FAULT_INJECTION", True)
def test_trace_cmd_shows_a_retried_read_and_an_event(guest):
    guest.allow_warnings(*klog.IO_ERRORS)
    with Driver(guest).loaded():
        for name, value in {"verbose": 0, "status": 6, "dont_retry": 0, "probability": 100}.items():
            guest.write(f"/sys/kernel/debug/nvme0n1/fault_inject/{name}", str(value))
        events = record(guest, f"{READ} && {ALARM}")

    origin = r"nvme0: disk=nvme0n1, qid=1, cmdid=(\d+)"
    block = "00 80 00 00 00 00 00 00 07 00"
    sent = rf"{origin}, nsid=1, flags=0x0, meta=0x0, cmd=\(nvme_cmd_read cdw10={block}( 00){{14}}\)"
    expected = [
        ("nvme_setup_cmd", sent),
        ("nvme_complete_rq", f"{origin}, res=(0x)?0, retries=0, flags=0x0, status=0x6"),
        ("nvme_setup_cmd", sent),
        ("nvme_complete_rq", f"{origin}, res=(0x)?0, retries=1, flags=0x0, status=(0x)?0"),
    ]
    on_the_disk = [event for event in events if "disk=" in event[1]]
    matches = [
        re.fullmatch(f"{name} {pattern}", " ".join(event))
        for (name, pattern), event in zip(expected, on_the_disk, strict=True)
    ]
    assert all(matches), events
    first, first_back, second, second_back = (match[1] for match in matches)
    assert first == first_back != second == second_back
    assert ("nvme_async_event", "nvme0: NVME_AEN=0x020101 [NVME_AER_SMART]") in events
    assert any(re.match(r"nvme0: qid=0, .*nvme_admin_set_features", text) for _, text in events)


@pytest.mark.rnvme_only("trace-cmd cannot apply the C driver's formats")
def test_passthrough_without_a_request_is_traced(guest):
    read = "--ioengine=io_uring_cmd --nonvectored=1 --fixedbufs --rw=read --size=4k --thread"
    with Driver(guest).loaded() as driver:
        events = record(guest, f"fio --name=job --filename=/dev/ng0n1 {read}")
        passthrough.wait_for_last_close(driver)
    (_, sent), (_, back) = (event for event in events if "disk=nvme0n1" in event[1])
    command_id = re.search(r"cmdid=(\d+), .*nvme_cmd_read", sent)[1]
    assert re.search(f"cmdid={command_id}, .*flags=0x2, status=(0x)?0$", back)


@pytest.mark.rnvme_only("it needs both drivers")
def test_the_events_of_both_drivers_can_be_there_at_once(guest):
    with Driver(guest, C_DRIVER).loaded():
        with Driver(guest).loaded(beside=1):
            guest.write(f"{TRACING}/events/nvme/enable", "1")
            guest.run("sh", "-c", READ)
            assert "disk=nvme0n1" in guest.read(f"{TRACING}/trace")
            guest.write(f"{TRACING}/events/nvme/enable", "0")
        assert len(fields(guest)) == len(EVENTS)
