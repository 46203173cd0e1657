# SPDX-License-Identifier: GPL-2.0
"""Tries each text as the value of each parameter of a module, which must not be loaded.

Usage: try_parameters.py MODULE FILE TEXT...

It prints, as JSON, the value that sysfs shows after each try, or null if the text was rejected.
"""

import ctypes
import json
import os
import stat
import sys
from pathlib import Path

SYS_DELETE_MODULE, SYS_FINIT_MODULE = 176, 313

libc = ctypes.CDLL(None, use_errno=True)
module, file, *texts = sys.argv[1:]
descriptor = os.open(file, os.O_RDONLY)


def load(setting: str) -> bool:
    """Load the module with a setting, and return whether that worked. modprobe is much slower."""
    return bool(libc.syscall(SYS_FINIT_MODULE, descriptor, setting.encode(), 0) == 0)


def unload() -> None:
    """Unload the module."""
    if libc.syscall(SYS_DELETE_MODULE, module.encode(), 0):
        raise OSError(ctypes.get_errno(), f"{module} stays loaded")


def at_load(parameter: Path, text: str) -> str | None:
    """Try a text as a load-time parameter."""
    if not load(f"{parameter.name}={text}"):
        return None
    shown = parameter.read_text()
    unload()
    return shown


def in_sysfs(parameter: Path, text: str) -> str | None:
    """Try a text by writing it to sysfs while the module is loaded."""
    try:
        parameter.write_text(f"{text}\n")
    except OSError:
        return None
    return parameter.read_text()


def main() -> None:
    """Try the writable parameters with one load, and then the others with a load for each try."""
    load("")
    parameters = list(Path("/sys/module", module, "parameters").iterdir())
    writable = [it for it in parameters if it.stat().st_mode & stat.S_IWUSR]
    found = {it.name: [in_sysfs(it, text) for text in texts] for it in writable}
    unload()
    fixed = (it for it in parameters if it not in writable)
    found |= {it.name: [at_load(it, text) for text in texts] for it in fixed}
    print(json.dumps(found))


if __name__ == "__main__":
    main()
