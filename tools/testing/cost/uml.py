# SPDX-License-Identifier: GPL-2.0
"""Runs a shell script in User-Mode Linux, with both drivers and the null controller at hand."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from lab import c_programs, klog, module
from lab.errors import LabError
from lab.kernel import Kernel

_SOURCES = Path(__file__).parent
_SECONDS = 60
# uml.patch limits the memory.
_OPTIONS = "mem=320M seccomp=auto con=null root=/dev/ubda ro panic=-1 console_msg_format=syslog"
# UML runs itself again until address randomisation is off, but root's exec turns that back on.
_NOT_AS_ROOT = ("unshare", "--user") if os.geteuid() == 0 else ()
_HARMLESS = ("unable to open an initial console",)
# The kernel passes "folder" on in the environment.
_INIT = 'init=/bin/sh -- -c "mount -t hostfs -o hostfs=$folder none /mnt && . /mnt/init.sh"'


def run(kernel: Kernel, script: str) -> dict[str, str]:
    """Boot and run a script. Return the files that it wrote to out/."""
    with tempfile.TemporaryDirectory(prefix="uml-") as name:
        folder = Path(name)
        (folder / "out").mkdir()
        for path in (
            *kernel.modules,
            module.build_helper(kernel, _SOURCES / "null_controller"),
            c_programs.build(_SOURCES / "stopwatch.c", "-luring"),
            _SOURCES / "init.sh",
        ):
            shutil.copy(path, folder)
        (folder / "rnvme.ko").write_bytes(module.snapshot(kernel))
        (folder / "script.sh").write_text(script)
        # The kernel and its programs are processes that take turns, so they share a CPU.
        result = subprocess.run(
            [
                *("timeout", "--signal=KILL", str(_SECONDS), *_NOT_AS_ROOT),
                *("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), kernel.image),
                *(f"ubd0r={os.environ['LAB_ROOT_X86']}", f"uml_dir={folder}", f"folder={folder}"),
                *(*_OPTIONS.split(), "stderr=1", "console=stderr", _INIT),
            ],
            env={"HOME": name, "TMPDIR": "/dev/shm"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
            check=False,
        )
        complaints = klog.complaints(klog.parse(result.stderr), _HARMLESS)
        if complaints or not (folder / "done").exists():
            log = folder / "log"
            reason = log.read_text() if log.exists() else result.stderr
            raise LabError("\n".join(["User-Mode Linux failed:", *complaints, reason]))
        return {path.name: path.read_text() for path in (folder / "out").iterdir()}
