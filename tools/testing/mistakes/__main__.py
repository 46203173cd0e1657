# SPDX-License-Identifier: GPL-2.0
"""Make each mistake in a copy of the checkout, and see its test fail."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from lab import cache, paths
from lab.errors import BuildError
from mistakes.catalog import ALL, Mistake


def _verdict(copy: Path, mistake: Mistake) -> tuple[bool, str]:
    """Run a mistake's test, and return whether it failed for the mistake, and what it said."""
    report = copy / "report.xml"
    report.unlink(missing_ok=True)
    argv = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", f"--junitxml={report}"]
    env = {"PYTHONPATH": f"{copy}/tools/testing:{copy}/tools", "LAB_HOST_CHECKOUT": str(copy)}
    argv += ["--full", mistake.test_id]
    subprocess.run(argv, cwd=copy, env=os.environ | env, capture_output=True, check=False)
    failure = ElementTree.parse(report).find(".//failure")
    if failure is None:
        return False, "no test failed"
    message = " ".join(failure.get("message", "").split())
    return BuildError.__name__ not in message, message[:140]


def _main() -> int:
    parser = argparse.ArgumentParser(prog="mistakes", description=__doc__)
    parser.add_argument("names", nargs="*", choices=ALL, metavar="name", help=", ".join(ALL))
    names = parser.parse_args().names or list(ALL)
    copy = cache.scratch("mistakes")
    shutil.rmtree(copy)
    # With new times, so that nothing is left of the mistake that the last run ended with.
    ignore = shutil.ignore_patterns(".git", "build", "target")
    shutil.copytree(paths.CHECKOUT, copy, ignore=ignore, copy_function=shutil.copy)
    missed = 0
    for name in names:
        mistake = ALL[name]
        path = copy / mistake.file
        right = path.read_text()
        path.write_text(right.replace(mistake.right, mistake.wrong))
        caught, message = _verdict(copy, mistake)
        path.write_text(right)
        missed += not caught
        print(f"{name:24}{'caught' if caught else 'MISSED'}: {message}", flush=True)
    print(f"{len(names) - missed} of {len(names)} mistakes were caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(_main())
