# SPDX-License-Identifier: GPL-2.0
"""The machine that has the drives: this one, or a guest of the lab."""

import glob
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from benchmark import BenchmarkError
from check_drive.claim import claimed
from check_drive.drive import DRIVERS, Drive


class System(Protocol):
    """What the benchmark does to a machine."""

    def run(self, *argv: str) -> str:
        """Run a command, with no shell, and return its output. Raise if it fails."""

    def read(self, path: str) -> str:
        """Return a text file, without the white space around it."""

    def write(self, path: str, text: str) -> None:
        """Write a file, or an attribute in sysfs."""

    def glob(self, pattern: str) -> list[str]:
        """Return the paths that match, sorted."""

    def claim(self, address: str) -> AbstractContextManager[object]:
        """Raise if the drive at a PCI address is in use, and keep it from being so for a block."""


class Local:
    """The machine that this runs on."""

    def run(self, *argv: str) -> str:
        """See System."""
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdout=pipe, stderr=pipe, text=True, errors="replace") as child:
            try:
                output, complaints = child.communicate()
            except KeyboardInterrupt:
                # It has to let go of the drive before that can be given back.
                child.kill()
                child.wait()
                raise
        if child.returncode:
            raise BenchmarkError(f"{argv[0]} failed: {(complaints or output).strip()[:500]}")
        return output

    def read(self, path: str) -> str:
        """See System."""
        return Path(path).read_text(errors="replace").strip()

    def write(self, path: str, text: str) -> None:
        """See System."""
        Path(path).write_text(text)

    def glob(self, pattern: str) -> list[str]:
        """See System."""
        return sorted(glob.glob(pattern))

    def claim(self, address: str) -> AbstractContextManager[object]:
        """See System."""
        return claimed(Drive.find(address, DRIVERS), writable=False)
