# SPDX-License-Identifier: GPL-2.0
"""Check one drive through rnvme, and write a report without serial numbers for a bug."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from check_drive import checks, kernel_log, report
from check_drive.claim import claimed
from check_drive.disk import Disk
from check_drive.drive import DESTROY, Drive, RefusalError


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="check-drive",
        description=__doc__,
        epilog="The exit status is 1 if a check fails, and 2 if the drive is refused.",
        # No shorter spelling may stand for the option that destroys.
        allow_abbrev=False,
    )
    parser.add_argument("drive", help="such as /dev/nvme0, nvme0n1 or 01:00.0")
    parser.add_argument("--report", type=Path, default=Path("rnvme-report.txt"), metavar="FILE")
    parser.add_argument(
        DESTROY, dest="destroy", action="store_true", help="also write, discard and reset"
    )
    return parser.parse_args()


def _results(drive: Drive, disks: list[Disk], *, destroy: bool) -> Iterator[checks.Result]:
    errors = drive.error_counts()
    for disk in disks:
        yield from (checks.run(check, drive, disk) for check in checks.READING)
        for check in checks.DESTROYING:
            yield checks.run(check, drive, disk, skip=None if destroy else f"needs {DESTROY}")
    yield checks.compare_errors(drive, errors)


def _main(options: argparse.Namespace) -> int:
    drive = Drive.find(options.drive)
    if options.destroy:
        drive.require_whole(options.drive)
    if options.report.exists() and not options.report.is_file():
        raise RefusalError(f"the report cannot go to {options.report}, which is no plain file")
    with (
        claimed(drive, writable=options.destroy) as disks,
        options.report.open("w", encoding="ascii") as file,
    ):
        document = report.Report(drive, file)
        failed = False
        for result in _results(drive, disks, destroy=options.destroy):
            print(result, flush=True)
            document.add(str(result))
            failed |= result.verdict == checks.FAILED
        document.finish(kernel_log.lines(drive))
    print(f"The report is in {options.report}.")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(_main(_parse()))
    except (RefusalError, OSError) as error:
        hint = " Run this as root." if isinstance(error, PermissionError) else ""
        print(f"check-drive: {error}.{hint}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
