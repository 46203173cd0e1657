# SPDX-License-Identifier: GPL-2.0
"""The linters and the formatters."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab import cache, cargo, kernel, module, paths, pip, progress
from lab.errors import LabError
from lab.progress import Argv

#: It raises LabError with its findings.
Linter = Callable[[], object]

_RUFF = "ruff==0.17.8"


def _ruff(subcommand: str, *options: str) -> Argv:
    folder = pip.install(_RUFF)
    return [folder / "bin/ruff", subcommand, "--no-cache", "--quiet", *options]


def _files(pattern: str, *folders: str) -> list[Path]:
    found = (
        path.relative_to(paths.CHECKOUT)
        for name in folders
        for path in (paths.CHECKOUT / name).rglob(pattern)
    )
    return sorted(path for path in found if "target" not in path.parts)


def _rustfmt(*options: str) -> Argv:
    return [
        "rustfmt",
        "--edition=2021",
        *options,
        *_files("*.rs", "drivers", "rust", "samples", "tools"),
    ]


def _command(argv: Argv) -> None:
    result = subprocess.run(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode:
        raise LabError(result.stdout)


def _cargo_clippy(crate: Path, *options: str) -> Argv:
    return cargo.command("clippy", "--quiet", *options, "--", "-Dwarnings", crate=crate)


def linters(*flavours: str) -> dict[str, Linter]:
    """Return every linter by name, with Clippy on the module for each of these kernels."""
    commands: dict[str, Argv] = {
        "mypy": ["mypy", "--no-error-summary", f"--cache-dir={cache.scratch('mypy')}"],
        "rustfmt": _rustfmt("--check"),
        "clippy (nvme_proto)": _cargo_clippy(cargo.PROTOCOL, "--all-targets"),
        "clippy (model)": _cargo_clippy(cargo.MODEL),
        "clippy (fuzzer)": _cargo_clippy(cargo.FUZZER),
        **{
            f"clippy ({manifest.parent.name})": _cargo_clippy(manifest.parent, "--all-targets")
            for manifest in sorted(cargo.PROOFS.glob("*/Cargo.toml"))
        },
        "clippy (host_kernel)": ["python3", "-m", "proofs.host_kernel"],
        "ruff check": _ruff("check"),
        "ruff format": _ruff("format", "--diff"),
        "shellcheck": [
            *("shellcheck", ".ci/run"),
            *_files("*.*sh", "packaging", "scripts", "samples", "tools"),
            *_files("*.pre*", "packaging/debian"),
            *_files("*.post*", "packaging/debian"),
        ],
    }
    # The slowest come first, so that a parallel run ends with short ones.
    found: dict[str, Linter] = {
        f"clippy (module, {flavour} kernel)": partial(module.lint, kernel.ensure(flavour))
        for flavour in flavours
    }
    return found | {name: partial(_command, argv) for name, argv in commands.items()}


def run(name: str, linter: Linter) -> bool:
    """Run a linter, print its verdict and any findings, and return whether it passed."""
    try:
        linter()
    except LabError as error:
        progress.say(f"{name}: FAILED\n{error}")
        return False
    progress.say(f"{name}: ok")
    return True


def reformat() -> int:
    """Rewrite the sources as the linters want them."""
    formatters = (_rustfmt(), _ruff("check", "--select=I", "--fix"), _ruff("format"))
    return max(subprocess.call(argv, stdin=subprocess.DEVNULL) for argv in formatters)
