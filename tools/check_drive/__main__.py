# SPDX-License-Identifier: GPL-2.0
"""Test one drive through rnvme, and write a report. The report has no serial numbers."""

import argparse
from pathlib import Path

from check_drive import checks, kernel_log
from check_drive.disk import open_all
from check_drive.report import Report
from common.cli import run_main
from common.drive import DESTROY_OPTION, Drive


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


def _main() -> int:
    options = _parse()
    drive = Drive.find(options.drive)
    if options.destroy:
        drive.require_named_as_a_whole(options.drive)
    with (
        open_all(drive, writable=options.destroy) as disks,
        Report.create(options.report, "drive check", drive) as report,
    ):
        report.describe(drive)
        report.section("Checks", ())
        for result in checks.run_all(drive, disks, destroy=options.destroy):
            report.add_result(result)
        report.add_state(drive)
        report.section("Kernel log", kernel_log.lines(drive))
    print(f"The report is in {options.report}.")
    return int(report.has_failed)


if __name__ == "__main__":
    run_main("check-drive", _main)
