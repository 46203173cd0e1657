# SPDX-License-Identifier: GPL-2.0
"""An installed rnvme: which driver gets the drives, with which settings, and rnvmectl."""

import json
import lzma
import random
import re

import pytest

from lab import installation, kernel, module, udev
from lab.machine import KIB, MIB, Controller, Machine, Namespace

pytestmark = pytest.mark.rnvme_only("it needs both drivers")

FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"
MACHINE = Machine(
    [Controller(serial, [Namespace(size=16 * MIB)]) for serial in ("first", "second")],
    cmdline=["nvme_core.io_timeout=77", "nvme_core.max_retries=9", "rnvme.max_retries=2"],
)
SETTINGS = "/etc/modprobe.d/mine.conf"
FSTAB = "/etc/fstab"
DISCOVERY = "/etc/nvme/discovery.conf"
MODULE = "/lib/modules/*/updates/rnvme.ko*"


@pytest.fixture
def guest(boot):
    guest = boot(MACHINE)
    installation.install(guest)
    yield guest
    if guest.vm.running:
        unload(guest)
        guest.run("rm", "-f", SETTINGS, FSTAB, DISCOVERY)
        if guest.glob("/etc/modprobe.d/rnvme*"):
            guest.run("rnvmectl", "restore")


def unload(guest):
    guest.run("rmmod", "nvme", "nvme_core", "rnvme", check=False)
    for address in (FIRST, SECOND):
        guest.write(f"/sys/bus/pci/devices/{address}/driver_override", "\n")


def drivers(guest):
    return [installation.driver_of(guest, address) for address in (FIRST, SECOND)]


def coldplug(guest):
    """Let udev load what it would load at boot, and return the modules that it has."""
    unload(guest)
    guest.run("udevadm", "control", "--reload")
    guest.run("udevadm", "trigger", "--action=add", "--attr-match=class=0x010802")
    udev.settle(guest)
    return installation.loaded_modules(guest)


def test_only_replacing_gives_it_the_drives_and_c_steps_in_when_it_cannot(guest):
    with udev.running(guest):
        assert coldplug(guest) == ["nvme", "nvme_core"]
        assert "module_blacklist=rnvme" in guest.run("rnvmectl", "replace").stdout
        assert drivers(guest) == ["nvme", "nvme"]
        assert coldplug(guest) == ["nvme", "nvme_core", "rnvme"]
        assert drivers(guest) == ["rnvme", "rnvme"]
        assert (
            "rnvmectl restore" in guest.run("rnvmectl", "move", FIRST, "nvme", check=False).stderr
        )

        guest.allow_warnings("invalid for parameter")
        for setting in ("io_queue_depth=1", "beside=1"):
            guest.write(SETTINGS, f"options rnvme {setting}\n")
            coldplug(guest)
            assert drivers(guest) == ["nvme", "nvme"], setting

        guest.write(SETTINGS, "")
        guest.run("rnvmectl", "restore")
        assert coldplug(guest) == ["nvme", "nvme_core"]


def test_it_takes_over_where_modprobe_heeds_blacklists_and_gives_way_again(guest):
    guest.run("rnvmectl", "replace")
    guest.run("env", "MODPROBE_OPTIONS=-qb", "modprobe", "nvme")
    assert drivers(guest) == ["rnvme", "rnvme"]

    # The way back needs no boot if no disk is in use.
    guest.run("rnvmectl", "restore")
    guest.run("sh", "-ec", "modprobe -r nvme; modprobe nvme")
    assert drivers(guest) == ["nvme", "nvme"]
    guest.run("rnvmectl", "move", SECOND, "rnvme")
    assert drivers(guest) == ["nvme", "rnvme"]


def test_the_settings_of_c_count_unless_rnvme_has_its_own(guest):
    guest.allow_warnings("unknown parameter 'nonsense'")
    guest.write(
        SETTINGS,
        "options rnvme io_queue_depth=64 nonsense=;touch${IFS}/tmp/ran\n"
        "options nvme io_queue_depth=32 poll_queues=1 write_queues=1\n"
        "options nvme-core default_ps_max_latency_us=0 multipath=N\n",
    )
    guest.run("modprobe", "rnvme", "write_queues=2")
    expected = {
        "io_timeout": "77",
        "max_retries": "2",
        "io_queue_depth": "64",
        "poll_queues": "1",
        "write_queues": "2",
        "default_ps_max_latency_us": "0",
        "multipath": "N",
    }
    assert {it: guest.read(f"/sys/module/rnvme/parameters/{it}") for it in expected} == expected
    assert not guest.glob("/tmp/ran")


def test_a_drive_is_moved_there_and_back_with_its_data(guest):
    guest.run("modprobe", "nvme")
    [disk] = guest.glob(f"/sys/bus/pci/devices/{SECOND}/nvme/*/nvme*n1")
    disk, data = disk.rpartition("/")[2], random.randbytes(8 * KIB)
    guest.write_direct(f"/dev/{disk}", 0, data)

    assert "as nvme1000" in guest.run("rnvmectl", "move", disk, "rnvme").stdout
    assert guest.read_direct("/dev/nvme1000n1", 0, len(data)) == data
    _, first, second = (line.split() for line in guest.run("rnvmectl", "list").stdout.splitlines())
    assert first[:2] == [FIRST, "nvme"]
    assert second == [SECOND, "rnvme", "nvme1000", "nvme1000n1", "QEMU", "NVMe", "Ctrl"]

    guest.run("rnvmectl", "move", "/dev/nvme1000", "nvme")
    assert drivers(guest) == ["nvme", "nvme"]
    assert guest.read(f"/sys/bus/pci/devices/{SECOND}/driver_override") == "(null)"


def test_the_usual_tools_show_a_moved_drive(guest):
    def by_path():
        udev.settle(guest)
        return {it: guest.realpath(it) for it in guest.glob("/dev/disk/by-path/*nvme*")}

    def scanned():
        return [it.split()[0] for it in guest.run("smartctl", "--scan").stdout.splitlines()]

    link = f"/dev/disk/by-path/pci-{SECOND}-nvme-1"
    with udev.running(guest):
        guest.run("modprobe", "nvme")
        under_c = by_path()
        guest.run("rnvmectl", "move", SECOND, "rnvme")
        assert link in under_c
        assert by_path() == under_c | {link: "/dev/nvme1000n1"}

        listed = json.loads(guest.run("nvme", "list", "--output-format=json").stdout)["Devices"]
        assert sorted(it["SerialNumber"] for it in listed) == ["first", "second"]
        assert scanned()[1:] == ["/dev/nvme99"]
        assert guest.realpath("/dev/nvme99") == "/dev/nvme1000"
        guest.run("rmmod", "rnvme")
        udev.settle(guest)
        assert not guest.glob("/dev/nvme9*")


def test_replacing_keeps_nvme_core_where_a_target_is_configured(guest):
    guest.write(DISCOVERY, "# --transport=<trtype>\n--transport=tcp --traddr=127.0.0.1\n")
    guest.write(FSTAB, "/dev/nvme0n1 /home ext4 defaults 0 2\n")
    assert "names /dev/nvme0n1" in guest.run("rnvmectl", "replace", check=False).stderr
    guest.write(FSTAB, "")
    assert f"because {DISCOVERY} names a target" in guest.run("rnvmectl", "replace").stdout

    guest.write(SETTINGS, "options nvme io_queue_depth=32\n")
    guest.run("modprobe", "nvme", "io_queue_depth=16")
    assert drivers(guest) == ["rnvme", "rnvme"]
    assert guest.read("/sys/class/nvme/nvme1001/sqsize") == "15"
    assert guest.read("/sys/block/nvme1001n1/queue/io_timeout") == "77000"
    assert "rnvmectl restore" in guest.run("rnvmectl", "move", FIRST, "nvme", check=False).stderr
    guest.run("modprobe", "--remove", "rnvme")
    assert installation.loaded_modules(guest) == ["nvme_core"]

    guest.allow_warnings("invalid for parameter")
    guest.write(SETTINGS, "options rnvme io_queue_depth=1\n")
    guest.run("modprobe", "nvme")
    assert drivers(guest) == ["nvme", "nvme"]


@pytest.mark.full
def test_only_an_option_changes_the_mode_of_a_replacement(guest):
    def first_controller_after(*options):
        said = guest.run("rnvmectl", "replace", *options).stdout
        guest.run("modprobe", "nvme")
        name = guest.glob("/sys/class/nvme/*")[0].rpartition("/")[2]
        # rnvme stays loaded, with what the stand-in has set.
        guest.run("rmmod", "nvme", "nvme_core")
        return name, said

    assert first_controller_after("--fabrics")[0] == "nvme1000"
    assert first_controller_after()[0] == "nvme1000"
    assert first_controller_after("--no-fabrics")[0] == "nvme0"
    guest.write(DISCOVERY, "-t tcp -a 127.0.0.1\n")
    name, said = first_controller_after()
    assert (name, "run 'rnvmectl replace --fabrics'" in said) == ("nvme0", True)


def test_a_drive_is_found_however_its_name_is_typed(guest):
    guest.run("modprobe", "nvme")
    [controller] = guest.glob(f"/sys/bus/pci/devices/{SECOND}/nvme/*")
    name = controller.rpartition("/")[2]
    [disk] = guest.glob(f"{controller}/nvme*n1")
    forms = [
        *("2:0.0", "0:2:00.0", "02:00.0 ", f" {SECOND}\r", f"{name}\n", f"/dev/{name} "),
        *(f"/sys/bus/pci/devices/{SECOND}/", f"/sys/class/nvme/{name}", controller, disk),
    ]
    script = "import sys; from common.drive import function_of as f"
    script += "; print(*(f(name).name for name in sys.argv[1:]))"
    found = guest.run("env", "PYTHONPATH=/usr/lib/rnvme/tools", "python3", "-c", script, *forms)
    assert found.stdout.split() == [SECOND] * len(forms)
    assert f"nvme has {SECOND}" in guest.run("rnvmectl", "move", "2:0.0 ", "NVMe ").stdout


def test_a_drive_in_use_and_other_devices_are_refused(guest):
    guest.run("modprobe", "nvme")
    guest.run("sh", "-c", "mkswap /dev/nvme0n1 && swapon /dev/nvme0n1")
    for name, reason in (
        ("nvme0", "in use for swap"),
        ("00:1F.0", "is not an NVMe drive"),
        ("nvme7", "names no drive on PCI: give an address such as 01:00.0"),
    ):
        result = guest.run("rnvmectl", "move", name, "rnvme", check=False)
        assert (result.status, reason in result.stderr) == (2, True), result
    guest.run("swapoff", "/dev/nvme0n1")
    assert drivers(guest) == ["nvme", "nvme"]


def test_it_explains_what_is_missing(guest):
    assert "ok  CONFIG_RUST is on." in guest.run("rnvmectl", "explain").stdout
    [path] = guest.glob(MODULE)
    guest.run("mv", path, "/tmp/aside")
    explained, refused = (guest.run("rnvmectl", it, check=False) for it in ("explain", "replace"))
    guest.run("mv", "/tmp/aside", path)
    assert (explained.status, refused.status) == (1, 2)
    assert "NO  rnvme is not installed" in explained.stdout
    assert "run 'sudo rnvmectl build'" in explained.stdout
    assert not guest.glob("/etc/modprobe.d/rnvme*")


def test_a_module_for_another_build_of_the_kernel_is_refused(guest):
    [path] = guest.glob(MODULE)
    build = guest.read("/proc/sys/kernel/version").encode()
    other = module.snapshot(kernel.ensure(MACHINE.kernel)).replace(build, b"#X" + build[2:])
    ours = guest.read_bytes(path)
    guest.write(
        path,
        lzma.compress(other, check=lzma.CHECK_CRC32, preset=0) if path.endswith(".xz") else other,
    )
    guest.run("modprobe", "nvme")
    guest.allow_warnings("built for another build of this kernel")
    refused = guest.run("rnvmectl", "move", FIRST, "rnvme", check=False)
    guest.write(path, ours)
    assert "It is for the build '#X" in refused.stderr
    assert drivers(guest) == ["nvme", "nvme"]


def test_it_explains_a_module_that_is_loaded_and_not_installed(guest):
    [path] = guest.glob(MODULE)
    aside = f"/tmp/{path.rpartition('/')[2]}"
    guest.run("mv", path, aside)
    guest.run("insmod", aside)
    explained, refused = (guest.run("rnvmectl", it, check=False) for it in ("explain", "replace"))
    guest.run("mv", aside, path)
    assert (explained.status, refused.status) == (0, 2)
    assert f"rnvme is loaded, and has {FIRST}, {SECOND}." in explained.stdout


def test_a_drive_that_appears_does_not_bring_c_in_on_top_of_rnvme(guest):
    guest.run("modprobe", "rnvme")
    guest.remove_function("second")
    with udev.running(guest):
        guest.rescan_bus()
        udev.settle(guest)
    guest.vm.wait_until(lambda: len(guest.glob("/dev/ng*")) == 2, "the drive")
    assert drivers(guest) == ["rnvme", "rnvme"]
    assert installation.loaded_modules(guest) == ["rnvme"]
    assert any("nvme-core cannot be loaded while rnvme" in line for line in guest.log())


def test_replacing_is_refused_if_the_boot_names_a_disk_by_its_number(guest):
    guest.write(FSTAB, "# / was on /dev/nvme0n1p1\n/dev/nvme1n1p2 /home ext4 defaults 0 2\n")
    result = guest.run("rnvmectl", "replace", check=False)
    assert (result.status, f"{FSTAB} names /dev/nvme1n1p2" in result.stderr) == (2, True), result
    assert not guest.glob("/etc/modprobe.d/rnvme*")


def test_replacing_is_refused_if_nothing_would_load_rnvme(guest):
    guest.write(SETTINGS, "blacklist nvme\n")
    result = guest.run("rnvmectl", "replace", check=False)
    assert (result.status, "blacklisted" in result.stderr) == (2, True), result
    assert not guest.glob("/etc/modprobe.d/rnvme*")


def test_a_drive_with_two_paths_can_be_replaced_but_moved_only_with_one(boot):
    twin = {"subsys": "both", "serial": "one"}
    paths = [Controller("a", options=twin), Controller("b", [], twin)]
    guest = boot(Machine(paths, subsystems={"both": {}}))
    installation.install(guest)
    guest.run("modprobe", "nvme")
    guest.vm.wait_until(lambda: len(guest.glob("/sys/class/nvme-subsystem/*/nvme?")) == 2, "both")
    guest.run("rnvmectl", "replace")
    guest.run("rnvmectl", "restore")
    result = guest.run("rnvmectl", "move", FIRST, "rnvme", check=False)
    assert result.status == 2
    assert re.search(rf"nvme\d \({FIRST}\) and nvme\d \({SECOND}\) are two", result.stderr)
    address, file = re.search(r"write (\S+) to (\S+unbind)", result.stderr).groups()
    guest.write(file, address)
    with udev.running(guest):
        guest.run("rnvmectl", "move", FIRST, "rnvme")
        udev.settle(guest)
        assert guest.realpath(f"/dev/disk/by-path/pci-{FIRST}-nvme-1") == "/dev/nvme1000n1"
    assert guest.glob("/sys/block/nvme1000n1/multipath/*")
    listed = json.loads(guest.run("nvme", "list", "--output-format=json").stdout)["Devices"]
    assert [it["DevicePath"] for it in listed] == ["/dev/nvme1000n1"]
    guest.run("rmmod", "rnvme", "nvme", "nvme_core")
