# SPDX-License-Identifier: GPL-2.0
"""Test one drive through rnvme, and write a report. The report has no serial numbers."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from check_drive import admin, checks, kernel_log, report
from check_drive.disk import Disk
from common.cli import ToolError, run_main
from common.drive import DESTROY_OPTION, Drive
from common.exclusive import open_disks


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="check-drive",
        description=__doc__,
        epilog="The exit status is 1 if a check fails, and 2 if the drive is refused.",
        # The option that destroys data must be typed in full.
        allow_abbrev=False,
    )
    parser.add_argument("drive", help="such as /dev/nvme0, nvme0n1 or 01:00.0")
    parser.add_argument("--report", type=Path, default=Path("rnvme-report.txt"), metavar="FILE")
    parser.add_argument(
        DESTROY_OPTION, dest="destroy", action="store_true", help="also write, discard and reset"
    )
    return parser.parse_args()


def _run_checks(drive: Drive, disks: list[Disk], *, destroy: bool) -> Iterator[checks.Result]:
    skip = None if destroy else f"needs {DESTROY_OPTION}"
    errors_before = admin.error_counts(drive)
    for disk in disks:
        yield from (checks.run(check, drive, disk) for check in checks.READ_ONLY)
        yield from (checks.run(check, drive, disk, skip) for check in checks.DESTRUCTIVE)
    yield checks.compare_errors(drive, errors_before)


def _main() -> int:
    options = _parse()
    drive = Drive.find(options.drive)
    if options.destroy:
        drive.require_named_as_a_whole(options.drive)
    if options.report.exists() and not options.report.is_file():
        raise ToolError(f"the report cannot go to {options.report}, which is no plain file")
    with (
        open_disks(drive, writable=options.destroy) as descriptors,
        options.report.open("w", encoding="ascii") as file,
    ):
        disks = [Disk(folder, descriptor) for folder, descriptor in descriptors.items()]
        document = report.Report(drive, file)
        failed = False
        for result in _run_checks(drive, disks, destroy=options.destroy):
            print(result, flush=True)
            document.add(str(result))
            failed |= result.verdict == checks.FAILED
        document.finish(kernel_log.lines(drive))
    print(f"The report is in {options.report}.")
    return int(failed)


if __name__ == "__main__":
    run_main("check-drive", _main)
