# SPDX-License-Identifier: GPL-2.0
"""usage: try_parameters.py MODULE FILE TEXT...

Give each text to each parameter of a module that is not loaded. Print, as JSON, what sysfs then
shows, or null where the text is refused.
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
    """Return whether the module took it. This is much quicker than modprobe."""
    return bool(libc.syscall(SYS_FINIT_MODULE, descriptor, setting.encode(), 0) == 0)


def unload() -> None:
    """Raise if it stays."""
    if libc.syscall(SYS_DELETE_MODULE, module.encode(), 0):
        raise OSError(ctypes.get_errno(), f"{module} stays loaded")


def at_load(parameter: Path, text: str) -> str | None:
    """Try a text while the module is not loaded."""
    if not load(f"{parameter.name}={text}"):
        return None
    shown = parameter.read_text()
    unload()
    return shown


def in_sysfs(parameter: Path, text: str) -> str | None:
    """Try a text while the module is loaded."""
    try:
        parameter.write_text(f"{text}\n")
    except OSError:
        return None
    return parameter.read_text()


def main() -> None:
    """Try the writable parameters first, which all take one load."""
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
