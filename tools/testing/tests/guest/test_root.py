# SPDX-License-Identifier: GPL-2.0
"""Debian with systemd boots from a drive: on rnvme, and on C again.

The lab's own system is copied to the drive, and kexec stands in for a boot loader.
"""

import re

import pytest

from lab import installation, kernel, klog
from lab.guest import Guest
from lab.machine import GIB, Controller, Machine, Namespace

pytestmark = [pytest.mark.full, pytest.mark.guest, pytest.mark.rnvme_only("it takes both drivers")]

MACHINE = Machine([Controller(namespaces=[Namespace(size=2 * GIB)])], cpus=1)
UUID = "5b7c1f0e-3f1d-4c55-9d0a-7e2a9c4b6d18"
AGENT = """
[Unit]
After=multi-user.target
[Service]
Environment=PATH=/usr/sbin:/usr/bin
ExecStart=python3 -I -S /opt/lab/agent.py
"""
COPY = f"""
mkfs.ext4 -qF -U {UUID} /dev/nvme0n1
mount /dev/nvme0n1 /mnt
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


class System:
    """The system on the drive, as the lab's guest boots it again and again."""

    def __init__(self, guest):
        self.guest, self.kernel = guest, kernel.ensure(MACHINE.kernel)
        self.initramfs = f"/boot/initrd.img-{self.kernel.release}"

    def create(self, generator):
        guest = self.guest
        installation.install(guest)
        guest.write("/etc/systemd/system/agent.service", AGENT)
        guest.write("/boot/vmlinuz", self.kernel.image.read_bytes())
        guest.write(self.initramfs, "")
        guest.run("sh", "-ec", GENERATORS[generator])
        guest.run("modprobe", "nvme")
        guest.run("sh", "-ec", COPY)
        guest.run("mount", "/dev/nvme0n1", "/mnt")
        for folder in ("/dev", "/proc", "/sys"):
            guest.run("mount", "--bind", folder, f"/mnt{folder}")
        guest.run("chroot", "/mnt", "rnvmectl", "replace")
        guest.run("umount", "--recursive", "/mnt")

    def _end_kernel(self, *argv):
        guest = self.guest
        guest.check_log()
        guest.run("mkfifo", "/tmp/go")
        guest.start("sh", "-c", ': </tmp/go; exec "$@"', "soon", *argv)
        guest.start_write("/tmp/go", "")
        guest.vm.wait_for_agent()
        # systemd and a booting kernel have much to say, but none of it may be about the drive.
        lines = klog.complaints(klog.parse(guest.vm.console))
        guest.expect_log(*(re.escape(it) for it in lines if not re.search("nvme|EXT4", it)))

    def boot(self, *options):
        """Return the drive's driver and its links."""
        guest = self.guest
        guest.run("modprobe", "nvme")
        guest.run("mount", "-r", "/dev/nvme0n1", "/mnt")
        kept = re.findall(r"\b(?:console|loglevel|no_timer|tsc)\S+", guest.read("/proc/cmdline"))
        line = " ".join([*kept, f"root=UUID={UUID}", "ro", "nvme_core.io_timeout=77", *options])
        files = ("/mnt/boot/vmlinuz", f"--initrd=/mnt{self.initramfs}")
        guest.run("kexec", "-s", "-l", *files, f"--command-line={line}")
        guest.run("umount", "/mnt")
        self._end_kernel("kexec", "--exec", "--no-ifdown")

        assert guest.read("/proc/1/comm") == "systemd"
        assert guest.run("findmnt", "-no", "SOURCE", "/").stdout == "/dev/nvme0n1\n"
        assert guest.read("/sys/block/nvme0n1/queue/io_timeout") == "77000"
        links = guest.run("udevadm", "info", "--query=symlink", "/dev/nvme0n1").stdout.split()
        driver = guest.realpath(f"/sys/bus/pci/devices/{guest.address_of()}/driver")
        return driver.rpartition("/")[2], {link for link in links if "diskseq" not in link}

    def reboot(self):
        """Go back to the lab's own system, and check the file system from there."""
        guest = self.guest
        guest.vm.qmp("set-action", reboot="reset")
        self._end_kernel("systemctl", "reboot")
        guest.vm.qmp("set-action", reboot="shutdown")
        guest.run("modprobe", "nvme")
        assert "needs_recovery" not in guest.run("dumpe2fs", "-h", "/dev/nvme0n1").stdout
        guest.run("e2fsck", "-fn", "/dev/nvme0n1")


@pytest.mark.parametrize("generator", GENERATORS)
def test_root_on_rnvme_and_the_ways_back(generator):
    with Guest(MACHINE, seconds=3600) as guest:
        system = System(guest)
        system.create(generator)

        driver, links = system.boot()
        assert driver == "rnvme"
        assert {f"disk/by-uuid/{UUID}", "disk/by-path/pci-0000:01:00.0-nvme-1"} < links
        system.reboot()

        guest.expect_log("rnvme is blacklisted")
        assert system.boot("module_blacklist=rnvme") == ("nvme", links)
        system.reboot()

        # As after an upgrade: a kernel without rnvme, whose image is made while rnvme runs.
        assert system.boot()[0] == "rnvme"
        guest.run("sh", "-c", "rm /lib/modules/*/updates/rnvme.ko && depmod")
        guest.run(*REBUILD[generator])
        system.reboot()
        assert system.boot() == ("nvme", links)
