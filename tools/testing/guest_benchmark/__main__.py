# SPDX-License-Identifier: GPL-2.0
"""Run fio on the C driver and on rnvme in guests, and write a report.

Samples are kept for as long as the preset, the kernel and the module stay the same, so the same
command goes on where an interrupted one stopped.
"""

import argparse
import hashlib
import os
import re
import shutil
import sys
from collections import Counter

from benchmark import BenchmarkError, options, report, sampler
from cost import meter
from cost.cases import CASES
from cost.profile import Profile
from guest_benchmark import guests
from lab import cache, kernel, module, paths, progress
from lab.errors import LabError

_COUNTED = [case for case in CASES if case.name in ("read-512", "read-128k")]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--kernel", choices=("fast", "distribution"), default="fast")
    parser.add_argument("--again", action="store_true", help="do not use earlier samples")
    options.add_plan(parser)
    return parser.parse_args()


def _by_function(profile: Profile) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for function, count in profile.driver.items():
        # A Rust name has its whole path, and its type's, and their generic arguments.
        counts[re.sub(r"::<.*", "", function.name).rpartition("::")[2]] += count
    return {name: count / profile.ios for name, count in counts.items() if count >= profile.ios}


def _main(given: argparse.Namespace) -> None:
    name = os.environ.get("LAB_PRESET") or "default"
    is_own = paths.SANDBOX_PRESET.is_file()
    preset = options.preset(str(paths.SANDBOX_PRESET) if is_own else name, given)
    setups = preset.choose(given.setup) or preset.setups
    built = kernel.ensure(given.kernel)
    build = hashlib.sha256(module.snapshot(built)).hexdigest()
    inputs = cache.digest(repr(preset.data), built.tree.name, build, str(given.control))
    folder = paths.CACHE / f"bench-{'own' if is_own else name}-{inputs}"
    if given.again:
        shutil.rmtree(folder, ignore_errors=True)
    results = options.results(folder, preset, given)

    for setup in setups:
        with guests.boot(preset, setup, given.kernel) as drives:
            sampler.sample(drives, results, setup, may_destroy=True)
    if name == "default" and not given.control and not results.instructions:
        runs = meter.compare(results.drivers, _COUNTED, given.kernel)
        results.add_instructions(
            {
                case.name: {run.driver: _by_function(run.profiles[case]) for run in runs}
                for case in _COUNTED
            }
        )
    print(report.write([results], folder, given.confidence / 100))
    print(f"The report, its plots and the samples are in {paths.on_host(folder)}")


if __name__ == "__main__":
    try:
        _main(_parse())
    except (LabError, BenchmarkError) as error:
        progress.say(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
