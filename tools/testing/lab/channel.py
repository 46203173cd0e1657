# SPDX-License-Identifier: GPL-2.0
"""The host's end of the line to in_guest/agent.py."""

import itertools
import json
import socket
import time
from typing import Any

#: The agent sends a reply with this number, unasked, each time it starts.
READY = 0


class Channel:
    """Numbered requests, and replies in any order."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._numbers = itertools.count(READY + 1)
        self._received = bytearray()
        self._replies: dict[int, dict[str, Any]] = {}

    def _limit(self, deadline: float) -> None:
        self._connection.settimeout(max(deadline - time.monotonic(), 0.001))

    def send(self, call: str, args: tuple[object, ...], deadline: float) -> int:
        """Send a request and return its number. Raise TimeoutError or ConnectionError."""
        number = next(self._numbers)
        self._limit(deadline)
        self._connection.sendall(json.dumps([number, call, args]).encode() + b"\n")
        return number

    def receive(self, number: int, deadline: float) -> dict[str, Any]:
        """Return the reply to a request. Raise TimeoutError or ConnectionError."""
        while number not in self._replies:
            self._limit(deadline)
            data = self._connection.recv(1 << 20)
            if not data:
                raise ConnectionResetError
            self._received += data
            if b"\n" in data:
                *lines, self._received = self._received.split(b"\n")
                self._replies |= {reply["id"]: reply for reply in map(json.loads, lines)}
        return self._replies.pop(number)
