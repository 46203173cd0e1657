# SPDX-License-Identifier: GPL-2.0
"""Compare the C driver and rnvme on real drives, or draw a report from saved samples."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

from benchmark import BenchmarkError, options, sampler
from benchmark.drives import STOPS, Drives
from benchmark.results import Results
from benchmark.system import Local
from check_drive.drive import DESTROY, DRIVERS, Drive, RefusalError

_LIBRARIES = "scipy and matplotlib"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    commands = parser.add_subparsers(required=True)
    # No shorter spelling may stand for the option that destroys.
    run = commands.add_parser("run", help="take samples, or go on with them", allow_abbrev=False)
    run.add_argument("drives", nargs="+", metavar="drive", help="such as 01:00.0 or /dev/nvme1")
    run.add_argument("--preset", default="default", help="a name or a file")
    run.add_argument(DESTROY, dest="destroy", action="store_true", help="fill, discard and write")
    options.add_plan(run)
    run.set_defaults(command=_run)
    report = commands.add_parser("report", help=f"draw samples side by side; needs {_LIBRARIES}")
    report.add_argument("files", nargs="+", type=Path, metavar="samples.jsonl")
    options.add_confidence(report)
    report.set_defaults(command=_report)
    for command in (run, report):
        command.add_argument("--out", type=Path, default=Path("rnvme-bench"), metavar="FOLDER")
    return parser.parse_args()


def _stop(_number: int, _frame: FrameType | None) -> None:
    # A second signal must not interrupt giving the drives back.
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _draw(files: Sequence[Results], given: argparse.Namespace) -> None:
    # The machine that has the drive need not have the libraries.
    from benchmark import report  # noqa: PLC0415

    print(report.write(files, given.out, given.confidence / 100))
    print(f"The report is in {given.out / 'report.html'}.")


def _run(given: argparse.Namespace) -> None:
    system, preset = Local(), options.preset(given.preset, given)
    setups = preset.choose(given.setup) or [it for it in preset.setups if not it.lab]
    if not setups:
        raise BenchmarkError("boot for one set-up of this preset, and name it with --setup")
    addresses = []
    for name in given.drives:
        drive = Drive.find(name, DRIVERS)
        if given.destroy:
            drive.require_whole(name)
        addresses.append(drive.function.name)
    drives = Drives(system, list(dict.fromkeys(addresses)))
    for address in drives.addresses:
        drives.refuse_if_in_use(address)
    system.run("fio", "--version")
    results = options.results(given.out, preset, given)

    for number in STOPS:
        # Under nohup, a run outlasts its terminal.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    for setup in setups:
        sampler.sample(drives, results, setup, may_destroy=given.destroy)
    print(f"The samples are in {results.path}.")
    try:
        _draw([results], given)
    except ModuleNotFoundError:
        print(f"Draw them with the command 'report', on any machine that has {_LIBRARIES}.")


def _report(given: argparse.Namespace) -> None:
    try:
        paths = (path / options.SAMPLES if path.is_dir() else path for path in given.files)
        _draw([Results(path) for path in paths], given)
    except ModuleNotFoundError as error:
        raise BenchmarkError(f"a report needs {_LIBRARIES}: {error}") from None


if __name__ == "__main__":
    try:
        arguments = _parse()
        arguments.command(arguments)
    except (BenchmarkError, RefusalError, OSError) as error:
        hint = " Run this as root." if isinstance(error, PermissionError) else ""
        sampler.say(f"bench: {error}.{hint}")
        sys.exit(2)
    except KeyboardInterrupt:
        sampler.say("bench: interrupted. The same command goes on from here.")
        sys.exit(130)
