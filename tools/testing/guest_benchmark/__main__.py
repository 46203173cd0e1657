# SPDX-License-Identifier: GPL-2.0
"""Run fio on the C driver and on rnvme in guests, and write a report.

Samples are kept until the preset, the kernel or the module changes, so repeating an interrupted
command resumes it.
"""

import argparse
import hashlib
import os
import re
import shutil
import sys
from collections import Counter

from benchmark import options, report, sampler
from common.cli import ToolError
from cost import meter
from cost.cases import CASES
from cost.profile import Profile
from guest_benchmark import guests
from lab import cache, kernel, module, paths, progress
from lab.errors import LabError

# The cases of `make cost` whose instruction counts the default preset's report plots.
_COUNTED = [case for case in CASES if case.name in ("read-512", "read-128k")]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--kernel", choices=("distribution", "tuned"), default="distribution")
    parser.add_argument("--again", action="store_true", help="do not use earlier samples")
    options.add_sampling(parser)
    return parser.parse_args()


def _by_function(profile: Profile) -> dict[str, float]:
    """Return the instructions per I/O of each driver function that has at least one."""
    counts: Counter[str] = Counter()
    for function, count in profile.driver.items():
        # Shorten a Rust name to its last component, without generic arguments.
        counts[re.sub(r"::<.*", "", function.name).rpartition("::")[2]] += count
    return {name: count / profile.ios for name, count in counts.items() if count >= profile.ios}


def _main(args: argparse.Namespace) -> None:
    name = os.environ.get("LAB_PRESET") or "default"
    # If PRESET names a file, the sandbox has mounted it at this path.
    is_file = paths.SANDBOX_PRESET.is_file()
    preset = options.load_preset(str(paths.SANDBOX_PRESET) if is_file else name, args)
    setups = preset.choose(args.setup) or preset.setups
    built = kernel.ensure(args.kernel)
    build = hashlib.sha256(module.snapshot(built)).hexdigest()
    inputs = cache.digest(repr(preset.data), built.tree.name, build, str(args.control))
    folder = paths.CACHE / f"bench-{'own' if is_file else name}-{inputs}"
    if args.again:
        shutil.rmtree(folder, ignore_errors=True)
    results = options.open_results(folder, preset, args)

    for setup in setups:
        with guests.boot(preset, setup, args.kernel) as drives:
            sampler.sample(drives, results, setup, may_destroy=True)
    if name == "default" and not args.control and not results.instructions:
        runs = meter.compare(results.drivers, _COUNTED, args.kernel)
        results.add_instructions(
            {
                case.name: {run.driver: _by_function(run.profiles[case]) for run in runs}
                for case in _COUNTED
            }
        )
    print(report.write([results], folder, args.confidence / 100))
    print(f"The report, its plots and the samples are in {paths.on_host(folder)}")


if __name__ == "__main__":
    try:
        _main(_parse())
    except (LabError, ToolError) as error:
        progress.say(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
