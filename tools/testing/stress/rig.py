# SPDX-License-Identifier: GPL-2.0
"""A guest with the driver loaded and traffic running: what a disturbance acts on."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from lab import module
from lab.drivers import Disk, Driver
from lab.guest import Guest
from lab.klog import IO_ERRORS
from stress import ledger, machines
from stress.traffic import Load, Traffic

ENABLED = "pci_nvme_mmio_start_success"

_RESET_LINE = re.compile(r"nvme (nvme\d+): reset: (.*)")

# The C driver logs at warning level what is routine here.
_C_ROUTINE = ("resetting controller", "Ignoring bogus Namespace Identifiers", "shared namespace")


class Rig:
    """Loads the driver. Traffic starts when a disturbance asks for it, and outlives it."""

    def __init__(self, guest: Guest, seed: int = 0, **parameters: object) -> None:
        self.guest = guest
        self.driver = Driver(guest)
        self.random = random.Random(seed)
        self.serials = [controller.serial for controller in guest.machine.controllers]
        self._traffic: Traffic | None = None
        self.driver.load(**parameters)
        #: The first controller's PCI address, and that of its root port.
        self.address = self.driver.pci_address()
        self.function = f"/sys/bus/pci/devices/{self.address}"
        self.port = PurePosixPath(guest.realpath(self.function)).parent.name
        self._expect_routine()

    def _expect_routine(self) -> None:
        if self.driver.name == module.C_DRIVER:
            self.guest.expect_log(*_C_ROUTINE)

    def check_log(self) -> None:
        """Check the log, so that what one disturbance may print excuses no other."""
        self.guest.check_log()
        self._expect_routine()

    def close(self) -> None:
        """End the traffic, check it, and unload the driver."""
        self.stop_traffic()
        self.driver.unload()

    def _busy_disks(self) -> dict[Path, Disk]:
        disks: dict[Path, Disk] = {}
        for controller in self.guest.machine.controllers:
            found = self.driver.disks(controller.serial)
            assert set(found) == {namespace.nsid for namespace in controller.namespaces}
            if controller.replugs:
                del found[machines.SPARE]
            disks |= {self.guest.image(controller.serial, nsid): found[nsid] for nsid in found}
        return disks

    def spare(self) -> Disk:
        """Return the disk that has no traffic."""
        return self.driver.disk(nsid=machines.SPARE)

    def traffic(self, load: Load | None = None) -> Traffic:
        """Return traffic that has just been seen to move."""
        count = sum(len(controller.namespaces) for controller in self.guest.machine.controllers)
        load = load or (Load.DEEP if count <= 2 else Load.LIGHT)
        if not self._traffic or self._traffic.load != load:
            self.stop_traffic()
            self._traffic = Traffic(self.guest, self._busy_disks(), load)
        self._traffic.wait_for_progress()
        return self._traffic

    def stop_traffic(self) -> None:
        """End the traffic, which must have met no error."""
        if self._traffic:
            self._traffic.stop()
            self._traffic = None

    @contextmanager
    def unnoticed(self) -> Iterator[None]:
        """Run a block under traffic that must go on after it."""
        self.traffic()
        yield
        self.traffic()

    @contextmanager
    def losing_the_disk(self) -> Iterator[None]:
        """Run a block that takes the disk from under the traffic."""
        traffic = self.traffic(Load.REMOVABLE)
        self.guest.expect_log(*IO_ERRORS)
        yield
        self._traffic = None
        traffic.collect()

    @contextmanager
    def losing_the_kernel(self) -> Iterator[None]:
        """Run a block that boots another kernel under the traffic, and load the driver there."""
        traffic = self.traffic()
        self.guest.expect_log(*IO_ERRORS)
        yield
        self._traffic = None
        traffic.audit_orphaned()
        self.driver.load()
        self.check_disks()

    def check_disks(self) -> None:
        """Wait for the disks, and make sure that the first shows what its ledger left."""
        for controller in self.guest.machine.controllers:
            self.driver.wait_for_disk(controller.serial, controller.namespaces[-1].nsid)
        seen = self.guest.read_direct(self.driver.wait_for_disk().path, 0, 4 * ledger.PAGE)
        assert seen == self.guest.read_image(0, 4 * ledger.PAGE)

    def wait_for_state(self, state: str, serial: str = "lab0") -> None:
        """Wait until sysfs shows a controller in a state."""
        path = f"{self.driver.controller(serial)}/state"
        self.guest.vm.wait_until(lambda: self.guest.read(path) == state, f"the state {state}")

    @contextmanager
    def until_logged(self, pattern: str) -> Iterator[None]:
        """After the block, wait for a line that the kernel has logged since its start."""
        vm, regex = self.guest.vm, re.compile(pattern)
        start = len(vm.console)
        yield
        vm.wait_until(lambda: regex.search(vm.console, start), f"'{pattern}' in the log")

    @contextmanager
    def resets(self, cause: str, count: int | None = 1, probes: int = 0) -> Iterator[None]:
        """Assert that a block resets controllers count times in all, or with None at least once.

        QEMU is the witness. rnvme must log one line for each, and keep the last cause in sysfs.
        """
        start = len(self.guest.log())
        with self.guest.vm.trace(ENABLED) as starts:
            yield
            for serial in self.serials:
                self.wait_for_state("live", serial)
        seen = len(starts) - probes
        assert seen > 0 if count is None else seen == count, f"{seen} resets"
        if self.driver.name == module.C_DRIVER:
            return
        lines = [m for line in self.guest.log()[start:] if (m := _RESET_LINE.fullmatch(line))]
        causes = [line[2] for line in lines]
        assert len(causes) == seen, f"{seen} resets were logged as {causes}"
        assert all(re.fullmatch(cause, each) for each in causes), causes
        for name, last in {line[1]: line[2] for line in lines}.items():
            assert self.guest.read(f"/sys/class/nvme/{name}/last_reset_cause") == last

    @contextmanager
    def setting(self, path: str, value: object) -> Iterator[None]:
        """Change a file in sysfs for a block."""
        before = self.guest.read(path)
        self.guest.write(path, str(value))
        yield
        self.guest.write(path, before)
