# SPDX-License-Identifier: GPL-2.0
"""Choose between the C driver and rnvme for NVMe drives."""

import argparse
import runpy
import sys
from pathlib import Path

from common.cli import run_main
from common.drive import DESTROY_OPTION, DRIVERS
from rnvmectl import build, explain, listing, move, replace

#: These commands are run by other packages, which parse their own arguments.
_PROGRAMS = {"check": "check_drive", "bench": "benchmark"}
_DRIVE_HELP = "such as 01:00.0, /dev/nvme0 or nvme0n1"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="rnvmectl", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="command", required=True)
    commands.add_parser("list", help="show the drives and their drivers")
    commands.add_parser("explain", help="say why this kernel can or cannot run rnvme")
    builder = commands.add_parser("build", help="build the package's module for a kernel")
    builder.add_argument("releases", nargs="*", metavar="release", help="as uname -r prints it")
    # The option that destroys data must be typed in full.
    trier = commands.add_parser(
        "trial", help="try rnvme on a spare drive, and write a report", allow_abbrev=False
    )
    trier.add_argument("drive", help=_DRIVE_HELP)
    trier.add_argument("--report", type=Path, default=Path("rnvme-report.txt"), metavar="FILE")
    trier.add_argument(
        DESTROY_OPTION, dest="destroy", action="store_true", help="also write, discard and reset"
    )
    mover = commands.add_parser("move", help="give one drive to a driver, until the next boot")
    mover.add_argument("drive", help=_DRIVE_HELP)
    mover.add_argument("driver", choices=DRIVERS, type=lambda word: word.strip().lower())
    replacer = commands.add_parser(
        "replace", help="use rnvme for all PCI drives, from the next boot on", allow_abbrev=False
    )
    replacer.add_argument(
        "--fabrics",
        action=argparse.BooleanOptionalAction,
        help="keep nvme-core for NVMe over Fabrics, and number the PCI drives from 1000; "
        "by default this is done if the machine uses Fabrics",
    )
    commands.add_parser("restore", help="go back to the C driver, from the next boot on")
    commands.add_parser("check", help="test a drive, and write a report")
    commands.add_parser("bench", help="compare both drivers with fio")
    return parser.parse_args()


def _main() -> int:
    options = _parse()
    match options.command:
        case "list":
            print(listing.table())
        case "explain":
            findings = explain.findings()
            print(*findings, sep="\n")
            return int(not all(finding.is_ok for finding in findings))
        case "build":
            return build.build(options.releases)
        case "trial":
            # This is imported late, since it takes longer than all the rest.
            from rnvmectl.trial import trial  # noqa: PLC0415

            return trial(options.drive, options.report, destroy=options.destroy)
        case "move":
            print(move.move(options.drive, options.driver))
        case "replace":
            print(replace.replace(wants_fabrics=options.fabrics))
        case "restore":
            print(replace.restore())
    return 0


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in _PROGRAMS:
        runpy.run_module(_PROGRAMS[sys.argv.pop(1)], run_name="__main__")
    else:
        run_main("rnvmectl", _main)
