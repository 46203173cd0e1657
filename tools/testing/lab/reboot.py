# SPDX-License-Identifier: GPL-2.0
"""Rebooting a guest, through the firmware or with kexec."""

import re

from lab import klog
from lab.guest import Guest

KEXEC = ("kexec", "--exec", "--no-ifdown")
# A getty would take the console, and systemd's status lines would cut into the kernel's.
SYSTEMD_QUIET = ("systemd.show_status=0", "systemd.getty_auto=0")
#: Starts the agent on a system that boots with systemd.
AGENT_SERVICE = """
[Unit]
After=multi-user.target
[Service]
Environment=PATH=/usr/sbin:/usr/bin
ExecStart=python3 -I -S /opt/lab/agent.pyc
"""


def reboot_with(guest: Guest, *argv: str) -> None:
    """Run a command that reboots the guest, and wait for the agent under the new kernel."""
    guest.check_log()
    # The command waits at a FIFO, so that the agent can reply before the kernel goes down.
    guest.run("mkfifo", "/tmp/go")
    guest.start("sh", "-c", ': </tmp/go; rm /tmp/go; exec "$@"', "soon", *argv)
    guest.start_write("/tmp/go", "")
    guest.vm.wait_for_agent()
    # Allow the warnings of systemd and of the booting kernel, unless they are about the drive.
    lines = klog.complaints(klog.parse(guest.vm.console))
    guest.allow_warnings(*(re.escape(it) for it in lines if not re.search("nvme|EXT4", it)))


def kexec_into(guest: Guest, image: bytes, *options: str) -> None:
    """Switch to another kernel, with these options added to the command line."""
    guest.write("/tmp/image", image)
    # What follows "--" is for init.
    line = " ".join([*options, guest.read("/proc/cmdline")])
    guest.run("kexec", "-s", "-l", "/tmp/image", f"--append={line}")
    reboot_with(guest, *KEXEC)
