# SPDX-License-Identifier: GPL-2.0
"""Running the tests of a host crate one at a time, so that pytest has a verdict for each."""

import functools
import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import cargo
from lab.errors import BuildError
from lab.results import Counts, cargo_counts

# With an explicit target, cargo keeps RUSTFLAGS away from build scripts and procedural macros.
TARGET = "x86_64-unknown-linux-gnu"


def names_in(file: Path) -> list[str]:
    """Return the names of a file's tests. Collecting them in this way needs no build."""
    return re.findall(r"#\[test\]\s+(?:#\[.*\]\s+)*fn (\w+)", file.read_text())


def build(
    crate: Path, variant: str, rustflags: Sequence[str], subcommand: str, *arguments: str
) -> list[Path]:
    """Run a cargo command that builds, and return its products for the target."""
    options = ("--message-format=json-render-diagnostics", f"--target={TARGET}")
    result = subprocess.run(
        cargo.command(subcommand, *options, *arguments, crate=crate, variant=variant),
        # Like Kbuild, this lets the stable compiler accept unstable features and options.
        env=os.environ | {"RUSTC_BOOTSTRAP": "1", "RUSTFLAGS": " ".join(rustflags)},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        raise BuildError(f"{crate.name} does not build:\n{result.stderr}")
    messages = map(json.loads, result.stdout.splitlines())
    files = (Path(name) for message in messages for name in message.get("filenames", ()))
    return [file for file in files if TARGET in file.parts]


@dataclass(frozen=True)
class Program:
    """One way to build the test program of a crate."""

    crate: Path
    #: Names the folder of the build, so that builds with other flags do not evict it.
    variant: str = ""
    rustflags: tuple[str, ...] = ()
    #: Further arguments of `cargo test`. They must leave exactly one test program.
    options: tuple[str, ...] = ()

    @functools.cached_property
    def path(self) -> Path:
        """The program, which is built on first use."""
        files = build(self.crate, self.variant, self.rustflags, "test", "--no-run", *self.options)
        (program,) = (file for file in files if not file.suffix)
        return program

    def run(self, test: str, env: Mapping[str, str] | None = None) -> str:
        """Run the test that has this full name, assert that it passes, and return its output."""
        result = subprocess.run(
            [self.path, "--exact", "--include-ignored", "--nocapture", "--quiet", test],
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        output = result.stdout.removeprefix("\nrunning 1 test\n")
        assert result.returncode == 0, output
        if cargo_counts(output) != Counts(passed=1):
            raise BuildError(f"{self.crate.name} has no test {test}.")
        return output
