# SPDX-License-Identifier: GPL-2.0
"""Running the system's programs."""

import os
import shutil
import subprocess

from check_drive.drive import RefusalError


def find(name: str) -> str | None:
    """Return a program's path, even if it is not on an ordinary user's."""
    return shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")


def run(name: str, *arguments: str) -> str:
    """Return what a program prints. Raise if it fails."""
    argv = [find(name) or name, *arguments]
    result = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        last_words = (result.stderr.strip() or result.stdout.strip())[-500:]
        raise RefusalError(f"{name} failed: {last_words}")
    return result.stdout.strip()
