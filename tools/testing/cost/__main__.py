# SPDX-License-Identifier: GPL-2.0
"""Count kernel instructions per I/O for the C driver and rnvme, and check the targets."""

import argparse
import os
import sys

from cost import meter, report, targets
from cost.cases import CASES
from lab import kernel, progress
from lab.errors import LabError
from lab.module import C_DRIVER, RNVME, driver_under_test

#: These configure the C driver as distributions do. The first is the one that the limits are for.
KERNELS = ("distribution", "tuned", *kernel.DEBIAN)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cost", description=__doc__)
    parser.add_argument("--breakdown", action="store_true", help="list the functions too")
    parser.add_argument(
        "--case",
        action="append",
        choices=[case.name for case in CASES],
        help="run this case only; may be repeated",
    )
    parser.add_argument("--driver", choices=(C_DRIVER, RNVME), help="run this driver only")
    parser.add_argument("--kernel", choices=KERNELS, default=KERNELS[0])
    return parser.parse_args()


def _main(options: argparse.Namespace) -> int:
    cases = [case for case in CASES if not options.case or case.name in options.case]
    if options.driver:
        # The lab builds rnvme only if it is the driver under test.
        os.environ["LAB_DRIVER"] = options.driver
    drivers = [options.driver] if options.driver else [C_DRIVER, driver_under_test()]

    runs = meter.compare(drivers, cases, options.kernel)
    if options.breakdown:
        for case in cases:
            for run in runs:
                print(report.breakdown(run.driver, case, run.profiles[case]), end="\n\n")
    print(report.table(runs))
    # The targets apply only to rnvme against the C driver, on the first kernel.
    if drivers != [C_DRIVER, RNVME] or options.kernel != KERNELS[0]:
        return 0
    misses = targets.misses(runs[0], runs[1], targets.recorded())
    for miss in misses:
        print(f"MISSED: {miss}")
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(_main(_parse()))
    except LabError as error:
        progress.say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
