# SPDX-License-Identifier: GPL-2.0
"""Boots a guest under the counting plugin, and runs the cases in it."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cost.cases import Case, Platform
from cost.profile import Profile, Run
from cost.symbols import Symbols, demangle
from lab import c_programs, progress
from lab.drivers import Disk, Driver
from lab.errors import LabError
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import Controller, Machine, Namespace
from lab.module import C_DRIVER, RNVME

#: The path of workload.c's program in the guest.
WORKLOAD = "/tmp/workload"

_SOURCES = Path(__file__).parent
# The only modules whose code may run under each driver. That of the driver's name must.
_MODULES = {C_DRIVER: {"nvme", "nvme_core"}, RNVME: {"rnvme"}}
# These turn off the block layer's scheduling, accounting and merging.
_QUEUE_SETTINGS = {"scheduler": "none", "iostats": "0", "nomerges": "2"}


def _machine(counts: Path, platform: Platform, kernel: str) -> Machine:
    plugin = c_programs.build(_SOURCES / "plugin.c", "-shared", "-fPIC")
    # The backend is null-co with read-zeroes, so that the workload can check what it reads.
    zeroes = Namespace(null=True, options={"drive": "zeroes"})
    namespace = Namespace() if platform.has_ext4 else zeroes
    # Whether a shadow doorbell saves the MMIO write depends on the host's timing.
    options: dict[str, object] = {"dbcs": False}
    latency_ns = 200_000_000 if platform.is_slow else 0
    twins = []
    if platform.is_shared:
        options |= {"subsys": "twins", "serial": "lab0"}
        twins = [Controller("twin", [], options)]
    return Machine(
        [Controller(namespaces=[namespace], options=options), *twins],
        subsystems={"twins": {}} if twins else {},
        kernel=kernel,
        cpus=platform.cpus,
        iommu=platform.iommu is not None,
        is_iommu_lazy=platform.iommu == "lazy",
        # Reserve spare huge pages, since io_uring frees a run's pages some time after it exits.
        cmdline=["nokaslr", "hugepages=32"],
        qemu_args=[
            *("-blockdev", f"null-co,node-name=zeroes,read-zeroes=on,latency-ns={latency_ns}"),
            *("-plugin", f"{plugin},out={counts}"),
        ],
        # Guest time then follows the instruction count, so a slow host adds no timer ticks.
        icount=True,
    )


@dataclass(frozen=True)
class Meter:
    """A running guest whose instructions the plugin counts."""

    guest: Guest
    #: The file on the host to which the plugin writes its counts.
    counts: Path

    def measure(self, name: str, cases: Sequence[Case]) -> dict[Case, Profile]:
        """Run cases under the driver `name`, which gets a poll queue only for polled cases."""
        progress.say(f"counting the instructions of {name}")
        profiles: dict[Case, Profile] = {}
        for polled, group in itertools.groupby(cases, lambda case: case.polled):
            profiles |= self._load_and_run(name, list(group), poll_queues=int(polled))
        return profiles

    def _load_and_run(
        self, name: str, cases: Sequence[Case], poll_queues: int
    ) -> dict[Case, Profile]:
        self.guest.set_timeout(DEFAULT_SECONDS)
        with Driver(self.guest, name).loaded(poll_queues=poll_queues) as driver:
            disk = driver.disk()
            self._configure(name, disk)
            symbols = Symbols(demangle(self.guest.read("/proc/kallsyms")))
            with self._file_on(disk, cases[0].platform) as path:
                profiles = {case: self._best_run(case, path, symbols) for case in cases}
        for case, profile in profiles.items():
            if name not in profile.modules or not profile.modules <= _MODULES[name]:
                raise LabError(f"{case.name} on {name} ran the modules {sorted(profile.modules)}.")
        return profiles

    def _configure(self, name: str, disk: Disk) -> None:
        """Apply the queue settings to a disk and its paths, which must belong to driver `name`."""
        paths = self.guest.glob(f"{disk.sysfs}/multipath/*")
        if paths:
            self.guest.write(f"{disk.sysfs}/queue/iostats", _QUEUE_SETTINGS["iostats"])
        for folder in paths or [disk.sysfs]:
            bound = PurePosixPath(self.guest.realpath(f"{folder}/device/device/driver")).name
            if bound != name:
                raise LabError(f"{disk.name} is driven by {bound}, not by {name}.")
            for setting, value in _QUEUE_SETTINGS.items():
                self.guest.write(f"{folder}/queue/{setting}", value)

    @contextmanager
    def _file_on(self, disk: Disk, platform: Platform) -> Iterator[str]:
        """Provide the file that the workload opens."""
        if not platform.has_ext4:
            yield disk.path
            return
        self.guest.run("mkfs.ext4", "-qF", "-E", "lazy_itable_init=0", disk.path)
        self.guest.run("mount", "-o", "noatime", disk.path, "/mnt")
        self.guest.run("dd", "if=/dev/zero", "of=/mnt/file", "bs=1M", "count=1", "conv=fsync")
        yield "/mnt/file"
        self.guest.run("umount", "/mnt")

    def _best_run(self, case: Case, path: str, symbols: Symbols) -> Profile:
        runs = (self._run(case, path, symbols) for _ in range(case.runs))
        return min(runs, key=lambda profile: profile.per_io(case.target_column))

    def _run(self, case: Case, path: str, symbols: Symbols) -> Profile:
        self.counts.unlink(missing_ok=True)
        node = path.replace("nvme", "ng") if case.operation == "passthrough" else path
        options = ["polled"] * case.polled + ["huge"] * case.huge_pages
        self.guest.run(WORKLOAD, node, case.operation, case.size, case.batch, case.rounds, *options)
        return Profile.parse(self.counts.read_text(), symbols, case.ios)


@contextmanager
def boot(platform: Platform, kernel: str) -> Iterator[Meter]:
    """Boot the guest, with no driver loaded."""
    workload = c_programs.build(_SOURCES / "workload.c", "-luring")
    with tempfile.TemporaryDirectory(prefix="cost-") as folder:
        counts = Path(folder, "counts")
        with Guest(_machine(counts, platform, kernel)) as guest:
            guest.write(WORKLOAD, workload.read_bytes(), 0o755)
            yield Meter(guest, counts)


def compare(drivers: Sequence[str], cases: Sequence[Case], kernel: str) -> list[Run]:
    """Run cases under each driver in turn, with one boot for each platform."""
    profiles: list[dict[Case, Profile]] = [{} for _ in drivers]
    for platform in dict.fromkeys(case.platform for case in cases):
        with boot(platform, kernel) as booted:
            own = [case for case in cases if case.platform == platform]
            for driver, found in zip(drivers, profiles, strict=True):
                found.update(booted.measure(driver, own))
    return list(map(Run, drivers, profiles))
