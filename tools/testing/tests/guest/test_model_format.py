# SPDX-License-Identifier: GPL-2.0
"""Format NVM, concurrent with I/O and with other Formats."""

import pytest

from lab import passthrough
from lab.dut import ANY_WARNING, PAGE, QUIET
from lab.in_guest.passthrough.abi import BIG_RING, Command, Request
from lab.in_guest.passthrough.script import Step
from lab.machine import MIB
from lab.model import Admin, Namespace, admin
from lab.model.spec import INTERNAL_ERROR

LARGE_BLOCKS = 1
IDENTIFY_NAMESPACE = admin(Admin.IDENTIFY, 0)


def with_namespaces(plug, count, **fields):
    namespaces = [Namespace(nsid, 32 * MIB) for nsid in range(1, count + 1)]
    return plug(namespaces=namespaces, identify={"nn": 64}, **fields)


def start_format(dut, nsid=1, lbaf=LARGE_BLOCKS):
    options = (f"--namespace-id={nsid}", f"--lbaf={lbaf}", "--force")
    return dut.guest.start("nvme", "format", dut.node, *options)


def start_read(dut, nsid=1):
    """Start a read, and return once it waits in the kernel."""
    place = (f"if={dut.driver.disk(nsid=nsid).path}", f"skip={QUIET // PAGE}", f"bs={PAGE}")
    job = dut.guest.start("dd", *place, "count=1", "iflag=direct", "of=/dev/null")

    def has_arrived():
        state = dut.guest.read(f"/proc/{job.pid}/stat").split()[2]
        place = dut.guest.read(f"/proc/{job.pid}/wchan")
        return state == "Z" or "queue_enter" in place

    dut.wait_until(has_arrived, "the read")
    return job


@pytest.mark.rnvme_only("C hangs now and then")
def test_more_formats_at_once_than_there_are_tags(plug):
    dut = with_namespaces(plug, 40)
    script = (
        "import concurrent.futures as f, ctypes, os, struct, sys\n"
        "fd = os.open(sys.argv[1], os.O_RDWR)\n"
        "def run(nsid):\n"
        "    command = bytearray(struct.pack('<B3xI32xI28x', 0x80, nsid, 1))\n"
        "    pointer = (ctypes.c_char * len(command)).from_buffer(command)\n"
        f"    return ctypes.CDLL(None).ioctl(fd, ctypes.c_ulong({Request.ADMIN_CMD}), pointer)\n"
        "sys.exit(any(f.ThreadPoolExecutor(40).map(run, range(1, 41))))"
    )
    with dut.loaded():
        # The first takes long enough for all the others to queue up.
        dut.model.inject(admin(Admin.FORMAT).delay(1000))
        dut.guest.run("python3", "-I", "-S", "-c", script, dut.node)
        sizes = dut.guest.read_all("/sys/block/nvme*/queue/logical_block_size")
        assert list(sizes.values()) == ["4096"] * 40
        dut.reset()


@pytest.mark.rnvme_only("C's scan waits for a tag like any user")
def test_a_scan_does_not_wait_behind_users_commands(plug):
    dut = plug(effects=[(0xC0, 1)], faults=[admin(0xC0).hold(None)])
    script = 'for _ in $(seq 32); do nvme admin-passthru "$0" --opcode=0xc0 & done; wait'
    with dut.loaded(admin_timeout=3600):
        users = dut.guest.start("sh", "-c", script, dut.node)

        def all_wait():
            places = dut.guest.read_all("/proc/[0-9]*/wchan").values()
            return sum("blk_mq_get_tag" in it for it in places) + len(dut.model.state().held) == 32

        dut.wait_until(all_wait, "all commands")
        dut.model.change(namespaces=[Namespace(1), Namespace(2)])
        dut.driver.wait_for_disk(nsid=2)
        dut.model.clear_faults()
        dut.model.release()
        users.wait()


@pytest.mark.rnvme_only("C resumes I/O before it has identified the namespace")
@pytest.mark.parametrize(
    "way",
    [
        {"request": Request.ADMIN_CMD},
        {"request": Request.URING_ADMIN, "ring": BIG_RING},
        {"request": Request.ADMIN_CMD, "timeout_ms": 100},
    ],
    ids=["ioctl", "io_uring", "abandoned"],
)
def test_io_waits_until_the_new_blocks_are_known(plug, way):
    dut = plug()
    command = Command(**way, node="ctrl", opcode=Admin.FORMAT, nsid=1, cdw10=LARGE_BLOCKS)
    with dut.loaded() as record:
        dut.model.inject(IDENTIFY_NAMESPACE.hold())
        finish = passthrough.start(dut.driver, {"ctrl": dut.node}, [Step(command)])
        dut.wait_for_held()
        reader = start_read(dut)
        dut.model.release()
        reader.wait()
        finish()
        passthrough.wait_for_last_close(dut.driver)
    assert [(it.lba, it.blocks) for it in record.io() if it.lba > 64] == [(QUIET // PAGE, 1)]


@pytest.mark.rnvme_only("C does not identify its namespaces before I/O resumes")
@pytest.mark.parametrize("pause", ["format", "reset"])
def test_a_disk_that_is_waited_for_goes_on_before_the_others_are_looked_at(plug, pause):
    dut = with_namespaces(plug, 8)
    with dut.loaded():
        # The first is held until the read waits, and the third until the read has ended.
        dut.model.inject(IDENTIFY_NAMESPACE.hold(), IDENTIFY_NAMESPACE.hold().after(1))
        reset = ("nvme", "reset", dut.node)
        job = start_format(dut) if pause == "format" else dut.guest.start(*reset)
        dut.wait_for_held()
        reader = start_read(dut, nsid=8)
        dut.model.release()
        reader.wait()
        dut.wait_for_held()
        dut.model.release()
        job.wait()


def test_what_root_has_set_outlasts_a_format(plug):
    dut = plug()
    with dut.loaded():
        dut.guest.write(f"{dut.disk.sysfs}/queue/rotational", "1")
        start_format(dut).wait()
        assert (dut.limit("logical_block_size"), dut.limit("rotational")) == (4096, 1)


@pytest.mark.rnvme_only("C goes on with the old block size")
@pytest.mark.parametrize("is_cut_short", [False, True], ids=["completed", "reset"])
def test_a_disk_whose_new_blocks_cannot_be_learnt_is_cut_off_alone(plug, is_cut_short):
    dut = with_namespaces(plug, 2)
    dut.guest.allow_warnings(ANY_WARNING)
    with dut.loaded() as record:
        disks = dut.driver.disks()
        dut.model.inject(admin(Admin.FORMAT).hold())
        formatter = start_format(dut)
        dut.wait_for_held()
        readers = [start_read(dut, nsid) for nsid in disks]
        dut.model.inject(IDENTIFY_NAMESPACE.fail(INTERNAL_ERROR, times=None))
        if is_cut_short:
            dut.reset()
        else:
            dut.model.release()
        formatter.wait(check=False)
        assert [job.wait(check=False).status for job in readers] == [1, 0]
        dut.model.clear_faults()
        dut.driver.wait_for_disk()
    assert [it.nsid for it in record.io() if it.lba > 64] == [2]


def test_a_file_system_with_its_journal_next_door_does_not_hang_a_format(plug):
    namespaces = [Namespace(nsid, 32 * MIB, uuid=bytes([nsid] * 16)) for nsid in (1, 2)]
    dut = plug(namespaces=namespaces)
    guest = dut.guest
    guest.allow_warnings(ANY_WARNING)
    with dut.loaded():
        data, journal = (disk.path for disk in dut.driver.disks().values())
        guest.run("mkfs.ext4", "-qF", "-b4096", "-Ojournal_dev", journal)
        guest.run("mkfs.ext4", "-qF", "-b4096", f"-Jdevice={journal}", data)
        guest.run("mount", data, "/mnt")
        dut.model.inject(admin(Admin.FORMAT).hold())
        formatter = start_format(dut, lbaf=0)
        dut.wait_for_held()
        dut.model.change(namespaces=[Namespace(1, 32 * MIB, uuid=bytes([9] * 16)), namespaces[1]])
        dut.model.release()
        formatter.wait()
        guest.run("umount", "/mnt")
