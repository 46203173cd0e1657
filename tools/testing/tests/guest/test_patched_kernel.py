# SPDX-License-Identifier: GPL-2.0
"""The series of `make patches`: each patch builds, and the kernel then runs both drivers."""

import pytest

from lab import fio, patches
from lab.guest import Guest
from lab.machine import MIB, Machine
from lab.reboot import kexec_into

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.rnvme_only("it builds rnvme")]

CONFIGFS = "/tmp/config"


def use_rnull(guest, irqmode):
    folder, disk = f"{CONFIGFS}/rnull/null{irqmode}", f"/dev/null{irqmode}"
    guest.run("mkdir", folder)
    for name, value in {"size": 8, "irqmode": irqmode, "power": 1}.items():
        guest.write(f"{folder}/{name}", f"{value}\n")
    assert guest.run("blockdev", "--getsize64", disk).stdout == f"{8 * MIB}\n"
    guest.write_direct(disk, 0, bytes(MIB))
    assert len(guest.read_direct(disk, 0, MIB)) == MIB
    guest.run("rmdir", folder)
    assert not guest.glob(disk)


def test_every_patch_builds_and_both_drivers_work(tmp_path):
    with patches.built(patches.write(tmp_path, "Test <test@example.org>")) as tree:
        image = (tree / "arch/x86/boot/bzImage").read_bytes()
        modules = [(tree / path).read_bytes() for path in patches.MODULES]

    with Guest(Machine(cpus=1)) as guest:
        kexec_into(guest, image)
        for module in modules:
            guest.write("/tmp/module.ko", module)
            guest.run("insmod", "/tmp/module.ko")

        guest.run("mount", "--mkdir", "-t", "configfs", "none", CONFIGFS)
        use_rnull(guest, irqmode=0)
        use_rnull(guest, irqmode=1)
        # Unloading waits for a module's own disks, and not for those of the other.
        guest.vm.wait_until(lambda: guest.glob("/dev/nvme0n1"), "the disk")
        guest.run("rmmod", "rnull_mod")

        job = {"rw": "randwrite", "bsrange": "4k-256k", "size": "16m", **fio.VERIFY}
        fio.run(guest, {"verify": job}, filename="/dev/nvme0n1")
        assert guest.read("/sys/module/rnvme/parameters/max_retries") == "5"
        for node in ("nvme0n1", "nvme0", "ng0n1"):
            held = guest.run("sh", "-c", f"rmmod rnvme </dev/{node}", check=False)
            assert "is in use" in held.stderr
        guest.run("rmmod", "rnvme")
        assert not guest.glob("/dev/nvme*")
