# SPDX-License-Identifier: GPL-2.0
"""The device under test: a modelled drive and its driver, with the steps that tests share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from lab.drivers import Disk, Driver
from lab.guest import Guest, Job
from lab.machine import KIB, MIB, modelled
from lab.model import Drive, Record
from lab.module import C_DRIVER

#: Most tests share this machine, and plug their own drive into it.
MACHINE = modelled(cpus=4, cmdline=["hugepages=4"])

#: An offset that no partition scan reads, so only the test's own I/O goes there, and its LBA.
QUIET = 16 * MIB
QUIET_LBA = QUIET // 512
PAGE = 4 * KIB

#: For `Guest.allow_warnings`: it matches any kernel warning, but no violation that a model reports.
ANY_WARNING = r"^(?!model )"

# The C driver logs these routine events as warnings.
_C_ROUTINE = ("resetting controller", "missing or invalid SUBNQN", "using unchecked data buffer")


class Dut:
    """A drive that has been plugged into a guest. The driver is not loaded yet."""

    def __init__(self, guest: Guest, drive: Drive) -> None:
        self.guest = guest
        self.serial = drive.serial
        self.model = guest.reconfigure_model(drive)
        self.driver = Driver(guest)
        self.is_c = self.driver.name == C_DRIVER
        if self.is_c:
            guest.allow_warnings(*_C_ROUTINE)

    @contextmanager
    def loaded(self, **parameters: object) -> Iterator[Record]:
        """Load the driver for a block, and yield a record that is filled after the unload."""
        with self.model.record() as record, self.driver.loaded(**parameters):
            yield record

    def expect(self, *, ours: str, c: str) -> None:
        """Allow a warning until the next check, given each driver's pattern for it."""
        self.guest.allow_warnings(c if self.is_c else ours)

    def logged(self, text: str) -> int:
        """Count the lines that contain a text, since the log was last checked."""
        return sum(text in line for line in self.guest.log())

    @property
    def controller(self) -> str:
        """The controller's folder in sysfs."""
        return self.driver.controller(self.serial)

    @property
    def node(self) -> str:
        """The controller's character device."""
        return f"/dev/{PurePosixPath(self.controller).name}"

    @property
    def disk(self) -> Disk:
        """The disk of namespace 1."""
        return self.driver.disk(self.serial)

    def is_bound(self) -> bool:
        """Whether the driver is bound to the PCI function."""
        return bool(self.guest.glob(f"{self.driver.sysfs}/{self.guest.address_of(self.serial)}"))

    def limit(self, name: str) -> int:
        """Return one of the disk's queue limits."""
        return int(self.guest.read(f"{self.disk.sysfs}/queue/{name}"))

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Poll until a condition holds."""
        self.guest.vm.wait_until(condition, what)

    def wait_for_state(self, state: str) -> None:
        """Wait until sysfs shows the controller in a state."""
        path = f"{self.controller}/state"
        self.wait_until(lambda: self.guest.read(path) == state, f"the state {state}")

    def wait_for_held(self, count: int = 1) -> None:
        """Wait until the model holds this many commands."""
        self.wait_until(lambda: len(self.model.state().held) >= count, f"{count} held commands")

    def reset(self) -> None:
        """Reset the controller, and wait until that is done."""
        self.guest.write(f"{self.controller}/reset_controller", "1")

    def start_sleep(self, seconds: int = 0) -> Callable[[], object]:
        """Start a suspend-to-idle, and return a function that waits for the resume.

        With pm_test, the guest resumes by itself, this long after its devices are suspended.
        """
        self.guest.write("/sys/module/suspend/parameters/pm_test_delay", str(seconds))
        self.guest.write("/sys/power/pm_test", "platform")
        return self.guest.start_write("/sys/power/state", "freeze")

    def set_timeout(self, milliseconds: int) -> None:
        """Set the disk's I/O timeout. The module parameter would also apply during the probe."""
        self.guest.write(f"{self.disk.sysfs}/queue/io_timeout", str(milliseconds))

    def stop_merging(self) -> None:
        """Make each request to the disk a command of its own."""
        self.guest.write(f"{self.disk.sysfs}/queue/nomerges", "2")

    def round_trip(self, length: int = 5 * PAGE, offset: int = QUIET, nsid: int = 1) -> None:
        """Write random data, and check it both in the backing file and by reading it back."""
        path, data = self.driver.disk(self.serial, nsid).path, os.urandom(length)
        self.guest.write_direct(path, offset, data)
        stored = self.guest.read_image(offset, length, self.serial, nsid)
        if not stored == data == self.guest.read_direct(path, offset, length):
            raise AssertionError(f"{path} does not hold what was written at {offset}")

    def start_read(self, offset: int = QUIET, cpu: int = 0) -> Job:
        """Start a direct read of one page."""
        place = (f"if={self.disk.path}", f"skip={offset // PAGE}", f"bs={PAGE}", "count=1")
        return self.guest.start("taskset", "-c", cpu, "dd", *place, "iflag=direct", "of=/dev/null")

    def use_every_queue(self) -> None:
        """Read on each CPU, and then check some data."""
        for job in [self.start_read(cpu=cpu) for cpu in range(self.guest.machine.cpus)]:
            job.wait()
        self.round_trip()
