# SPDX-License-Identifier: GPL-2.0
"""The user's path: the package on a Debian machine that boots its own kernel with Secure Boot.

The machine has no network, and at first no headers. Compiling the module would take it a quarter of
an hour, so the Rust metadata and the modules are made outside the emulator, by `make modules`.
"""

import os
import py_compile
import shutil
import subprocess
from pathlib import Path

import pytest

from lab import cache, debian_kernel, fio, installation, paths, secure_boot
from lab.guest import Guest
from lab.machine import GIB, Controller, Machine, Namespace
from lab.reboot import AGENT_SERVICE, SYSTEMD_QUIET, reboot_with

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.rnvme_only("it packages rnvme")]

ROOT, SPARE = "0000:01:00.0", "0000:02:00.0"
UUID = "5b7c1f0e-3f1d-4c55-9d0a-7e2a9c4b6d18"
CMDLINE = (
    *(f"root=UUID={UUID}", "ro", "console=ttyS0", "console_msg_format=syslog", "loglevel=7"),
    *("printk.devkmsg=on", "oops=panic", "no_timer_check", "tsc=reliable", *SYSTEMD_QUIET),
    "nvme_core.io_timeout=77",
)
GRUB = f"""
search --fs-uuid --set=root {UUID}
source /boot/choice
linux /boot/vmlinuz-$release {" ".join(CMDLINE)}
initrd /boot/initrd.img-$release
boot
"""
FILES = {
    "etc/fstab": f"UUID={UUID} / ext4 defaults 0 1\n",
    "etc/dkms/rnvme.conf": 'MAKE[0]="cp -r /srv/built/$kernelver build"\n',
    "etc/modprobe.d/mine.conf": "options nvme io_queue_depth=32\n",
    "etc/initramfs-tools/conf.d/lab": "COMPRESS=gzip\nCOMPRESSLEVEL=1\nRESUME=none\n",
    "etc/systemd/system/agent.service": AGENT_SERVICE,
    "etc/systemd/system/graphical.target.d/agent.conf": "[Unit]\nWants=agent.service\n",
}
ONLY_MODULES = shutil.ignore_patterns("*.o", "kdir", "source", "rust", "drivers")
TRACES = "(find /etc /usr /var; lsinitramfs /boot/initrd*) | grep -E 'rnvme|nvme.*spare'"


def make(*arguments):
    subprocess.run(["make", "--silent", "-C", paths.CHECKOUT, *arguments], check=True)


def make_disk(folder):
    """Return the image of the root drive, and the releases of the older and the newer kernel."""
    system, extra = Path(os.environ["LAB_USERS_MACHINE"]), folder / "extra"
    releases = subprocess.check_output(["tar", "-xOf", system, "./srv/releases"], text=True).split()
    for name, text in (FILES | {"boot/choice": f"set release={releases[0]}\n"}).items():
        (extra / name).parent.mkdir(parents=True, exist_ok=True)
        (extra / name).write_text(text)
    for name in ("opt/lab", "var/lib/dkms"):
        (extra / name).mkdir(parents=True)
    py_compile.compile(paths.PACKAGE / "agent.py", extra / "opt/lab/agent.pyc", doraise=True)
    for name in ("mok", "other"):
        secure_boot.make_key(extra / "var/lib/dkms", name)
    for release in releases:
        headers = debian_kernel.headers(release)
        shutil.copytree(headers, extra / "var/cache/rnvme" / release)
        built = cache.scratch(f"modules-{release}")
        make("modules", f"KDIR={headers}", f"MO={built}")
        shutil.copytree(built, extra / "srv/built" / release, ignore=ONLY_MODULES)
    make("deb", f"MO={extra}/root")

    archive, image = shutil.copy(system, folder), folder / "root.img"
    added = [path.relative_to(extra) for path in extra.glob("*")]
    subprocess.run(
        ["tar", "-rf", archive, "--owner=0", "--group=0", "-C", extra, *added], check=True
    )
    subprocess.run(["mkfs.ext4", "-q", "-U", UUID, "-d", archive, image, "6G"], check=True)
    os.unlink(archive)
    return image, releases


class Debian:
    def __init__(self, guest):
        self.guest = guest
        guest.vm.qmp("set-action", reboot="reset")

    def run(self, script, check=True):
        """Return all that a shell script prints."""
        script = f"exec 2>&1; export DEBIAN_FRONTEND=noninteractive; {script}"
        result = self.guest.run("sh", "-ec", script, check=check)
        print(f"$ {script}\n{result.stdout}", flush=True)
        return result.stdout

    def driver(self, address):
        return installation.driver_of(self.guest, address)

    def check_settings(self, address):
        """The settings for nvme and nvme_core have reached the driver, whichever it is."""
        (controller,) = self.guest.glob(f"/sys/bus/pci/devices/{address}/*nvme/nvme*")
        assert self.guest.read(f"{controller}/sqsize") == "31"
        assert [*self.guest.read_all(f"{controller}/nvme*/queue/io_timeout").values()] == ["77000"]

    def boot(self, release):
        """Reboot into a kernel, and return the driver of the root file system."""
        self.guest.write("/boot/choice", f"set release={release}\n")
        reboot_with(self.guest, "systemctl", "reboot")
        assert self.run("uname -r") == f"{release}\n"
        assert "nvm" not in self.run("systemctl --failed")
        self.check_settings(ROOT)
        return self.driver(ROOT)

    def verify_data(self, folder):
        job = {"rw": "randwrite", "bsrange": "4k-256k", "size": "16m", **fio.VERIFY}
        fio.run(self.guest, {"verify": job}, directory=folder)


def install_and_move_one_drive(debian, release):
    assert "[integrity]" in debian.guest.read("/sys/kernel/security/lockdown")
    assert "keeps the C driver" not in debian.run("apt install --yes /root/rnvme-dkms_*.deb")
    assert [debian.driver(ROOT), debian.driver(SPARE)] == ["nvme", "nvme"]

    module = f"/lib/modules/{release}/updates/dkms/rnvme.ko.xz"
    debian.run(f"""
        cp {module} /tmp/enrolled; xz -dc {module} >/tmp/other; strip -g /tmp/other
        cd /var/lib/dkms
        /var/cache/rnvme/{release}/scripts/sign-file sha256 other.key other.pub /tmp/other
        xz -0c --check=crc32 /tmp/other >{module}
    """)
    assert "mokutil --import" in debian.run("rnvmectl move 02:00.0 rnvme", check=False)
    debian.run(f"cp /tmp/enrolled {module}")

    assert "rnvme has passed" in debian.run("cd /tmp; rnvmectl trial 02:00.0")
    debian.run("rnvmectl move 02:00.0 rnvme")
    assert [debian.driver(ROOT), debian.driver(SPARE)] == ["nvme", "rnvme"]
    debian.check_settings(SPARE)
    debian.run("mkfs.ext4 -q /dev/nvme1000n1; mount /dev/nvme1000n1 /mnt")
    debian.verify_data("/mnt")
    debian.run("umount /mnt; e2fsck -fn /dev/nvme1000n1")


def fail_a_rebuild(debian, release):
    # The kernel is upgraded under the same release, and DKMS cannot make rnvme for it.
    debian.run(f"sed -i s/#1/#2/ /var/cache/rnvme/{release}/include/generated/utsversion.h")
    debian.run(f"rm -r /srv/built/{release}")
    shown = debian.run(f"apt install --yes --reinstall /srv/linux-image-{release}_*.deb")
    reason = f"Linux {release} has no rnvme, and keeps the C driver. The cause: DKMS has failed"
    assert reason in shown
    assert debian.run("dpkg --audit") == ""
    assert debian.boot(release) == "nvme"
    assert reason in debian.run("journalctl --boot --priority=warning --identifier=rnvme")
    assert reason in debian.run("rnvmectl explain", check=False)


def test_from_installing_through_an_upgrade_and_a_failed_rebuild_to_purging(tmp_path):
    image, (older, newer) = make_disk(tmp_path)
    root = Namespace(size=6 * GIB, image=image, options={"bootindex": 1})
    firmware = secure_boot.firmware(tmp_path, tmp_path / "extra/var/lib/dkms/mok.pub", GRUB)
    drives = [Controller("root", [root]), Controller("spare")]
    with Guest(Machine(drives, memory=4 * GIB, firmware=firmware), seconds=5400) as guest:
        debian = Debian(guest)
        install_and_move_one_drive(debian, older)

        debian.run("rnvmectl replace")
        assert debian.boot(older) == "rnvme"
        assert "replace --fabrics" in debian.run("modprobe nvme-fabrics", check=False)
        debian.verify_data("/root")

        debian.run("apt install --yes /srv/*.deb")
        assert debian.boot(newer) == "rnvme"
        debian.verify_data("/root")

        fail_a_rebuild(debian, newer)

        assert debian.boot(older) == "rnvme"
        debian.run("apt purge --yes rnvme-dkms; rm /etc/dkms/rnvme.conf")
        assert debian.boot(older) == "nvme"
        assert debian.run(TRACES, check=False) == ""
