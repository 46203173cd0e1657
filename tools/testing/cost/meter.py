# SPDX-License-Identifier: GPL-2.0
"""The guest in which instructions are counted."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cost import programs
from cost.cases import Case, Platform
from cost.profile import Profile, Run
from cost.symbols import Symbols, demangle
from lab import progress
from lab.drivers import Disk, Driver
from lab.errors import LabError
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import Controller, Machine, Namespace
from lab.module import C_DRIVER, RNVME

WORKLOAD = "/tmp/workload"

_MODULES = {C_DRIVER: {"nvme", "nvme_core"}, RNVME: {"rnvme"}}
_QUEUE_SETTINGS = {"scheduler": "none", "iostats": "0", "nomerges": "2"}


def _machine(counts: Path, platform: Platform, kernel: str) -> Machine:
    # Plain null-co leaves buffers alone, and the workload could not check them.
    namespace = Namespace(null=True, options={"drive": "zeroes"})
    return Machine(
        # Whether a shadow doorbell saves the MMIO write depends on the host's timing.
        [Controller(namespaces=[namespace], options={"dbcs": False})],
        kernel=kernel,
        cpus=platform.cpus,
        iommu=platform.iommu,
        # A ring gives its pages back some time after its program has ended.
        cmdline=["nokaslr", "hugepages=32"],
        qemu_args=[
            *("-blockdev", "null-co,node-name=zeroes,read-zeroes=on"),
            *("-plugin", f"{programs.plugin()},out={counts}"),
        ],
        # A plugin needs emulation, and this way a slow host adds no timer ticks.
        icount=True,
    )


@dataclass(frozen=True)
class Meter:
    """A guest under the plugin, and the file that the plugin writes."""

    guest: Guest
    counts: Path

    def measure(self, name: str, cases: Sequence[Case]) -> dict[Case, Profile]:
        """Run cases under a driver, which has a poll queue only for those that poll."""
        progress.say(f"counting the instructions of {name}")
        profiles: dict[Case, Profile] = {}
        for polled, alike in itertools.groupby(cases, lambda case: case.polled):
            profiles |= self._load_and_run(name, list(alike), poll_queues=int(polled))
        return profiles

    def _load_and_run(
        self, name: str, cases: Sequence[Case], poll_queues: int
    ) -> dict[Case, Profile]:
        self.guest.allow(DEFAULT_SECONDS)
        with Driver(self.guest, name).loaded(poll_queues=poll_queues) as driver:
            disk = driver.disk()
            self._check_bound(name, disk)
            for setting, value in _QUEUE_SETTINGS.items():
                self.guest.write(f"{disk.sysfs}/queue/{setting}", value)
            symbols = Symbols(demangle(self.guest.read("/proc/kallsyms")))
            profiles = {case: self._cheapest(case, disk, symbols) for case in cases}
        for case, profile in profiles.items():
            if profile.modules != _MODULES[name]:
                raise LabError(f"{case.name} on {name} ran the modules {sorted(profile.modules)}.")
        return profiles

    def _check_bound(self, name: str, disk: Disk) -> None:
        bound = PurePosixPath(self.guest.realpath(f"{disk.sysfs}/device/device/driver")).name
        if bound != name:
            raise LabError(f"{disk.name} is driven by {bound}, not by {name}.")

    def _cheapest(self, case: Case, disk: Disk, symbols: Symbols) -> Profile:
        runs = (self._run(case, disk, symbols) for _ in range(case.runs))
        return min(runs, key=lambda profile: profile.per_io(case.judged_by))

    def _run(self, case: Case, disk: Disk, symbols: Symbols) -> Profile:
        self.counts.unlink(missing_ok=True)
        node = disk.path.replace("nvme", "ng") if case.operation == "passthrough" else disk.path
        options = ["polled"] * case.polled + ["huge"] * case.huge_pages
        self.guest.run(WORKLOAD, node, case.operation, case.size, case.batch, case.rounds, *options)
        return Profile.parse(self.counts.read_text(), symbols, case.ios)


@contextmanager
def boot(platform: Platform, kernel: str = "fast") -> Iterator[Meter]:
    """Boot the guest, with no driver loaded."""
    with tempfile.TemporaryDirectory(prefix="cost-") as folder:
        counts = Path(folder, "counts")
        with Guest(_machine(counts, platform, kernel)) as guest:
            guest.write(WORKLOAD, programs.workload().read_bytes(), 0o755)
            yield Meter(guest, counts)


def compare(drivers: Sequence[str], cases: Sequence[Case], kernel: str = "fast") -> list[Run]:
    """Run cases under each driver. The drivers share a boot for each platform."""
    profiles: list[dict[Case, Profile]] = [{} for _ in drivers]
    for platform in dict.fromkeys(case.platform for case in cases):
        with boot(platform, kernel) as booted:
            own = [case for case in cases if case.platform == platform]
            for driver, found in zip(drivers, profiles, strict=True):
                found.update(booted.measure(driver, own))
    return list(map(Run, drivers, profiles))
