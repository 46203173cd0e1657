# SPDX-License-Identifier: GPL-2.0
"""The benchmark as it runs on a real machine, and each of fio's engines as the lab runs it."""

import json
import os
import signal

import pytest

from benchmark import sampler
from benchmark.preset import Preset
from benchmark.results import Results
from guest_benchmark import guests
from lab.drivers import Driver
from lab.machine import MIB, Controller, Machine, Namespace
from lab.module import C_DRIVER, RNVME

pytestmark = pytest.mark.rnvme_only("it needs both drivers")

MACHINE = Machine([Controller(serial, [Namespace(size=8 * MIB)]) for serial in ("lab0", "other")])
DESTROY = "--destroy-all-data-on-this-drive"
SAMPLES = "/tmp/out/samples.jsonl"
PRESET = """
samples = 2
seconds = 0.5
warm_up = 0
setups.default.parameters = { sgl_threshold = 4096 }
cells = [{ pattern = ["randread", "write"] }]
"""


@pytest.fixture
def guest(boot):
    guest = boot(MACHINE)
    guest.run("rm", "-rf", "/tmp/out")
    guest.write("/tmp/preset.toml", PRESET)
    # Distributions enable native multipath.
    guest.run("modprobe", "nvme_core", "multipath=Y")
    with Driver(guest, C_DRIVER).loaded(), Driver(guest).loaded(beside=1):
        for serial in ("lab0", "other"):
            guest.write_direct(disk(guest, serial), 0, os.urandom(MIB))
        yield guest


def disk(guest, serial="lab0"):
    found = guest.read_all("/sys/block/nvme*/device/serial")
    (path,) = (it for it, text in found.items() if text == serial and "c" not in it.split("/")[3])
    return f"/dev/{path.split('/')[3]}"


def start(guest, *arguments):
    options = ("--preset", "/tmp/preset.toml", "--out", "/tmp/out")
    return guest.start("/opt/scripts/bench.sh", "run", *options, *arguments)


def state(guest):
    settings = ("/sys/module/*nvme/parameters/*", "/sys/bus/pci/devices/*/driver_override")
    return guest.glob("/sys/bus/pci/drivers/*nvme/0*"), guest.read_all(*settings)


def contents(guest):
    return [guest.read_image(0, 8 * MIB, serial) for serial in ("lab0", "other")]


def samples(guest):
    lines = guest.read(SAMPLES).splitlines() if guest.glob(SAMPLES) else []
    return [json.loads(line) for line in lines if '"figures"' in line]


def test_it_only_reads_and_goes_on_after_ctrl_c_with_all_restored(guest):
    before, data, address = state(guest), contents(guest), guest.address_of()
    job = start(guest, disk(guest))
    guest.vm.wait_until(lambda: samples(guest), "a sample")
    guest.vm.wait_until(lambda: guest.glob(f"{Driver(guest).sysfs}/{address}"), "rnvme's turn")
    assert guest.read("/sys/module/nvme/parameters/sgl_threshold") == "4096"
    job.signal(signal.SIGINT)
    assert job.wait(check=False).status == 130
    assert state(guest) == before
    early = samples(guest)

    result = start(guest, address[5:]).wait()
    assert "left out, as it writes" in result.stderr
    assert 0 < len(early) < len(samples(guest)) == 4
    assert samples(guest)[: len(early)] == early
    assert (state(guest), contents(guest)) == (before, data)


def test_two_drives_keep_their_names_and_cannot_be_swapped(guest):
    names = guest.read_all("/sys/class/nvme/nvme*/address")
    addresses = [names[path] for path in sorted(names)]
    job = start(guest, *addresses)
    nodes = [f"{Driver(guest).sysfs}/{address}/*nvme/nvme*/nvme*n*" for address in addresses]
    guest.vm.wait_until(lambda: samples(guest) and all(map(guest.glob, nodes)), "rnvme's turn")
    job.signal(signal.SIGINT)
    assert job.wait(check=False).status == 130
    assert guest.read_all("/sys/class/nvme/nvme*/address") == names
    assert "different list of drives" in start(guest, *addresses[::-1]).wait(check=False).stderr


def test_it_outlasts_its_terminal_and_ignores_the_current_folder(guest):
    guest.write("/tmp/argparse.py", "raise SystemExit(9)")
    run = 'cd /tmp; exec nohup /opt/scripts/bench.sh run "$0" --preset preset.toml --out out'
    job = guest.start("sh", "-c", run, disk(guest))
    guest.vm.wait_until(lambda: samples(guest), "a sample")
    job.signal(signal.SIGHUP)
    job.wait()
    guest.run("rm", "/tmp/argparse.py")
    assert len(samples(guest)) == 4


def test_it_fills_and_writes_when_told_to_and_only_that_drive(guest):
    before, (_, other) = state(guest), contents(guest)
    assert start(guest, disk(guest), "--destroy").wait(check=False).status == 2
    with guest.vm.trace("pci_nvme_dsm") as discards:
        result = start(guest, disk(guest), DESTROY).wait()
    assert "filling" in result.stderr
    assert len(discards) == 4
    assert [it["cell"]["pattern"] for it in samples(guest)] == ["randread"] * 4 + ["write"] * 4
    assert (state(guest), contents(guest)[1]) == (before, other)


@pytest.mark.parametrize(
    ("use", "undo", "words"),
    [
        ('mkfs.ext4 -qF "$0" && mount "$0" /mnt', "umount /mnt", "is mounted"),
        ('exec 3<"$0"', "exec 3<&-", "open"),
    ],
    ids=["mounted", "open"],
)
def test_a_drive_in_use_is_refused(guest, use, undo, words):
    script = f'{use} && /opt/scripts/bench.sh run "$0" {DESTROY} 3<&-; echo $?; {undo}'
    result = guest.run("sh", "-c", script, disk(guest))
    assert result.stdout == "2\n"
    assert words in result.stderr


def test_a_missing_hugetlbfs_is_reported_before_the_first_sample(guest):
    guest.write("/tmp/preset.toml", PRESET.replace("}]", '}, { pattern = "write", pages = "2m" }]'))
    result = start(guest, disk(guest), DESTROY).wait(check=False)
    assert (result.status, samples(guest)) == (2, [])
    assert "mount --mkdir -t hugetlbfs" in result.stderr


def test_a_disk_that_is_mounted_as_it_appears_is_not_written(guest):
    guest.run("mkfs.ext4", "-qF", disk(guest))
    # This script replaces udevadm, which the benchmark waits for after each bind.
    mount = 'for d in /dev/nvme*n1; do blkid "$d" | grep -q ext4 && mount -r "$d" /mnt; done'
    script = f"#!/bin/sh\necho >>/tmp/out/calls\n[ $(wc -l </tmp/out/calls) != 2 ] || {mount}\n"
    guest.write("/tmp/udevadm", script, 0o755)
    guest.run("sh", "-c", "mkdir -p /run/udev; touch /run/udev/control")
    before, data = state(guest), contents(guest)
    run = f'PATH=/tmp:$PATH /opt/scripts/bench.sh run "$0" --out /tmp/out {DESTROY}'
    result = guest.run("sh", "-c", run, guest.address_of(), check=False)
    guest.run("sh", "-c", "rm /run/udev/control; umount /mnt")
    assert result.status == 2
    assert "is left with nvme, since" in result.stderr
    assert (state(guest), contents(guest)) == (before, data)


def test_a_drive_that_is_open_for_a_moment_is_still_given_back(guest):
    # This udev opens the drive whenever rnvme has it, which also ends the run.
    node = f"/dev/$(ls {Driver(guest).sysfs}/{guest.address_of()}/*nvme 2>/dev/null)"
    script = f'#!/bin/sh\nnode={node}\n[ -c "$node" ] && exec 3<"$node"\nsleep 2 >&- 2>&- &\n'
    guest.write("/tmp/udevadm", script, 0o755)
    guest.run("sh", "-c", "mkdir -p /run/udev; touch /run/udev/control")
    before = state(guest)
    run = 'PATH=/tmp:$PATH /opt/scripts/bench.sh run "$0" --preset /tmp/preset.toml --out /tmp/out'
    result = guest.run("sh", "-c", run, guest.address_of(), check=False)
    guest.run("rm", "/run/udev/control")
    assert "open" in result.stderr
    assert state(guest) == before


@pytest.mark.guest
@pytest.mark.full
@pytest.mark.parametrize("name", ["default", "iommu", "queues", "data"])
def test_each_cell_of_a_preset_runs(tmp_path, name):
    brief = {"samples": 2, "seconds": 0.5, "warm_up": 0}
    preset = Preset({**Preset.load(name).data, **brief})
    results = Results.resume(tmp_path / "samples", preset.data, (C_DRIVER, RNVME), seed=0)
    for setup in preset.setups:
        with guests.boot(preset, setup, "fast") as drives:
            sampler.sample(drives, results, setup, may_destroy=True)
        taken = [slot for slot in results.samples if slot.setup == setup.name]
        assert len(taken) == 4 * len(preset.cells(setup, setup.lab.get("cpus", 2)))
