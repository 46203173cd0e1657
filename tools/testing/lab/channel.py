# SPDX-License-Identifier: GPL-2.0
"""The host's end of the connection to the guest agent. `lab.agent` describes the protocol."""

import itertools
import marshal
import socket
import time
from enum import Enum
from typing import Any

from lab.agent import LENGTH_BYTES
from lab.errors import LabError

#: Each time the agent starts, it sends a reply with this number, which no request has.
READY = 0


def _marshallable(value: object) -> Any:
    """Replace enumerations with their values, since `marshal` takes only the built-in types."""
    if isinstance(value, list | tuple):
        return [_marshallable(item) for item in value]
    return value.value if isinstance(value, Enum) else value


class Channel:
    """Sends numbered requests, and receives their replies in any order.

    Both directions raise TimeoutError at the deadline, and ConnectionError if the guest is gone.
    """

    def __init__(self, connection: socket.socket, longest_request: int | None = None) -> None:
        self._connection = connection
        self._longest_request = longest_request
        self._numbers = itertools.count(READY + 1)
        #: Bytes that are not yet a whole reply.
        self._received = bytearray()
        #: The value and the error of each reply that nobody has asked for yet, by number.
        self._replies: dict[int, tuple[Any, Any]] = {}

    def _set_deadline(self, deadline: float) -> None:
        self._connection.settimeout(max(deadline - time.monotonic(), 0.001))

    def send(self, function: str, arguments: tuple[object, ...], deadline: float) -> int:
        """Send a request and return its number."""
        number = next(self._numbers)
        message = marshal.dumps((number, function, _marshallable(arguments)))
        if self._longest_request and len(message) > self._longest_request:
            raise LabError(f"this guest takes no request above {self._longest_request} bytes.")
        self._set_deadline(deadline)
        self._connection.sendall(len(message).to_bytes(LENGTH_BYTES) + message)
        return number

    def _take(self, count: int, deadline: float) -> bytearray:
        """Return the next `count` bytes from the agent."""
        while len(self._received) < count:
            self._set_deadline(deadline)
            data = self._connection.recv(1 << 20)
            if not data:
                raise ConnectionResetError
            self._received += data
        taken = self._received[:count]
        del self._received[:count]
        return taken

    def receive(self, number: int, deadline: float) -> tuple[Any, Any]:
        """Return a request's value, and the arguments of its OSError or None."""
        while number not in self._replies:
            length = int.from_bytes(self._take(LENGTH_BYTES, deadline))
            answered, value, error = marshal.loads(self._take(length, deadline))
            self._replies[answered] = (value, error)
        return self._replies.pop(number)
