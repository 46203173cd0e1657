# SPDX-License-Identifier: GPL-2.0
"""Run a suite on rnvme and on the C driver, and fail if C passes a test that rnvme does not.

Results are kept until the kernel, the suite or the module changes, so repeating an interrupted
command resumes it.
"""

import argparse
import hashlib
import sys
from pathlib import Path

from lab import cache, kernel, module, paths, progress
from lab.errors import LabError
from suites import SUITES, comparison
from suites.results import Results
from suites.runner import Runner
from suites.suite import Suite, Verdict


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="suites", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("names", nargs="*", metavar="test-or-group")
    parser.add_argument(
        "--variant", action="append", default=[], help="a namespace format or file system"
    )
    parser.add_argument("--seconds", type=int, default=600, help="the time limit of each test")
    parser.add_argument(
        "--kernel", default="fast", help="uml-suites runs xfstests at native speed without KVM"
    )
    parser.add_argument("--again", action="store_true", help="do not use earlier results")
    parser.add_argument(
        "--spare-c", action="store_true", help="run C only where rnvme did not pass"
    )
    return parser.parse_intermixed_args()


def _results_folder(suite: Suite, flavour: str) -> Path:
    inputs = cache.digest(kernel.ensure(flavour).tree.name, suite.image.parent.name)
    return paths.CACHE / f"results-{suite.name}-{inputs}"


def _main(options: argparse.Namespace) -> int:
    suite = SUITES[options.suite]
    if reason := suite.missing_reason():
        raise LabError(f"{reason}; see Documentation/suites.rst.")
    if options.seconds <= 0:
        raise LabError("--seconds must be at least 1.")
    flavour = options.kernel
    cases, folder = suite.select(options.names, options.variant), _results_folder(suite, flavour)
    build = hashlib.sha256(module.snapshot(kernel.ensure(flavour))).hexdigest()[:12]
    ours, theirs = Results(folder / f"{module.RNVME}-{build}"), Results(folder / module.C_DRIVER)
    progress.say(f"{len(cases)} tests; results and logs go in {paths.on_host(folder)}")
    if options.again:
        for case in cases:
            ours.forget(case)
            theirs.forget(case)

    Runner(suite, module.RNVME, ours, options.seconds, flavour).run(cases)
    results = {case: result for case in cases if (result := ours.get(case))}
    if options.spare_c:
        cases = [case for case in cases if results[case].verdict != Verdict.PASS]
    Runner(suite, module.C_DRIVER, theirs, options.seconds, flavour).run(cases)

    rows = [
        comparison.Row(case, theirs.get(case), result, suite.known_failures.get(case.test))
        for case, result in results.items()
    ]
    (folder / "junit.xml").write_bytes(comparison.junit(suite.name, rows))
    print(comparison.table(rows))
    return 1 if any(row.is_regression for row in rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(_main(_parse()))
    except LabError as error:
        progress.say(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
