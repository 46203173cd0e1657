# SPDX-License-Identifier: GPL-2.0
"""usage: longest_read.py DISK COMMAND...

Runs in the guest, reads a disk for as long as a command runs, and prints the seconds that the
slowest read took.
"""

import mmap
import os
import subprocess
import sys
import time

if __name__ == "__main__":
    disk, buffer, longest = (
        os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT),
        mmap.mmap(-1, 4096),
        0.0,
    )
    with subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            start = time.monotonic()
            os.preadv(disk, [buffer], 0)
            longest = max(longest, time.monotonic() - start)
            time.sleep(0.002)
    print(longest)
    sys.exit(command.returncode)
