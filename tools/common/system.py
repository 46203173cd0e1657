# SPDX-License-Identifier: GPL-2.0
"""Access to the machine that has the drives. That is this one, or in the lab a guest."""

import glob
import os
import shutil
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from common.cli import ToolError
from common.drive import DRIVERS, Drive
from common.exclusive import open_disks


def find_program(name: str) -> str | None:
    """Return a program's path. This also looks in sbin, which an ordinary user's PATH may lack."""
    return shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")


class System(Protocol):
    """The operations on a machine. LOCAL is this machine, and guest_benchmark adapts a guest."""

    def run(self, *argv: str) -> str:
        """Run a program without a shell, and return its output, stripped. Raise if it fails."""

    def read(self, path: str) -> str:
        """Return the contents of a text file, stripped."""

    def write(self, path: str, text: str) -> None:
        """Write a file or a sysfs attribute."""

    def glob(self, pattern: str) -> list[str]:
        """Return the paths that match a pattern, sorted."""

    def open_exclusively(self, address: str) -> AbstractContextManager[object]:
        """Keep the disks of the drive at a PCI address from being mounted. Raise if in use."""


class _LocalSystem(System):
    def run(self, *argv: str) -> str:
        name, *arguments = argv
        with subprocess.Popen(
            [find_program(name) or name, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as child:
            try:
                output, errors = child.communicate()
            except KeyboardInterrupt:
                # subprocess.run() would not wait for the child here. It must have closed the
                # drive before the caller can give that back to its original driver.
                child.kill()
                child.wait()
                raise
        if child.returncode:
            raise ToolError(f"{name} failed: {(errors.strip() or output.strip())[-500:]}")
        return output.strip()

    def read(self, path: str) -> str:
        return Path(path).read_text(errors="replace").strip()

    def write(self, path: str, text: str) -> None:
        Path(path).write_text(text)

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern))

    def open_exclusively(self, address: str) -> AbstractContextManager[object]:
        return open_disks(Drive.find(address, DRIVERS), writable=False)


LOCAL: System = _LocalSystem()
