# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl trial`: tries rnvme on a drive that the C driver has, and gives the drive back."""

import random
import statistics
import tempfile
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from benchmark import sampler
from benchmark.drives import Drives, stop_on_signals
from benchmark.preset import Preset
from benchmark.results import Results
from check_drive import checks, kernel_log
from check_drive.checks import FAILED, PASSED, Result
from check_drive.disk import open_all
from check_drive.report import Report
from check_drive.survey import Survey
from common.cli import ToolError, format_table
from common.drive import C_DRIVER, DRIVERS, RNVME, RNVME_MODULE, Drive, driver_of, read_attribute
from common.exclusive import InUseError
from common.system import LOCAL, find_program
from rnvmectl import move

_Step = Generator[Result, None, None]

_BUG_COUNTS = (Path("/sys/kernel/warn_count"), Path("/sys/kernel/oops_count"))


def _survey(drive: Drive) -> Survey:
    with open_all(drive, writable=False) as disks:
        return Survey.take(drive, disks)


def _speeds(drives: Drives) -> list[str]:
    """Run the benchmark, and return a table of the means, with the range of the samples."""
    preset = Preset.load("trial")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples.jsonl")
        results = Results.resume(path, preset.data, DRIVERS, random.randrange(1 << 32))
        sampler.sample(drives, results, preset.setups[0], may_destroy=False)
    rows = [["IOPS: mean (lowest to highest)", "C", RNVME]]
    for cell in sorted({key.cell for key in results.samples}):
        rows.append([cell.label()])
        for side in range(len(DRIVERS)):
            samples = results.samples.items()
            iops = [it.iops for key, it in samples if (key.cell, key.side) == (cell, side)]
            rows[-1].append(f"{statistics.fmean(iops):,.0f} ({min(iops):,.0f} to {max(iops):,.0f})")
    return format_table(rows).splitlines()


class _Trial:
    """The steps from the first move on. Each result goes into the report at once."""

    def __init__(self, drive: Drive, report: Report, survey: Survey, *, destroy: bool) -> None:
        self._address, self._report, self._survey = drive.function.name, report, survey
        self._destroy = destroy
        self._drives = Drives(LOCAL, [self._address])
        #: The drive under each of the names that it has had.
        self.seen = [drive]

    def _find(self, driver: str) -> Drive:
        self.seen.append(Drive.find(self._address, [driver]))
        return self.seen[-1]

    def _run(self, subject: str, step: _Step) -> None:
        try:
            # A step that is left suspended would keep the disks open, and so on rnvme.
            with closing(step):
                for result in step:
                    self._report.add_result(result)
        except InUseError:
            # This is no fault of rnvme, so there is no verdict.
            raise
        except (ToolError, OSError) as error:
            self._report.add_result(Result(FAILED, subject, str(error)))

    def _under_rnvme(self) -> _Step:
        self._drives.bind(RNVME)
        drive = self._find(RNVME)
        self._report.describe(drive)
        self._report.section("Checks", ())
        yield from self._survey.compare(_survey(drive), RNVME)
        # A driver that has misread the drive must not write to it.
        destroy = self._destroy and not self._report.has_failed
        with open_all(drive, writable=destroy) as disks:
            yield from checks.run_all(drive, disks, destroy=destroy)
        if destroy:
            self._survey = _survey(drive)
        self._report.add_state(drive)

    def _benchmark(self) -> _Step:
        table = _speeds(self._drives)
        print(*table, sep="\n")
        self._report.section("Speed", table)
        yield Result(PASSED, "the benchmark runs with both drivers")

    def _away_and_back(self) -> _Step:
        bugs = list(map(read_attribute, _BUG_COUNTS))
        with self._drives.with_parameters({}):
            self._run("rnvme takes the drive, and can be checked", self._under_rnvme())
            if not self._report.has_failed:
                self._run("the benchmark runs with both drivers", self._benchmark())
        self._report.section("Back with the C driver", ())
        yield from self._survey.compare(_survey(self._find(C_DRIVER)), "the C driver")
        is_clean = bugs == list(map(read_attribute, _BUG_COUNTS))
        yield Result(PASSED if is_clean else FAILED, "the kernel has reported no bug")

    def run(self) -> None:
        """Run every step that the earlier ones allow, and give the drive back in any case."""
        self._run("the C driver has the drive again", self._away_and_back())


def _require_no_member(drive: Drive) -> None:
    """Raise if udev would build something on the drive, such as RAID, whenever it appears."""
    for folder in (it for disk in drive.disks for it in (disk, *disk.glob("nvme*"))):
        kind = ""
        # blkid fails if it finds nothing.
        with suppress(ToolError):
            kind = LOCAL.run("blkid", "--probe", "-o", "value", "-s", "TYPE", f"/dev/{folder.name}")
        if kind.endswith("_member") or kind == "bcache":
            raise ToolError(f"{folder.name} is a {kind}, which udev would activate after the move")


def _find_spare_drive(name: str, *, destroy: bool) -> Drive:
    drive = Drive.find(name, DRIVERS)
    if driver_of(drive.function) != C_DRIVER:
        raise ToolError(
            f"a trial starts with the C driver: run 'rnvmectl move {drive.function.name} nvme'"
        )
    if destroy:
        drive.require_named_as_a_whole(name)
    drive.require_one_path()
    if not drive.disks:
        raise ToolError(f"{drive.controller.name} has no namespace to read")
    _require_no_member(drive)
    if not find_program("fio"):
        raise ToolError("the benchmark needs fio: run 'sudo apt install fio'")
    return drive


def trial(name: str, report_path: Path, *, destroy: bool) -> int:
    """Run the trial, print its verdict, and return the exit status."""
    drive = _find_spare_drive(name, destroy=destroy)
    try:
        survey = _survey(drive)
    except PermissionError:
        raise
    except OSError as error:
        raise ToolError(f"the C driver cannot read {drive.controller.name}: {error}") from None
    was_loaded = RNVME_MODULE.exists()
    with Report.create(report_path, "trial", drive) as report:
        move.load(RNVME)
        steps = _Trial(drive, report, survey, destroy=destroy)
        stop_on_signals()
        try:
            steps.run()
        finally:
            report.section("Kernel log", kernel_log.lines(*steps.seen))
            if not was_loaded and driver_of(drive.function) != RNVME:
                with suppress(ToolError):
                    LOCAL.run("rmmod", RNVME)
        verdict = f"rnvme has {'FAILED' if report.has_failed else 'passed'} on this drive."
        report.section("Verdict", [verdict])
    print(f"{verdict} The report is in {report_path}.")
    return int(report.has_failed)
