# SPDX-License-Identifier: GPL-2.0
"""Writes the kernel's uevents to a file, each as a JSON list of its variables on one line.

Usage: uevents.py FILE

The file is created once the socket is listening, so no event after that is missed.
"""

import json
import socket
import sys

NETLINK_KOBJECT_UEVENT = 15
KERNEL_GROUP = 1
SO_RCVBUFFORCE = 33


def main(path: str) -> None:
    """Listen until killed."""
    listener = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_KOBJECT_UEVENT)
    listener.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
    listener.bind((0, KERNEL_GROUP))
    with open(path, "wb", 0) as file:
        while True:
            _summary, *variables, _ = listener.recv(1 << 16).decode("latin-1").split("\0")
            file.write(json.dumps(variables).encode() + b"\n")


if __name__ == "__main__":
    main(sys.argv[1])
