# SPDX-License-Identifier: GPL-2.0
"""Runs a shell script in User-Mode Linux, with both drivers and the null controller at hand."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from lab import c_programs, klog, module, uml
from lab.errors import LabError
from lab.kernel import Kernel

_SOURCES = Path(__file__).parent
_SECONDS = 60
# uml.patch limits the memory.
_OPTIONS = ("mem=320M", "con=null", "con0=null,fd:2")
# The kernel passes "folder" on in the environment.
_INIT = 'init=/bin/sh -- -c "mount -t hostfs -o hostfs=$folder none /mnt && . /mnt/init.sh"'


def run(kernel: Kernel, script: str) -> dict[str, str]:
    """Boot and run a script. Return the files that it wrote to out/."""
    with tempfile.TemporaryDirectory(prefix="uml-") as name:
        folder = Path(name)
        (folder / "out").mkdir()
        for path in (
            *kernel.modules,
            uml.build_controller(kernel, _SOURCES / "null_controller"),
            c_programs.build(_SOURCES / "stopwatch.c", "-luring"),
            _SOURCES / "init.sh",
        ):
            shutil.copy(path, folder)
        (folder / "rnvme.ko").write_bytes(module.snapshot(kernel))
        (folder / "script.sh").write_text(script)
        argv = uml.command(kernel, folder, f"folder={folder}", *_OPTIONS, _INIT)
        result = subprocess.run(
            ["timeout", "--signal=KILL", str(_SECONDS), *argv],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
            check=False,
        )
        # UML's console shows no log levels, so this finds only the reports of bugs.
        complaints = klog.complaints(klog.parse(result.stderr))
        if complaints or not (folder / "done").exists():
            log = folder / "log"
            reason = log.read_text() if log.exists() else result.stderr
            raise LabError("\n".join(["User-Mode Linux failed:", *complaints, reason]))
        return {path.name: path.read_text() for path in (folder / "out").iterdir()}
