# SPDX-License-Identifier: GPL-2.0
"""What the kernel has logged about a drive."""

import os
import re
from collections.abc import Iterator

from check_drive.drive import Drive

_LONGEST_RECORD = 8192


def _records() -> Iterator[str]:
    descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            try:
                yield os.read(descriptor, _LONGEST_RECORD).decode("latin-1")
            except BrokenPipeError:
                # Records were overwritten meanwhile.
                continue
            except BlockingIOError:
                return
    finally:
        os.close(descriptor)


def lines(drive: Drive) -> list[str]:
    """Return the messages since boot that name the controller, its disks or its function."""
    names = rf"\b({drive.controller.name}(n\d+)?|{re.escape(drive.function.name)})\b"
    messages = (record.partition(";")[2].partition("\n")[0] for record in _records())
    return [message for message in messages if re.search(names, message)]
