# SPDX-License-Identifier: GPL-2.0
"""Fuzz nvme_proto's parsers on the host, with libFuzzer."""

import argparse
import subprocess
import sys
from pathlib import Path

from lab import cache, cargo, paths, progress

# With an explicit target, cargo keeps the coverage flags away from build scripts.
_TARGET = "x86_64-unknown-linux-gnu"
_COVERAGE = ("level=4", "inline-8bit-counters", "pc-table", "trace-compares")


def _build() -> Path:
    flags = ["-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{c}" for c in _COVERAGE)]
    build = cargo.command("build", "--release", f"--target={_TARGET}", crate=cargo.FUZZER)
    target = cargo.target(cargo.FUZZER)
    argv = ["env", f"RUSTFLAGS={' '.join(flags)}", *build]
    progress.step("building the fuzzer of the parsers", argv, target / "log")
    return target / _TARGET / "release/fuzz-parsers"


def command(folder: Path, *options: str) -> list[str | Path]:
    """Return the command that grows a corpus in a folder, and saves a failing input there too."""
    corpus = folder / "corpus"
    corpus.mkdir(exist_ok=True)
    found = [path for path in (cargo.FUZZER / "found",) if path.exists()]
    fixed = ("-use_value_profile=1", "-max_len=512", "-timeout=20", f"-artifact_prefix={folder}/")
    return [_build(), *fixed, *options, corpus, *found]


def _main() -> int:
    parser = argparse.ArgumentParser(prog="fuzz-parsers", description=__doc__)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0, help="by default, a random one")
    options = parser.parse_args()
    folder = cache.scratch("fuzz-parsers")
    progress.say(f"the corpus, and an input that fails, go in {paths.on_host(folder)}")
    limit = f"-max_total_time={max(int(60 * options.minutes), 1)}"
    return subprocess.call(command(folder, limit, f"-seed={options.seed}"))


if __name__ == "__main__":
    sys.exit(_main())
