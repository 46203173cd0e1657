# SPDX-License-Identifier: GPL-2.0
"""Issues Opal ioctls for the global locking range, and prints their outcomes as a JSON list.

Usage: opal.py PASSWORD ACTION:NODE...

An action is save, unlock, lock or status. Its outcome is a negative errno or Opal's status, and for
"status" the flags.
"""

import array
import fcntl
import json
import os
import struct
import sys

# IOC_OPAL_* and the lock states of sed-opal.h.
SAVE = 0x4118_70DC
LOCK_UNLOCK = 0x4118_70DD
GET_STATUS = 0x8008_70EC
READ_WRITE, LOCKED = 2, 4

CHANGES = {
    "save": (SAVE, READ_WRITE),
    "unlock": (LOCK_UNLOCK, READ_WRITE),
    "lock": (LOCK_UNLOCK, LOCKED),
}


def issue(action: str, node: int, password: bytes) -> int:
    """Issue one ioctl, as the Opal user Admin1."""
    if action == "status":
        return int.from_bytes(fcntl.ioctl(node, GET_STATUS, bytes(8))[:4], sys.byteorder)
    request, state = CHANGES[action]
    lock_unlock = struct.pack("=9xB6x256sI4x", len(password), password, state)
    # The argument must be mutable, or fcntl.ioctl returns the buffer in place of the status.
    return int(fcntl.ioctl(node, request, array.array("B", lock_unlock)))


def main() -> None:
    """Print a list with the outcome of each step."""
    outcomes = []
    for step in sys.argv[2:]:
        action, path = step.split(":")
        node = os.open(path, os.O_RDONLY)
        try:
            outcomes.append(issue(action, node, sys.argv[1].encode()))
        except OSError as error:
            outcomes.append(-(error.errno or 0))
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
