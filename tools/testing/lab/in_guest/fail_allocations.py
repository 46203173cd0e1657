# SPDX-License-Identifier: GPL-2.0
"""Runs in the guest and repeats an action of rnvme, failing a later allocation each time.

It prints a line of JSON for each round. Only allocations with a module's code among their
nearest callers count, in whichever task. That needs the kernel's stack-trace filter.
"""

import argparse
import contextlib
import ctypes
import errno
import glob
import json
import mmap
import os
import re
from collections.abc import Callable
from pathlib import Path

DRIVER = "/sys/bus/pci/drivers/rnvme"
WRITE_QUEUES = "/sys/module/rnvme/parameters/write_queues"
WARNING = 4
SYS_FINIT_MODULE, SYS_DELETE_MODULE = 313, 176
# x86-64 keeps modules, and no other code, from here on.
MODULES_START = 0xFFFFFFFFA0000000
IO_BYTES = 64 << 10

libc = ctypes.CDLL(None, use_errno=True)


def put(path: str, value: object) -> None:
    """Write an attribute. A buffered file would try again when it is closed."""
    with open(path, "wb", buffering=0) as file:
        file.write(str(value).encode())


def syscall(*arguments: int | bytes) -> None:
    """Make a system call that Python has no name for."""
    if libc.syscall(*arguments):
        raise OSError(ctypes.get_errno(), "system call")


def extent(function: str) -> tuple[str, str]:
    """Return where a function of the kernel starts and where the next one does."""
    symbols = Path("/proc/kallsyms").read_text()
    ((start, end),) = re.findall(rf"(?m)^(\w+) T {function}\n(\w+)", symbols)
    return f"0x{start}", f"0x{end}"


class Injector:
    """Fails exactly the n-th allocation from now.

    The kernel's counter can be neither read nor reset, but it equals `interval` once that has
    fired. So an injector stays armed until it fires, and `count` is carried from run to run.
    """

    def __init__(self, name: str, depth: int) -> None:
        self.folder = f"/sys/kernel/debug/{name}"
        interval = int(Path(self.folder, "interval").read_text())
        self.count = interval if interval > 1 else 0
        self.set(verbose=0, ignore_gfp_wait=0, stacktrace_depth=depth)
        self.set(require_start=hex(MODULES_START))
        # It ignores a failure, and the kernel later warns that the file is missing.
        start, end = extent("register_irq_proc")
        self.set(reject_start=start, reject_end=end)
        if name == "fail_page_alloc":
            self.set(min_order=0, ignore_gfp_highmem=0)

    def set(self, **values: object) -> None:
        """Write settings, in order."""
        for name, value in values.items():
            put(f"{self.folder}/{name.replace('_', '-')}", value)

    def arm(self, nth: int) -> None:
        """Choose the allocation to fail. An interval of 1 does not advance the counter."""
        interval = self.count + nth
        self.count = interval if interval > 1 else 0
        self.set(interval=interval, times=1)

    def run(self, action: Callable[[], None]) -> tuple[bool, str | None]:
        """Return whether the fault fired during an action, and the action's error."""
        error = None
        self.set(probability=100)
        try:
            action()
        except OSError as failure:
            error = errno.errorcode[failure.errno or 0]
        self.set(probability=0)
        return Path(self.folder, "times").read_text().strip() == "0", error


class Subject:
    """The driver and its one drive."""

    def __init__(self, address: str, module: str) -> None:
        self.address, self.module = address, module
        self.device = f"/sys/bus/pci/devices/{address}"

    def load(self) -> None:
        """Load the module, with several queues even on one CPU. It must not probe by itself."""
        with open(self.module, "rb") as file:
            syscall(SYS_FINIT_MODULE, file.fileno(), b"write_queues=1 poll_queues=1", 0)

    def unload(self) -> None:
        """Unload the module if it is there."""
        if os.path.exists("/sys/module/rnvme"):
            syscall(SYS_DELETE_MODULE, b"rnvme", 0)

    def probe(self) -> None:
        """Probe and scan. Only through this file is that synchronous."""
        put(f"{DRIVER}/bind", self.address)

    def unbind(self) -> None:
        """Unbind the drive if it is bound."""
        if os.path.exists(f"{self.device}/driver"):
            put(f"{DRIVER}/unbind", self.address)

    def reset(self) -> None:
        """Reset the controller."""
        put("/sys/class/nvme/nvme0/reset_controller", 1)

    def remap(self) -> None:
        """Reset the controller, which then has other queues than those that it was probed with."""
        put(WRITE_QUEUES, 0)
        try:
            self.reset()
        finally:
            put(WRITE_QUEUES, 1)

    def working_disks(self) -> int:
        """Write and read every disk. An I/O error on one that is there ends the program."""
        if [Path(path).read_text() for path in glob.glob("/sys/class/nvme/*/state")] != ["live\n"]:
            return 0
        paths = glob.glob("/dev/nvme*n*")
        for path in paths:
            written, read = mmap.mmap(-1, IO_BYTES), mmap.mmap(-1, IO_BYTES)
            written.write(os.urandom(IO_BYTES))
            fd = os.open(path, os.O_RDWR | os.O_DIRECT)
            os.pwritev(fd, [written], 1 << 20)
            os.preadv(fd, [read], 1 << 20)
            os.close(fd)
            if read[:] != written[:]:
                raise SystemExit(f"{path} returned other data")
        return len(paths)

    def leftovers(self) -> list[str]:
        """Return what an unbound driver should no longer hold."""
        patterns = ("/dev/nvme*", "/sys/class/nvme/*", "/sys/block/nvme*", "/proc/irq/*/nvme*")
        found = [path for each in patterns for path in glob.glob(each)]
        found += glob.glob(f"{self.device}/msi_irqs/*")
        found += [line for line in Path("/proc/iomem").read_text().splitlines() if "nvme" in line]
        if Path(self.device, "enable").read_text().strip() != "1":
            found.append("an unbalanced enable count")
        if not os.path.exists("/sys/module/rnvme"):
            found += glob.glob("/sys/class/nvme") + glob.glob(DRIVER)
        return found


def warnings(kmsg: int) -> list[str]:
    """Return the warnings and errors that have been logged since the last call."""
    lines = []
    with contextlib.suppress(BlockingIOError):
        while True:
            head, _, text = os.read(kmsg, 8192).decode().partition(";")
            if int(head.partition(",")[0]) & 7 <= WARNING:
                lines.append(text.partition("\n")[0])
    return lines


def main() -> None:
    """Sweep until the action makes too few allocations to reach the chosen one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["load", "probe", "reset", "remap"])
    parser.add_argument("injector", choices=["failslab", "fail_page_alloc"])
    for name, kind in (("depth", int), ("stride", int), ("address", str), ("module", str)):
        parser.add_argument(name, type=kind)
    options = parser.parse_args()

    subject = Subject(options.address, options.module)
    injector = Injector(options.injector, options.depth)
    kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    os.lseek(kmsg, 0, os.SEEK_END)

    def one_round(nth: int | None) -> bool:
        if options.action in ("reset", "remap"):
            subject.probe()
        if options.action == "remap":
            put("/sys/block/nvme0n1/queue/scheduler", "mq-deadline")
        fired, error = injector.run(getattr(subject, options.action))
        if options.action == "load" and not error:
            subject.probe()
        disks = subject.working_disks()
        subject.unbind()
        if options.action == "load":
            subject.unload()
        outcome = {"nth": nth, "fired": fired, "error": error, "disks": disks}
        print(json.dumps({**outcome, "log": warnings(kmsg), "leftovers": subject.leftovers()}))
        return fired

    put("/sys/bus/pci/drivers_autoprobe", 0)
    # Only a function's first enable and last disable run ACPI's interpreter, which a failed
    # allocation corrupts, and which takes seconds on the debug kernel.
    put(f"{subject.device}/enable", 1)
    if options.action != "load":
        subject.load()
    nth = 1
    injector.arm(nth)
    while one_round(nth):
        nth += options.stride
        injector.arm(nth)
    # Use up the last fault, so that the counter is known again.
    while nth > 1 and not one_round(None):
        pass
    subject.unload()
    put(f"{subject.device}/enable", 0)
    put("/sys/bus/pci/drivers_autoprobe", 1)


if __name__ == "__main__":
    main()
