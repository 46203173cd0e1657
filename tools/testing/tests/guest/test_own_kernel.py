# SPDX-License-Identifier: GPL-2.0
"""The module on a kernel that a user has built: from its tree, and signed from outside."""

import subprocess

import pytest

from lab import fio, in_tree, paths
from lab.guest import Guest
from lab.machine import Machine
from lab.reboot import kexec_into

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.rnvme_only("it builds rnvme")]


def switch_to(guest, image, *options):
    kexec_into(guest, image, *options)
    assert not guest.glob("/dev/nvme*")


def insert(guest, module, check=True):
    guest.write("/tmp/rnvme.ko", module)
    return guest.run("insmod", "/tmp/rnvme.ko", check=check)


def verify_io(guest):
    guest.vm.wait_until(lambda: guest.glob("/dev/nvme0n1"), "the disk")
    job = {"rw": "randwrite", "bsrange": "4k-256k", "size": "16m", **fio.VERIFY}
    fio.run(guest, {"verify": job}, filename="/dev/nvme0n1")


def test_a_module_from_the_kernels_tree_keeps_data():
    with in_tree.build("m") as built, Guest(Machine(cpus=1)) as guest:
        switch_to(guest, built.image)
        insert(guest, built.module)
        # Unsigned, but not out of tree.
        assert guest.read("/sys/module/rnvme/taint") == "E"
        verify_io(guest)


def test_make_install_signs_for_a_kernel_that_insists(tmp_path):
    with in_tree.build("m") as built:
        settings = (f"KDIR={built.tree}", f"MO={tmp_path}/build", f"DESTDIR={tmp_path}", "LLVM=1")
        subprocess.run(["make", "-C", paths.CHECKOUT, "modules", "install", *settings], check=True)
        image = built.image
    [installed] = tmp_path.glob("lib/modules/*/updates/rnvme.ko")

    with Guest(Machine(cpus=1)) as guest:
        switch_to(guest, image, "module.sig_enforce=1")
        unsigned = (tmp_path / "build/rnvme.ko").read_bytes()
        assert "Key was rejected" in insert(guest, unsigned, check=False).stderr
        guest.allow_warnings("out-of-tree module taints")
        insert(guest, installed.read_bytes())
        assert guest.read("/sys/module/rnvme/taint") == "O"
        verify_io(guest)
