# SPDX-License-Identifier: GPL-2.0
"""Choose between the C driver and rnvme for NVMe drives."""

import argparse
import runpy
import sys

from check_drive.drive import DRIVERS, RefusalError
from rnvmectl import binding, explanation, listing, replacement

#: The commands that are programs of their own, with their packages.
_PROGRAMS = {"check": "check_drive", "bench": "benchmark"}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="rnvmectl", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="command", required=True)
    commands.add_parser("list", help="show the drives and their drivers")
    commands.add_parser("explain", help="say why this kernel can or cannot run rnvme")
    move = commands.add_parser("move", help="give one drive to a driver, until the next boot")
    move.add_argument("drive", help="such as 01:00.0, /dev/nvme0 or nvme0n1")
    move.add_argument("driver", choices=DRIVERS, type=lambda word: word.strip().lower())
    commands.add_parser("replace", help="use rnvme for all drives, from the next boot on")
    commands.add_parser("restore", help="go back to the C driver, from the next boot on")
    commands.add_parser("check", help="test a drive, and write a report")
    commands.add_parser("bench", help="compare both drivers with fio")
    return parser.parse_args()


def _main(options: argparse.Namespace) -> int:
    match options.command:
        case "list":
            print(listing.table())
        case "explain":
            findings = explanation.findings()
            print(*findings, sep="\n")
            return int(not all(finding.is_fine for finding in findings))
        case "move":
            print(binding.move(options.drive, options.driver))
        case "replace":
            print(replacement.replace())
        case "restore":
            print(replacement.restore())
    return 0


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in _PROGRAMS:
        runpy.run_module(_PROGRAMS[sys.argv.pop(1)], run_name="__main__")
        sys.exit()
    try:
        sys.exit(_main(_parse()))
    except (RefusalError, OSError) as error:
        hint = " Run this as root." if isinstance(error, PermissionError) else ""
        print(f"rnvmectl: {error}.{hint}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
