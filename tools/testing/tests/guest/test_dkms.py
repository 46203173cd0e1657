# SPDX-License-Identifier: GPL-2.0
"""The Debian package, installed in a guest whose kernel is built from its own tree."""

import subprocess

import pytest

from lab import build_chroot, fio, installation, kernel, paths
from lab.guest import Guest
from lab.machine import GIB, Machine

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.rnvme_only("it packages rnvme")]

INSTALL = "dpkg --install /tmp/rnvme-dkms_*.deb 2>&1"
REPLACEMENT = f"{build_chroot.ROOT}/etc/modprobe.d/rnvme-replaces-nvme.conf"


@pytest.fixture
def guest():
    machine = Machine(cpus=1, memory=4 * GIB, images=[build_chroot.image(kernel.ensure("fast"))])
    with Guest(machine, seconds=3600) as guest:
        yield guest


def bring_the_package(guest, chroot, folder):
    subprocess.run(["make", "-C", paths.CHECKOUT, "deb", f"MO={folder}"], check=True)
    [package] = folder.iterdir()
    guest.write(f"/tmp/{package.name}", package.read_bytes())


def make_it_from_a_clone(guest, chroot, folder):
    # A worktree or a shared clone keeps its objects outside the sandbox, so commit the files anew.
    git = ["git", f"--git-dir={folder}", f"--work-tree={paths.CHECKOUT}"]
    author = ["-c", "user.name=lab", "-c", "user.email=lab@invalid"]
    for command in (["init"], ["add", "--all"], [*author, "commit", "--message=rnvme"]):
        subprocess.run([*git, *command], check=True, stdout=subprocess.DEVNULL)
    bundle = subprocess.check_output([*git, "bundle", "create", "-", "HEAD"])
    guest.write("/tmp/rnvme.bundle", bundle)
    chroot.run("""
        git clone --bare /tmp/rnvme.bundle /root/rnvme.git
        git clone file:///root/rnvme.git /root/rnvme
        make -C /root/rnvme deb
        mv /root/rnvme/build/*.deb /tmp
        rm -r /root/rnvme
    """)


def driver(guest):
    return installation.driver_of(guest, guest.address_of())


@pytest.mark.parametrize("obtain", [bring_the_package, make_it_from_a_clone])
def test_it_builds_loads_keeps_data_and_goes_again(guest, obtain, tmp_path):
    chroot = build_chroot.BuildChroot(guest)
    obtain(guest, chroot, tmp_path)
    chroot.run(INSTALL)
    assert chroot.run("dkms status").stdout.endswith(": installed\n")
    assert not guest.glob("/sys/module/rnvme")

    chroot.run("rnvmectl replace")
    # As for a new kernel, DKMS alone has to put the stand-ins in place.
    chroot.run("dkms uninstall rnvme/0.2.0; dkms install rnvme/0.2.0; modprobe nvme")
    assert driver(guest) == "rnvme"
    job = {"rw": "randwrite", "bsrange": "4k-256k", "size": "16m", **fio.VERIFY}
    fio.run(guest, {"verify": job}, filename="/dev/nvme0n1")

    chroot.run("modprobe -r rnvme; dpkg --purge rnvme-dkms; modprobe nvme")
    assert driver(guest) == "nvme"
    assert not guest.glob(REPLACEMENT) + guest.glob("/lib/modules/*/updates/*/*")


def test_with_a_header_package_it_says_so_and_c_keeps_the_drive(guest, tmp_path):
    chroot = build_chroot.BuildChroot(guest)
    bring_the_package(guest, chroot, tmp_path)
    chroot.run(f"rm {chroot.kdir}/rust/*.rmeta")
    assert "lacks rust/*.rmeta" in chroot.run(INSTALL).stdout
    # What a kernel's package runs before it makes an initramfs. A failure would end it there.
    hooks = "run-parts --exit-on-error --arg=$(uname -r) /etc/kernel/postinst.d"
    assert "keeps the C driver" in chroot.run(hooks).stderr
    assert chroot.run("rnvmectl replace", check=False).status == 2
    chroot.run("modprobe nvme")
    assert driver(guest) == "nvme"
