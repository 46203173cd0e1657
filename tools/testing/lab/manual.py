# SPDX-License-Identifier: GPL-2.0
"""Building the manual, and rustdoc for the crates."""

import shutil
import subprocess
import sys
from pathlib import Path

from lab import cache, kernel, module, paths, pip, progress

_SPHINX = "sphinx==8.2.3"


def build(out: Path) -> int:
    """Write the manual as HTML into a folder, and return a status. A warning is a failure."""
    packages = pip.install(_SPHINX)
    options = ("--quiet", "--fail-on-warning", "--fresh-env")
    argv: progress.Argv = [sys.executable, "-m", "sphinx", *options, "Documentation", out]
    return subprocess.call(argv, cwd=paths.CHECKOUT, env={"PYTHONPATH": str(packages)})


def main() -> int:
    """Build the manual and rustdoc, and print where their first pages are."""
    out = cache.scratch("manual")
    if status := build(out):
        return status
    shutil.copytree(module.document(kernel.ensure("fast")), out / "rustdoc", dirs_exist_ok=True)
    for page in ("index.html", "rustdoc/rnvme/index.html"):
        print(paths.on_host(out / page))
    return 0
