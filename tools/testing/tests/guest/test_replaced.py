# SPDX-License-Identifier: GPL-2.0
"""After `rnvmectl replace`, what people type or script for the C driver keeps its effect.

With DRIVER=nvme nothing is replaced, which shows that these are the C driver's effects.
"""

from dataclasses import replace

import pytest

from lab import installation, udev
from lab.machine import MIB, Controller, Machine, Namespace
from lab.module import RNVME, driver_under_test

HOST, PASSED = "0000:01:00.0", "0000:02:00.0"
MACHINE = Machine(
    [
        Controller("host", [Namespace(size=MIB)]),
        Controller("passed", [Namespace(size=MIB)], {"use-intel-id": True}),
    ],
    cmdline=["nvme_core.admin_timeout=77", "nvme_core.max_retries=9", "rnvme.max_retries=2"],
)
SETTINGS = "/etc/modprobe.d/site.conf"
UNLOADABLE = "/etc/modprobe.d/unloadable.conf"
REPLACEMENT = "/etc/modprobe.d/rnvme-replaces-nvme.conf"
VFIO = "options vfio-pci ids=8086:5845\noptions vfio enable_unsafe_noiommu_mode=1\n"
IS_RNVME = driver_under_test() == RNVME

needs_rnvme = pytest.mark.rnvme_only("it is about rnvme's own name")


def replaced(guest):
    if not IS_RNVME:
        guest.run("rm", "-f", "/etc/modprobe.d/lab.conf")
    elif not guest.glob(REPLACEMENT):
        installation.install(guest)
        guest.run("rnvmectl", "replace")
    return guest


@pytest.fixture
def guest(boot):
    guest = replaced(boot(MACHINE))
    yield guest
    if guest.vm.running:
        guest.run("rm", "-f", SETTINGS, UNLOADABLE, "/tmp/ran")
        guest.run("rmmod", "nvme", "nvme_core", "rnvme", "vfio_pci", check=False)


@pytest.fixture(params=["loads", pytest.param("fails", marks=needs_rnvme)])
def is_rust(request, guest):
    """Whether rnvme is to have the drives. When it fails to load, the C driver is."""
    if request.param == "fails":
        guest.allow_warnings("invalid for parameter")
        guest.write(UNLOADABLE, "options rnvme io_queue_depth=1\n")
    return IS_RNVME and request.param == "loads"


def drivers(guest):
    links = (f"/sys/bus/pci/devices/{address}/driver" for address in (HOST, PASSED))
    return [guest.realpath(it).rpartition("/")[2] if guest.glob(it) else None for it in links]


def runs_rust(guest):
    return bool(guest.glob("/sys/class/nvme/nvme*/last_reset_cause"))


def of_disk(guest, file):
    [path] = guest.glob(f"/sys/bus/pci/devices/{HOST}/nvme/*/nvme*n1/{file}")
    return guest.read(path)


def ask_as_udev_does(guest):
    alias = guest.read(f"/sys/bus/pci/devices/{HOST}/modalias")
    guest.run("modprobe", "--use-blacklist", alias, check=False)


@pytest.mark.kernel_option("VFIO_NOIOMMU", True)
def test_a_softdep_gives_vfio_its_drive_first(guest, is_rust):
    guest.allow_warnings("vfio-noiommu")
    guest.write(SETTINGS, f"softdep nvme pre: vfio-pci\n{VFIO}")
    guest.run("modprobe", "nvme")
    assert (drivers(guest), runs_rust(guest)) == (["nvme", "vfio-pci"], is_rust)


@pytest.mark.parametrize("module", ["nvme", "nvme_core"])
def test_an_install_command_runs_once_before_the_drives_are_taken(guest, is_rust, module):
    command = f"echo /dev/nvme* >>/tmp/ran; /sbin/modprobe --ignore-install {module} $CMDLINE_OPTS"
    guest.write(SETTINGS, f"install {module} {command}\n")
    guest.run("modprobe", "nvme")
    assert (drivers(guest), runs_rust(guest)) == (["nvme", "nvme"], is_rust)
    assert guest.read("/tmp/ran") == "/dev/nvme*"


def test_a_line_that_hides_the_drives_hides_them(guest, is_rust):
    for line in (
        "blacklist nvme",
        "install nvme /bin/true",
        "install nvme /bin/false",
        "install nvme_core /bin/false",
    ):
        guest.write(SETTINGS, f"{line}\n")
        guest.run("modprobe", "nvme_core", check=False)
        ask_as_udev_does(guest)
        assert drivers(guest) == [None, None], line
        guest.run("rmmod", "nvme_core", "rnvme", check=False)
    guest.write(SETTINGS, "")
    ask_as_udev_does(guest)
    assert (drivers(guest), runs_rust(guest)) == (["nvme", "nvme"], is_rust)


def test_options_lines_and_the_command_line_count(guest, is_rust):
    guest.write(SETTINGS, "options nvme io_queue_depth=32\noptions nvme-core io_timeout=44\n")
    guest.run("modprobe", "nvme")
    assert runs_rust(guest) == is_rust
    assert of_disk(guest, "queue/io_timeout") == "44000"
    assert of_disk(guest, "../sqsize") == "31"
    assert guest.read("/sys/module/nvme_core/parameters/admin_timeout") == "77"
    assert guest.read("/sys/module/nvme_core/parameters/max_retries") == ("2" if is_rust else "9")


def test_a_typed_parameter_counts_until_the_next_load(guest):
    quirks = "8086:5845:bogus_nid"
    guest.write(SETTINGS, "options nvme poll_queues=0\n")
    guest.run("modprobe", "nvme", "poll_queues=2", "noacpi", f"quirks={quirks}")
    assert of_disk(guest, "queue/io_poll") == "1"
    assert guest.read("/sys/module/nvme/parameters/quirks") == quirks
    assert guest.read("/sys/module/nvme/parameters/noacpi") == "Y"

    guest.write(SETTINGS, "")
    guest.run("rmmod", "nvme")
    assert drivers(guest) == [None, None]
    guest.run("modprobe", "nvme")
    assert of_disk(guest, "queue/io_poll") == "0"
    assert guest.read("/sys/module/nvme/parameters/quirks") == ""
    assert guest.read("/sys/module/nvme/parameters/noacpi") == "N"


def test_modprobe_loads_and_removes_the_two_modules(guest):
    guest.run("modprobe", "nvme_core", "io_timeout=44")
    assert drivers(guest) == [None, None]
    guest.run("modprobe", "nvme")
    assert of_disk(guest, "queue/io_timeout") == "44000"
    guest.run("modprobe", "--remove", "nvme")
    assert installation.loaded_modules(guest) == ["rnvme"]
    assert not guest.glob("/sys/class/nvme*")
    assert drivers(guest) == [None, None]


def test_the_module_stays_while_a_node_is_open(guest):
    guest.run("modprobe", "nvme")
    for node in ("/dev/nvme0", "/dev/nvme0n1", "/dev/ng0n1"):
        for command in ("modprobe --remove nvme", "rmmod nvme"):
            result = guest.run("sh", "-c", f"{command} <{node}", check=False)
            assert "in use" in result.stderr, (command, node)
    assert drivers(guest) == ["nvme", "nvme"]
    guest.run("modprobe", "--remove", "nvme")


def test_the_timeout_is_set_in_sysfs_and_a_drive_is_bound_by_hand(guest):
    timeout, bus = "/sys/module/nvme_core/parameters/io_timeout", "/sys/bus/pci/drivers/nvme"
    override = f"/sys/bus/pci/devices/{HOST}/driver_override"
    guest.run("modprobe", "nvme")
    assert guest.read(timeout) == "30"
    guest.write(timeout, "240\n")
    assert guest.realpath(f"{bus}/module") == "/sys/module/nvme"

    guest.write(f"{bus}/unbind", HOST)
    assert drivers(guest) == [None, "nvme"]
    guest.write(override, "nvme")
    guest.write(f"{bus}/bind", HOST)
    guest.write(override, "\n")
    guest.vm.wait_until(lambda: len(guest.glob("/dev/ng*")) == 2, "the disk")
    assert (guest.read(timeout), of_disk(guest, "queue/io_timeout")) == ("240", "240000")


@needs_rnvme
def test_sysfs_has_every_parameter_of_c_with_its_default_and_mode(guest):
    def parameters():
        guest.run("modprobe", "nvme")
        files = [
            it
            for name in ("nvme", "nvme_core")
            for it in guest.glob(f"/sys/module/{name}/parameters/*")
        ]
        modes = guest.run("stat", "--format=%a", *files).stdout.split()
        found = (
            runs_rust(guest),
            dict(zip(files, zip(map(guest.read, files), modes, strict=True), strict=True)),
        )
        guest.run("modprobe", "--remove", "nvme", "rnvme")
        return found

    guest.write(SETTINGS, "options nvme_core multipath=N iopolicy=queue-depth\n")
    was_rust, ours = parameters()
    guest.allow_warnings("invalid for parameter")
    guest.write(UNLOADABLE, "options rnvme io_queue_depth=1\n")
    retries = {"/sys/module/nvme_core/parameters/max_retries": ("9", "644")}
    assert was_rust
    assert parameters() == (False, ours | retries)


@needs_rnvme
def test_its_own_name_loads_it_and_its_own_settings_override(guest):
    guest.write(SETTINGS, "options nvme poll_queues=2 write_queues=1\n")
    guest.run("modprobe", "rnvme", "poll_queues=1", "max_queues=1")
    assert (drivers(guest), runs_rust(guest)) == (["nvme", "nvme"], True)
    expected = {"poll_queues": "1", "write_queues": "1", "max_queues": "1", "admin_timeout": "77"}
    assert {it: guest.read(f"/sys/module/rnvme/parameters/{it}") for it in expected} == expected
    guest.run("modprobe", "--remove", "rnvme")
    assert not installation.loaded_modules(guest)


@needs_rnvme
def test_the_tools_know_rnvme_under_the_other_name(guest):
    guest.run("modprobe", "nvme")
    guest.write("/sys/bus/pci/drivers/nvme/unbind", PASSED)
    assert f"rnvme has {PASSED}" in guest.run("rnvmectl", "move", PASSED, "rnvme").stdout
    assert guest.read(f"/sys/bus/pci/devices/{PASSED}/driver_override") == "(null)"
    _, *rows = guest.run("rnvmectl", "list").stdout.splitlines()
    assert [row.split()[1] for row in rows] == ["rnvme", "rnvme"]


@needs_rnvme
def test_the_settings_file_of_an_earlier_version_still_gives_the_drives(guest, is_rust):
    current, script = guest.read(REPLACEMENT), "/usr/lib/rnvme/take-over.sh"
    earlier = "".join(
        f"install {name} {script} || /sbin/modprobe --ignore-install {name} $CMDLINE_OPTS\n"
        for name in ("nvme_core", "nvme")
    )
    guest.write(REPLACEMENT, earlier)
    ask_as_udev_does(guest)
    guest.write(REPLACEMENT, f"{current}\n")
    assert (drivers(guest), runs_rust(guest)) == (["nvme", "nvme"], is_rust)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("module_blacklist=nvme", [None, None]),
        pytest.param("modprobe.blacklist=nvme", [None, None], marks=pytest.mark.full),
        pytest.param("module_blacklist=nvme_core", [None, None], marks=pytest.mark.full),
        ("module_blacklist=rnvme", ["nvme", "nvme"]),
    ],
)
def test_the_kernels_command_line_keeps_a_module_out(boot, option, expected):
    guest = boot(replace(MACHINE, cmdline=[option]))
    guest.allow_warnings("is blacklisted")
    # rnvmectl runs in an earlier boot, whose command line lacks the option.
    guest.run("mount", "--bind", "/dev/null", "/proc/cmdline")
    replaced(guest)
    guest.run("umount", "/proc/cmdline")
    with udev.running(guest):
        guest.run("udevadm", "trigger", "--action=add", "--attr-match=class=0x010802")
        udev.settle(guest)
    assert (drivers(guest), runs_rust(guest)) == (expected, False)
