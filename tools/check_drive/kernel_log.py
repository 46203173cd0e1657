# SPDX-License-Identifier: GPL-2.0
"""Reads the kernel's messages about a drive from /dev/kmsg."""

import os
import re
from collections.abc import Iterator

from common.drive import Drive

_LONGEST_RECORD = 8192


def _records() -> Iterator[str]:
    descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            try:
                yield os.read(descriptor, _LONGEST_RECORD).decode("latin-1")
            except BrokenPipeError:
                # The kernel has overwritten unread records. The next read gets the oldest one left.
                continue
            except BlockingIOError:
                return
    finally:
        os.close(descriptor)


def lines(*drives: Drive) -> list[str]:
    """Return the messages since boot that name a controller, its disks or its function.

    This includes what rnvme says about no drive, and its frames in a stack trace.
    """
    each = (rf"{it.controller.name}(n\d+)?|{re.escape(it.function.name)}" for it in drives)
    names = rf"\b({'|'.join(each)})\b|^rnvme: |\[rnvme\]"
    # A record is "PREFIX;MESSAGE\n", followed by lines of metadata.
    messages = (record.partition(";")[2].partition("\n")[0] for record in _records())
    return [message for message in messages if re.search(names, message)]
