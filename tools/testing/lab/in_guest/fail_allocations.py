# SPDX-License-Identifier: GPL-2.0
"""Repeats an action of rnvme, and makes a later memory allocation fail in each round.

It prints one line of JSON for each round. An allocation counts, in any task, if module code is
among its nearest `depth` callers. That needs the stack trace filter of the kernel's fault
injection.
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
#: The log level KERN_WARNING.
WARNING = 4
SYS_FINIT_MODULE, SYS_DELETE_MODULE = 313, 176
#: On x86-64, the only code at or above this address is that of modules.
MODULES_START = 0xFFFFFFFFA0000000
IO_BYTES = 64 << 10

libc = ctypes.CDLL(None, use_errno=True)


def write_attribute(path: str, value: object) -> None:
    """Write an attribute, unbuffered. A buffered file would repeat a failed write at close."""
    with open(path, "wb", buffering=0) as file:
        file.write(str(value).encode())


def syscall(*arguments: int | bytes) -> None:
    """Make a system call that Python has no wrapper for, and raise OSError if it fails."""
    if libc.syscall(*arguments):
        raise OSError(ctypes.get_errno(), "system call")


def symbol_range(function: str) -> tuple[str, str]:
    """Return the address of a kernel function, and that of the next symbol."""
    symbols = Path("/proc/kallsyms").read_text()
    ((start, end),) = re.findall(rf"(?m)^(\w+) T {function}\n(\w+)", symbols)
    return f"0x{start}", f"0x{end}"


class Injector:
    """Makes exactly the n-th allocation from now fail, with failslab or fail_page_alloc.

    The kernel fails an allocation when its count of allocations is a multiple of `interval`. That
    count can be neither read nor reset, but it equals `interval` just after the failure. So the
    injector stays armed until it fires, and `count` takes its first value from the `interval` that
    the previous run left.
    """

    def __init__(self, name: str, depth: int) -> None:
        self.folder = f"/sys/kernel/debug/{name}"
        interval = int(Path(self.folder, "interval").read_text())
        self.count = interval if interval > 1 else 0
        self.set(verbose=0, ignore_gfp_wait=0, stacktrace_depth=depth)
        self.set(require_start=hex(MODULES_START))
        # Exempt register_irq_proc. It ignores a failure, and the kernel later warns that its file
        # is missing.
        start, end = symbol_range("register_irq_proc")
        self.set(reject_start=start, reject_end=end)
        if name == "fail_page_alloc":
            self.set(min_order=0, ignore_gfp_highmem=0)

    def set(self, **values: object) -> None:
        """Write the injector's debugfs attributes, in the order given."""
        for name, value in values.items():
            write_attribute(f"{self.folder}/{name.replace('_', '-')}", value)

    def arm(self, nth: int) -> None:
        """Choose the allocation to fail. With an interval of 1, the kernel does not count."""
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


class Driver:
    """The actions on rnvme and its one drive."""

    def __init__(self, address: str, module: str) -> None:
        self.address, self.module = address, module
        self.device = f"/sys/bus/pci/devices/{address}"

    def load(self) -> None:
        """Load the module, with parameters that give several queues even on one CPU."""
        with open(self.module, "rb") as file:
            syscall(SYS_FINIT_MODULE, file.fileno(), b"write_queues=1 poll_queues=1", 0)

    def unload(self) -> None:
        """Unload the module if it is there."""
        if os.path.exists("/sys/module/rnvme"):
            syscall(SYS_DELETE_MODULE, b"rnvme", 0)

    def probe(self) -> None:
        """Bind the drive. Unlike an automatic probe, this waits for the probe and the scan."""
        write_attribute(f"{DRIVER}/bind", self.address)

    def unbind(self) -> None:
        """Unbind the drive if it is bound."""
        if os.path.exists(f"{self.device}/driver"):
            write_attribute(f"{DRIVER}/unbind", self.address)

    def reset(self) -> None:
        """Reset the controller."""
        write_attribute("/sys/class/nvme/nvme0/reset_controller", 1)

    def remap(self) -> None:
        """Reset the controller with other queue counts, so that the queues are mapped anew."""
        write_attribute(WRITE_QUEUES, 0)
        try:
            self.reset()
        finally:
            write_attribute(WRITE_QUEUES, 1)

    def working_disks(self) -> int:
        """Check I/O on every disk, and return their number. A failure ends the program."""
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
        """Return the nodes and resources that the driver has failed to release at unbind."""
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
    """Run rounds until the action makes too few allocations to reach the chosen one."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["load", "probe", "reset", "remap"])
    parser.add_argument("injector", choices=["failslab", "fail_page_alloc"])
    for name, kind in (("depth", int), ("stride", int), ("address", str), ("module", str)):
        parser.add_argument(name, type=kind)
    parser.add_argument("--scheduler", default="mq-deadline", help="of the disk, during a remap")
    options = parser.parse_args()

    driver = Driver(options.address, options.module)
    injector = Injector(options.injector, options.depth)
    kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    os.lseek(kmsg, 0, os.SEEK_END)

    def one_round(nth: int | None) -> bool:
        if options.action in ("reset", "remap"):
            driver.probe()
        if options.action == "remap":
            write_attribute("/sys/block/nvme0n1/queue/scheduler", options.scheduler)
        fired, error = injector.run(getattr(driver, options.action))
        if options.action == "load" and not error:
            driver.probe()
        disks = driver.working_disks()
        driver.unbind()
        if options.action == "load":
            driver.unload()
        outcome = {"nth": nth, "fired": fired, "error": error, "disks": disks}
        print(json.dumps({**outcome, "log": warnings(kmsg), "leftovers": driver.leftovers()}))
        return fired

    write_attribute("/sys/bus/pci/drivers_autoprobe", 0)
    # Keep the function enabled throughout. Its first enable and last disable run ACPI's
    # interpreter, which a failed allocation corrupts, and which takes seconds on the debug kernel.
    write_attribute(f"{driver.device}/enable", 1)
    if options.action != "load":
        driver.load()
    nth = 1
    injector.arm(nth)
    while one_round(nth):
        nth += options.stride
        injector.arm(nth)
    # Repeat the action until the last fault has fired, so that the kernel's count is known again.
    while nth > 1 and not one_round(None):
        pass
    driver.unload()
    write_attribute(f"{driver.device}/enable", 0)
    write_attribute("/sys/bus/pci/drivers_autoprobe", 1)


if __name__ == "__main__":
    main()
