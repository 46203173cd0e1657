# SPDX-License-Identifier: GPL-2.0
"""Reads a disk for as long as a command runs, and prints the slowest read's time in seconds.

Usage: longest_read.py DISK COMMAND...
"""

import mmap
import os
import subprocess
import sys
import time

if __name__ == "__main__":
    disk = os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT)
    buffer = mmap.mmap(-1, 4096)
    longest = 0.0
    with subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            start = time.monotonic()
            os.preadv(disk, [buffer], 0)
            longest = max(longest, time.monotonic() - start)
            time.sleep(0.002)
    print(longest)
    sys.exit(command.returncode)
