# SPDX-License-Identifier: GPL-2.0
"""Compare the C driver and rnvme on real drives, or draw a report from saved samples."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmark import options, sampler
from benchmark.drives import Drives, stop_on_signals
from benchmark.results import Results
from common import binding
from common.cli import ToolError, run_main
from common.drive import DESTROY_OPTION, DRIVERS, Drive
from common.system import LOCAL

_LIBRARIES = "scipy and matplotlib"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    commands = parser.add_subparsers(required=True)
    # The option that destroys data must be typed in full.
    run = commands.add_parser("run", help="take samples, or resume a run", allow_abbrev=False)
    run.add_argument("drives", nargs="+", metavar="drive", help="such as 01:00.0 or /dev/nvme1")
    run.add_argument("--preset", default="default", help="a name or a file")
    run.add_argument(
        DESTROY_OPTION, dest="destroy", action="store_true", help="fill, discard and write"
    )
    options.add_sampling(run)
    run.set_defaults(command=_run)
    report = commands.add_parser("report", help=f"draw samples side by side; needs {_LIBRARIES}")
    report.add_argument("files", nargs="+", type=Path, metavar="samples.jsonl")
    options.add_confidence(report)
    report.set_defaults(command=_report)
    for command in (run, report):
        command.add_argument("--out", type=Path, default=Path("rnvme-bench"), metavar="FOLDER")
    return parser.parse_args()


def _draw(files: Sequence[Results], args: argparse.Namespace) -> None:
    # This is imported late, so that taking samples works without scipy and matplotlib.
    from benchmark import report  # noqa: PLC0415

    print(report.write(files, args.out, args.confidence / 100))
    print(f"The report is in {args.out / 'report.html'}.")


def _run(args: argparse.Namespace) -> None:
    preset = options.load_preset(args.preset, args)
    # A set-up with `lab` settings needs a matching boot, so it runs only if it is named.
    setups = preset.choose(args.setup) or [setup for setup in preset.setups if not setup.lab]
    if not setups:
        raise ToolError("boot for one set-up of this preset, and name it with --setup")
    addresses = []
    for name in args.drives:
        drive = Drive.find(name, DRIVERS)
        if args.destroy:
            drive.require_named_as_a_whole(name)
        addresses.append(drive.function.name)
    drives = Drives(LOCAL, list(dict.fromkeys(addresses)))
    for address in drives.addresses:
        binding.require_unused(LOCAL, address)
    # Fail before anything is changed if fio is missing.
    LOCAL.run("fio", "--version")
    results = options.open_results(args.out, preset, args)

    stop_on_signals()
    for setup in setups:
        sampler.sample(drives, results, setup, may_destroy=args.destroy)
    print(f"The samples are in {results.path}.")
    try:
        _draw([results], args)
    except ModuleNotFoundError:
        print(f"Draw them with the command 'report', on any machine that has {_LIBRARIES}.")


def _report(args: argparse.Namespace) -> None:
    try:
        paths = (path / options.SAMPLES if path.is_dir() else path for path in args.files)
        _draw([Results(path) for path in paths], args)
    except ModuleNotFoundError as error:
        raise ToolError(f"a report needs {_LIBRARIES}: {error}") from None


def _main() -> int:
    args = _parse()
    args.command(args)
    return 0


if __name__ == "__main__":
    run_main("bench", _main, interrupted="interrupted. The same command goes on from here.")
