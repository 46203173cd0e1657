# SPDX-License-Identifier: GPL-2.0
"""Going from one kernel to the next in a guest."""

import re

from lab import klog
from lab.guest import Guest

KEXEC = ("kexec", "--exec", "--no-ifdown")


def reboot_with(guest: Guest, *argv: str) -> None:
    """Run a command that ends the kernel, and wait for the next one."""
    guest.check_log()
    guest.run("mkfifo", "/tmp/go")
    guest.start("sh", "-c", ': </tmp/go; rm /tmp/go; exec "$@"', "soon", *argv)
    guest.start_write("/tmp/go", "")
    guest.vm.wait_for_agent()
    # systemd and a booting kernel have much to say, but none of it may be about the drive.
    lines = klog.complaints(klog.parse(guest.vm.console))
    guest.expect_log(*(re.escape(it) for it in lines if not re.search("nvme|EXT4", it)))
