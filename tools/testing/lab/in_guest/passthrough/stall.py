# SPDX-License-Identifier: GPL-2.0
"""Blocks a page fault, with userfaultfd, for as long as the host wants."""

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

#: The guest creates the first file once a fault is blocked. The host creates the second to end it.
STALLED, RESUME = "/tmp/stalled", "/tmp/resume"

# UFFDIO_API and UFFDIO_REGISTER.
_API, _REGISTER = 0xC018AA3F, 0xC020AA00
_VERSION, _MODE_MISSING = 0xAA, 1


def _serve(fd: int) -> None:
    os.read(fd, 32)
    Path(STALLED).touch()
    wait_until(lambda: os.path.exists(RESUME))
    # Closing the userfaultfd lets the kernel resolve the fault with an ordinary page.
    os.close(fd)


@contextmanager
def faulting(address: int) -> Iterator[None]:
    """Block the first access to an address during a `with` block, which must make that access."""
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
