# SPDX-License-Identifier: GPL-2.0
"""The guest that a disturbance acts on, and the assertions that disturbances share."""

import random
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePosixPath

from lab import module
from lab.drivers import Disk, Driver
from lab.guest import Guest
from lab.klog import IO_ERRORS
from stress import machines
from stress.sequence_writer import PAGE
from stress.traffic import Load, Traffic

#: QEMU's trace event for a controller that the driver has enabled by setting CC.EN.
ENABLED_EVENT = "pci_nvme_mmio_start_success"

# The line that rnvme logs for each reset, with the controller's name and the cause.
_RESET_LINE = re.compile(r"nvme (nvme\d+): reset: (.*)")

# Warnings that the C driver logs in normal operation on these machines.
_C_WARNINGS = ("resetting controller", "Ignoring bogus Namespace Identifiers", "shared namespace")


class Harness:
    """A guest with the driver under test loaded.

    The background I/O starts when a disturbance first needs it, and keeps running from one
    disturbance to the next.
    """

    def __init__(
        self, guest: Guest, seed: int = 0, *, is_direct: bool = False, **parameters: object
    ) -> None:
        """Load the driver with these module parameters.

        QEMU needs a subsystem to plug a controller in again, and so calls its namespaces shared.
        Most drives get no head disk, so these get one only with `multipath=1`.
        """
        self.guest = guest
        self.driver = Driver(guest)
        self.random = random.Random(seed)
        #: The serial number of each controller, which is how the lab identifies one.
        self.serials = [controller.serial for controller in guest.machine.controllers]
        #: Whether the background I/O includes passthrough commands that have no request.
        self.is_direct = is_direct
        self._traffic: Traffic | None = None
        self._parameters = {"multipath": 0, **parameters}
        self.load()
        #: The PCI address of the first controller.
        self.address = self.driver.pci_address()
        #: The sysfs folder of that PCI function.
        self.pci_sysfs = f"/sys/bus/pci/devices/{self.address}"
        #: The PCI address of the root port above it.
        self.root_port = PurePosixPath(guest.realpath(self.pci_sysfs)).parent.name
        self._allow_c_warnings()

    def load(self) -> None:
        """Load the driver, with the same parameters each time."""
        self.driver.load(**self._parameters)

    def mq_folders(self) -> list[str]:
        """Return the sysfs folders of the first controller's disks, or else of its paths."""
        return self.guest.glob(f"{self.driver.controller()}/nvme*n*")

    def _allow_c_warnings(self) -> None:
        if self.driver.name == module.C_DRIVER:
            self.guest.allow_warnings(*_C_WARNINGS)

    def check_log(self) -> None:
        """Check the kernel log, and forget which warnings the last disturbance has allowed."""
        self.guest.check_log()
        self._allow_c_warnings()

    def close(self) -> None:
        """Stop the I/O, check its results, and unload the driver."""
        self.stop_traffic()
        self.driver.unload()

    def _traffic_disks(self) -> dict[Path, Disk]:
        """Return every disk except the idle one, keyed by its image file on the host."""
        disks: dict[Path, Disk] = {}
        for controller in self.guest.machine.controllers:
            found = self.driver.disks(controller.serial)
            assert set(found) == {namespace.nsid for namespace in controller.namespaces}
            # Only the hot-pluggable controller of machines.standard() has an idle disk.
            if controller.is_replugged:
                del found[machines.IDLE_NSID]
            disks |= {self.guest.image(controller.serial, nsid): found[nsid] for nsid in found}
        return disks

    def idle_disk(self) -> Disk:
        """Return the disk without background I/O, for use as a file system or as swap."""
        return self.driver.disk(nsid=machines.IDLE_NSID)

    def ensure_traffic(self, load: Load | None = None) -> Traffic:
        """Start the background I/O unless it runs with this load, and wait for it to progress."""
        count = sum(len(controller.namespaces) for controller in self.guest.machine.controllers)
        load = load or (Load.DEEP if count <= 2 else Load.LIGHT)
        if not self._traffic or self._traffic.load != load:
            self.stop_traffic()
            self._traffic = Traffic(
                self.guest, self._traffic_disks(), load, is_direct=self.is_direct
            )
        self._traffic.wait_for_progress()
        return self._traffic

    def stop_traffic(self) -> None:
        """Stop the background I/O, and assert that it had no error."""
        if self._traffic:
            self._traffic.stop()
            self._traffic = None

    @contextmanager
    def expect_io_continues(self) -> Iterator[None]:
        """Assert that the background I/O makes progress both before and after the with block."""
        self.ensure_traffic()
        yield
        self.ensure_traffic()

    @contextmanager
    def expect_disk_removal(self) -> Iterator[None]:
        """Assert that the with block makes the background I/O fail, without corrupting data."""
        traffic = self.ensure_traffic(Load.REMOVABLE)
        self.guest.allow_warnings(*IO_ERRORS)
        yield
        self._traffic = None
        traffic.verify_after_removal()

    @contextmanager
    def expect_reboot(self) -> Iterator[None]:
        """Run I/O while the with block boots a new kernel. Then verify it and load the driver."""
        traffic = self.ensure_traffic()
        self.guest.allow_warnings(*IO_ERRORS)
        yield
        self._traffic = None
        traffic.verify_after_reboot()
        self.load()
        self.check_disks()

    def check_disks(self) -> None:
        """Wait for the disks, and compare the start of the first one with its image file."""
        for controller in self.guest.machine.controllers:
            self.driver.wait_for_disk(controller.serial, controller.namespaces[-1].nsid)
        seen = self.guest.read_direct(self.driver.wait_for_disk().path, 0, 4 * PAGE)
        assert seen == self.guest.read_image(0, 4 * PAGE)

    def wait_for_state(self, state: str, serial: str = "lab0") -> None:
        """Wait until a controller's state attribute in sysfs has this value."""
        path = f"{self.driver.controller(serial)}/state"
        self.guest.vm.wait_until(lambda: self.guest.read(path) == state, f"the state {state}")

    @contextmanager
    def expect_message(self, pattern: str) -> Iterator[None]:
        """After the with block, wait for a matching kernel message logged since it began."""
        vm, regex = self.guest.vm, re.compile(pattern)
        start = len(vm.console)
        yield
        vm.wait_until(lambda: regex.search(vm.console, start), f"'{pattern}' in the log")

    @contextmanager
    def expect_resets(self, cause: str, count: int | None = 1, probes: int = 0) -> Iterator[None]:
        """Assert that the with block causes `count` controller resets, or at least one if None.

        Resets are counted in QEMU's trace, as the times that a controller is enabled. A probe
        enables it too, so `probes` says how many to subtract. rnvme must also log one line for
        each reset, whose cause matches the pattern `cause`, and show the last cause in sysfs.
        """
        start = len(self.guest.log())
        with self.guest.vm.trace(ENABLED_EVENT) as enables:
            yield
            for serial in self.serials:
                self.wait_for_state("live", serial)
        seen = len(enables) - probes
        assert seen > 0 if count is None else seen == count, f"{seen} resets"
        if self.driver.name == module.C_DRIVER:
            return
        matches = map(_RESET_LINE.fullmatch, self.guest.log()[start:])
        logged = [(match[1], match[2]) for match in matches if match]
        causes = [text for _, text in logged]
        assert len(causes) == seen, f"{seen} resets were logged as {causes}"
        assert all(re.fullmatch(cause, text) for text in causes), causes
        for controller, last_cause in dict(logged).items():
            assert self.guest.read(f"/sys/class/nvme/{controller}/last_reset_cause") == last_cause

    def expect_no_reset(self) -> AbstractContextManager[None]:
        """Assert that the with block causes no controller reset."""
        return self.expect_resets("", 0)

    @contextmanager
    def override(self, path: str, value: object) -> Iterator[None]:
        """Write a value to a file in sysfs or procfs, and restore it after the with block.

        An exception skips the restore, because a guest is not used again after a failure.
        """
        before = self.guest.read(path)
        self.guest.write(path, str(value))
        yield
        self.guest.write(path, before)
