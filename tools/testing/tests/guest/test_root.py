# SPDX-License-Identifier: GPL-2.0
"""Debian with systemd boots from a drive: on rnvme, and on C again.

The lab's own system is copied to the drive, and kexec stands in for a boot loader.
"""

import re

import pytest

from lab import in_tree, installation, kernel
from lab.guest import Guest
from lab.machine import GIB, Controller, Machine, Namespace
from lab.reboot import AGENT_SERVICE, KEXEC, SYSTEMD_QUIET, reboot_with

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.rnvme_only("it needs both drivers")]

MACHINE = Machine([Controller(namespaces=[Namespace(size=2 * GIB)])], cpus=1)
UUID = "5b7c1f0e-3f1d-4c55-9d0a-7e2a9c4b6d18"
PARTUUID = "0d6e4a52-8c1b-47f3-a9e0-3b5d7c2f1e84"
ROOT = "/dev/nvme0n1p1"
COPY = f"""
echo uuid={PARTUUID} | sfdisk --quiet --label=gpt /dev/nvme0n1
mkfs.ext4 -qF -U {UUID} {ROOT}
mount {ROOT} /mnt
cp -a /bin /boot /etc /lib /lib64 /opt /root /sbin /usr /var /mnt
cd /mnt
mkdir dev proc run sys tmp
echo 'UUID={UUID} / ext4 defaults 0 1' >etc/fstab
systemctl --root=. add-wants graphical.target agent.service
cd /
umount /mnt
"""
#: Each makes an image for this host alone, which is the kind that can lack a driver.
GENERATORS = {
    "initramfs-tools": """
        printf 'MODULES=dep\\nCOMPRESS=gzip\\nCOMPRESSLEVEL=1\\nRESUME=none\\n' \\
            >/etc/initramfs-tools/conf.d/lab
        zcat /proc/config.gz >"/boot/config-$(uname -r)"
    """,
    "dracut": """
        printf 'hostonly=yes\\ncompress=cat\\n' >/etc/dracut.conf.d/lab.conf
        rm /usr/sbin/update-initramfs
    """,
}
REBUILD = {"initramfs-tools": ("update-initramfs", "-u"), "dracut": ("dracut", "--force")}
LINKS = {f"disk/by-uuid/{UUID}", "disk/by-path/pci-0000:01:00.0-nvme-1-part1"}


class System:
    """The system on the drive, as the lab's guest boots it again and again."""

    def __init__(self, guest):
        self.guest, self.kernel = guest, kernel.ensure(MACHINE.kernel)
        #: The root file system's node after a boot.
        self.node = ROOT
        self.initramfs = f"/boot/initrd.img-{self.kernel.release}"

    def create(self, preparation=""):
        guest = self.guest
        installation.install(guest)
        guest.write("/etc/systemd/system/agent.service", AGENT_SERVICE)
        guest.write("/boot/vmlinuz", self.kernel.image.read_bytes())
        guest.write(self.initramfs, "")
        guest.run("sh", "-ec", preparation)
        guest.run("modprobe", "nvme")
        guest.run("sh", "-ec", COPY)

    def replace_the_c_driver(self, *options):
        guest = self.guest
        guest.run("mount", ROOT, "/mnt")
        for folder in ("/dev", "/proc", "/sys"):
            guest.run("mount", "--bind", folder, f"/mnt{folder}")
        guest.run("chroot", "/mnt", "rnvmectl", "replace", *options)
        guest.run("umount", "--recursive", "/mnt")

    def _start(self, files, options):
        """Return the drive's driver and its links."""
        guest = self.guest
        guest.run("modprobe", "nvme")
        guest.run("mount", "-r", ROOT, "/mnt")
        kept = re.findall(r"\b(?:console|loglevel|no_timer|tsc)\S+", guest.read("/proc/cmdline"))
        line = " ".join([*kept, *SYSTEMD_QUIET, "ro", "nvme_core.io_timeout=77", *options])
        guest.run("kexec", "-s", "-l", *files, f"--command-line={line}")
        guest.run("umount", "/mnt")
        reboot_with(guest, *KEXEC)

        disk = self.node.removeprefix("/dev/").removesuffix("p1")
        assert guest.read("/proc/1/comm") == "systemd"
        source = guest.run("findmnt", "-no", "SOURCE", "/").stdout.strip()
        assert guest.realpath(source) == self.node
        assert guest.read(f"/sys/block/{disk}/queue/io_timeout") == "77000"
        guest.run("udevadm", "settle")
        links = guest.run("udevadm", "info", "--query=symlink", self.node).stdout.split()
        driver = installation.driver_of(guest, guest.address_of())
        return driver, {link for link in links if "diskseq" not in link}

    def boot(self, *options, initramfs=None):
        files = ("/mnt/boot/vmlinuz", f"--initrd=/mnt{initramfs or self.initramfs}")
        return self._start(files, (f"root=UUID={UUID}", *options))

    def boot_without_initramfs(self, image, *options):
        self.guest.write("/tmp/image", image)
        # Only an initramfs can find a file system by its own UUID.
        root = f"root=PARTUUID={PARTUUID}"
        # The drive has the modules of the lab's own kernel, whose release is the same.
        return self._start(("/tmp/image",), (root, "modprobe.blacklist=nvme", *options))

    def reboot(self):
        """Go back to the lab's own system, and check the file system from there."""
        guest = self.guest
        guest.vm.qmp("set-action", reboot="reset")
        reboot_with(guest, "systemctl", "reboot")
        guest.vm.qmp("set-action", reboot="shutdown")
        guest.run("modprobe", "nvme")
        assert "needs_recovery" not in guest.run("dumpe2fs", "-h", ROOT).stdout
        guest.run("e2fsck", "-fn", ROOT)


@pytest.mark.parametrize("generator", GENERATORS)
def test_root_on_rnvme_and_the_ways_back(generator):
    with Guest(MACHINE, seconds=3600) as guest:
        system = System(guest)
        system.create(GENERATORS[generator])
        system.replace_the_c_driver()

        driver, links = system.boot()
        assert driver == "rnvme"
        assert links > LINKS
        assert guest.read("/sys/module/nvme_core/parameters/io_timeout") == "77"
        system.reboot()

        assert system.boot("module_blacklist=rnvme") == ("nvme", links)
        guest.allow_warnings("rnvme is blacklisted")
        system.reboot()

        # Both images are made while rnvme runs, so the running system does not ask for C.
        assert system.boot()[0] == "rnvme"
        # dracut reads every attribute of the disk.
        guest.allow_warnings("the capability attribute has been deprecated")
        # As after an upgrade: a kernel without rnvme.
        guest.run("sh", "-c", "mv /lib/modules/*/updates/rnvme.ko /root && depmod")
        guest.run(*REBUILD[generator])
        guest.run("cp", system.initramfs, "/boot/upgraded")
        guest.run("sh", "-c", "cp /root/rnvme.ko /lib/modules/*/updates && depmod")
        guest.run("rnvmectl", "restore")
        system.reboot()
        assert system.boot() == ("nvme", links)
        system.reboot()
        assert system.boot(initramfs="/boot/upgraded") == ("nvme", links)


@pytest.mark.parametrize("generator", GENERATORS)
def test_root_by_its_path_on_rnvme_beside_nvme_core(generator):
    root = "root=/dev/disk/by-path/pci-0000:01:00.0-nvme-1-part1"
    with Guest(MACHINE, seconds=3600) as guest:
        system = System(guest)
        system.create(GENERATORS[generator])
        system.replace_the_c_driver("--fabrics")

        system.node = "/dev/nvme1000n1p1"
        driver, links = system.boot(root)
        assert driver == "rnvme"
        assert guest.realpath("/dev/nvme99") == "/dev/nvme1000"
        system.reboot()

        system.node = ROOT
        assert system.boot(root, "module_blacklist=rnvme") == ("nvme", links)
        guest.allow_warnings("rnvme is blacklisted")


def test_built_in_it_needs_no_initramfs_and_takes_the_c_drivers_settings():
    with in_tree.build("y") as built:
        image = built.image
    with Guest(MACHINE, seconds=3600) as guest:
        system = System(guest)
        system.create()
        settings = ("rnvme.max_retries=2", "nvme_core.max_retries=9", "nvme.io_queue_depth=32")
        driver, links = system.boot_without_initramfs(image, *settings)
        assert driver == "rnvme"
        assert links > LINKS
        assert guest.read("/sys/module/rnvme/parameters/max_retries") == "2"
        assert guest.read("/sys/block/nvme0n1/device/sqsize") == "31"
        assert not guest.glob("/sys/module/nvme*")
        system.reboot()
