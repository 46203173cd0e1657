# SPDX-License-Identifier: GPL-2.0
"""A page fault that takes as long as the host wants, through userfaultfd."""

import fcntl
import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import memory
from .device import wait_until
from .memory import PAGE
from .syscall import USERFAULTFD, syscall

#: The guest makes the first file when a fault has stalled, and the host the second to end that.
STALLED, RESUME = "/tmp/stalled", "/tmp/resume"

_API, _REGISTER = 0xC018AA3F, 0xC020AA00
_VERSION, _MODE_MISSING = 0xAA, 1


def _serve(fd: int) -> None:
    os.read(fd, 32)
    Path(STALLED).touch()
    wait_until(lambda: os.path.exists(RESUME))
    # Without its handler, the fault gets an ordinary page.
    os.close(fd)


@contextmanager
def faulting(address: int) -> Iterator[None]:
    """Stall the first use of an address in a block. That use must come."""
    page, fd = address - address % PAGE, syscall(USERFAULTFD, 0)
    memory.discard(page)
    fcntl.ioctl(fd, _API, struct.pack("<QQQ", _VERSION, 0, 0))
    fcntl.ioctl(fd, _REGISTER, struct.pack("<QQQQ", page, PAGE, _MODE_MISSING, 0))
    server = threading.Thread(target=_serve, args=(fd,))
    server.start()
    yield
    server.join()
    os.unlink(STALLED)
    os.unlink(RESUME)
