# SPDX-License-Identifier: GPL-2.0
"""Issues persistent reservation ioctls on a disk, and prints their outcomes as a JSON list.

Usage: reservations.py DISK <STEPS

STEPS is a JSON list. Each step has the name of an ioctl, followed by the fields of its argument. An
outcome is a PR_STS_* value, a negative errno, or the data that was read.
"""

import array
import fcntl
import json
import os
import struct
import sys

#: The request number and the argument's layout of each ioctl that returns no data.
CHANGES = {
    "register": (0x4018_70C8, "QQI4x"),
    "reserve": (0x4010_70C9, "QII"),
    "release": (0x4010_70CA, "QI4x"),
    "preempt": (0x4018_70CB, "QQI4x"),
    "preempt_abort": (0x4018_70CC, "QQI4x"),
    "clear": (0x4010_70CD, "Q8x"),
}
READ_KEYS = 0xC010_70CE
READ_RESERVATION = 0x8010_70CF


def ioctl(disk: int, request: int, argument: array.array[int]) -> int:
    """Return the ioctl's result, or a negative errno."""
    try:
        return int(fcntl.ioctl(disk, request, argument))
    except OSError as error:
        return -(error.errno or 0)


def read_keys(disk: int, room: int) -> object:
    """Return the generation, the number of keys, and the first `room` of the keys."""
    keys = array.array("Q", [0] * room)
    argument = array.array("B", struct.pack("IIQ", 0, room, keys.buffer_info()[0]))
    failure = ioctl(disk, READ_KEYS, argument)
    generation, count, _ = struct.unpack("IIQ", argument)
    return failure or {"generation": generation, "count": count, "keys": list(keys[:count])}


def read_reservation(disk: int) -> object:
    """Return the generation, the holder's key and the type."""
    argument = array.array("B", bytes(16))
    failure = ioctl(disk, READ_RESERVATION, argument)
    key, generation, kind = struct.unpack("QII", argument)
    return failure or {"generation": generation, "key": key, "type": kind}


def issue(disk: int, name: str, *fields: int) -> object:
    """Issue the ioctl of one step."""
    if name == "read_keys":
        return read_keys(disk, *fields)
    if name == "read_reservation":
        return read_reservation(disk)
    request, layout = CHANGES[name]
    return ioctl(disk, request, array.array("B", struct.pack(layout, *fields)))


def main() -> None:
    """Print a list with the outcome of each step."""
    disk = os.open(sys.argv[1], os.O_RDONLY)
    print(json.dumps([issue(disk, *step) for step in json.load(sys.stdin)]))


if __name__ == "__main__":
    main()
