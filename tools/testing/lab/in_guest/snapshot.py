# SPDX-License-Identifier: GPL-2.0
"""Prints, as JSON, every file under the paths that match the glob patterns in its arguments.

Symbolic links are not followed. Paths and contents are decoded as Latin-1, so that every byte
survives.
"""

import errno
import glob
import json
import os
import stat
import sys
from collections.abc import Iterator


def contents(path: str) -> str:
    """Return a file's bytes, or the name of the error that reading it gives."""
    try:
        with open(path, "rb", 0) as file:
            return file.readall().decode("latin-1")
    except OSError as error:
        return f"<{errno.errorcode[error.errno or 0]}>"


def walk(path: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each path with its mode and owner, and its contents, link target or device number."""
    status = os.lstat(path)
    mode = status.st_mode
    value = ""
    if stat.S_ISDIR(mode):
        for name in os.listdir(path):
            yield from walk(f"{path}/{name}")
    elif stat.S_ISLNK(mode):
        value = os.readlink(path)
    elif stat.S_ISREG(mode):
        value = contents(path)
    else:
        value = f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}"
    owner = f"{status.st_uid}:{status.st_gid}"
    yield os.fsencode(path).decode("latin-1"), (f"{stat.filemode(mode)} {owner}", value)


if __name__ == "__main__":
    roots = (path for pattern in sys.argv[1:] for path in glob.glob(pattern))
    print(json.dumps(dict(entry for root in roots for entry in walk(root))))
