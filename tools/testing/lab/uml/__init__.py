# SPDX-License-Identifier: GPL-2.0
"""User-Mode Linux, which runs at native speed without KVM, and the modules that are its drives."""

import os
from pathlib import Path

from lab import kernel, module, overlay
from lab.errors import LabError
from lab.kernel import Kernel
from lab.machine import KIB, MIB, Machine

#: The longest request to the agent. A serial line whose input buffer has filled never resumes.
REQUEST_BYTES = 3 * KIB

_SOURCES = Path(__file__).parent
_BLOCK_SIZE = 512
# UML runs itself again until address randomisation is off, but root's exec turns that back on.
_NOT_AS_ROOT = ("unshare", "--user") if os.geteuid() == 0 else ()
_INSMOD = 'mount -r -t hostfs -o "hostfs=$0" none /srv; insmod "/srv/$@"; umount /srv'
_INIT = f'init=/bin/sh -- -c "mount -r -t erofs /dev/ubdb /mnt && exec /mnt/{overlay.INIT}"'


def command(built: Kernel, folder: Path, *options: str) -> list[str]:
    """Return the command that boots a kernel from the guests' root. It keeps files in `folder`."""
    return [
        *("env", "--ignore-environment", f"HOME={folder}", "TMPDIR=/dev/shm", *_NOT_AS_ROOT),
        # The kernel and its programs are processes that take turns, so they share a CPU.
        *("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), str(built.image)),
        # Without "c", UML would lock the image, and no QEMU could start meanwhile.
        *(f"ubd0rc={os.environ['LAB_ROOT_X86']}", f"uml_dir={folder}"),
        *("seccomp=auto", "root=/dev/ubda", "ro", "panic=-1", *options),
    ]


def guest_command(machine: Machine, folder: Path, agent: int, *cmdline: str) -> list[str]:
    """Return the command that boots a guest, whose agent is on the file descriptor `agent`.

    The console is the standard error. The folder must already hold the image from `overlay.build`.
    """
    images = (folder / overlay.IMAGE, *machine.images)
    return command(
        kernel.ensure(machine.kernel),
        folder,
        *(f"ubd{number}rc={image}" for number, image in enumerate(images, 1)),
        *(f"mem={machine.memory // MIB}M", "con=null", "con0=null,fd:2", "ssl=null"),
        *(f"ssl0=fd:{agent}", "lab_line=/dev/ttyS0", "printk.devkmsg=on", "oops=panic"),
        *(*cmdline, *machine.cmdline, _INIT),
    )


def build_controller(built: Kernel, source: Path) -> Path:
    """Return a module that is built on controller.h."""
    return module.build_helper(built, source, _SOURCES / "controller.h")


def add_controllers_command(machine: Machine) -> list[str]:
    """Return the command that gives a guest its controllers. It ignores QEMU's properties."""
    formats = [[(ns.nsid, ns.block_size) for ns in it.namespaces] for it in machine.controllers]
    if machine.cpus != 1 or machine.models or any(it != [(1, _BLOCK_SIZE)] for it in formats):
        raise LabError("User-Mode Linux has one CPU, and one plain namespace on each controller.")
    serials = (it.serial for it in machine.controllers)
    blocks = (str(it.namespaces[0].size // _BLOCK_SIZE) for it in machine.controllers)
    built = build_controller(kernel.ensure(machine.kernel), _SOURCES / "ram_controller")
    parameters = (f"serials={','.join(serials)}", f"blocks={','.join(blocks)}")
    return ["sh", "-ec", _INSMOD, str(built.parent), built.name, *parameters]
