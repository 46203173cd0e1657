# SPDX-License-Identifier: GPL-2.0
"""A root shell in a guest."""

import subprocess
import tempfile
from pathlib import Path

from lab import kernel, module, overlay, progress, qemu
from lab.machine import GIB, Controller, Machine, Namespace


def main(flavours: list[str]) -> int:
    """Boot the named kernel with one drive, on this terminal."""
    drive = Controller(namespaces=[Namespace(size=4 * GIB)])
    flavour = flavours[0] if flavours else "fast"
    machine = Machine([drive], kernel=flavour, memory=2 * GIB, kmemleak=True)
    driver = module.driver_under_test()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        overlay.build(kernel.ensure(machine.kernel), folder)
        progress.say(f"{driver} drives /dev/nvme0n1. Leave with 'exit', or with Ctrl-a x.")
        argv = qemu.command(machine, folder, "quiet", f"lab_shell={driver}")
        return subprocess.call([*argv, "-serial", "mon:stdio"])
