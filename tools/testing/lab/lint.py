# SPDX-License-Identifier: GPL-2.0
"""The linters and the formatters."""

import subprocess
from pathlib import Path

from lab import cache, cargo, kernel, module, paths, progress
from lab.errors import LabError
from lab.progress import Argv

_RUFF = "ruff==0.17.8"


def _install_ruff(folder: Path) -> None:
    argv = ["pip", "install", "--no-cache-dir", "--only-binary=:all:", f"--target={folder}", _RUFF]
    progress.step("installing ruff", argv, folder / "log")


def _ruff(subcommand: str, *options: str) -> Argv:
    folder = cache.Stage.of("ruff", _RUFF).ensure(_install_ruff)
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


def _linters() -> dict[str, Argv]:
    return {
        "rustfmt": _rustfmt("--check"),
        "clippy (nvme_proto)": cargo.command(
            "clippy", "--quiet", "--all-targets", "--", "-Dwarnings"
        ),
        "clippy (model)": cargo.command("clippy", "--quiet", "--", "-Dwarnings", crate=cargo.MODEL),
        "clippy (fuzzer)": cargo.command(
            "clippy", "--quiet", "--", "-Dwarnings", crate=cargo.FUZZER
        ),
        "ruff check": _ruff("check"),
        "ruff format": _ruff("format", "--diff"),
        "mypy": ["mypy", "--no-error-summary", f"--cache-dir={cache.scratch('mypy')}"],
        "shellcheck": [
            *("shellcheck", ".ci/run"),
            *_files("*.*sh", "packaging", "scripts", "samples", "tools"),
            *_files("*.pre*", "packaging/debian"),
            *_files("*.post*", "packaging/debian"),
        ],
    }


def _clippy(flavour: str) -> bool:
    try:
        module.lint(kernel.ensure(flavour))
    except LabError as error:
        print(error, flush=True)
        return False
    return True


def run(*flavours: str) -> list[str]:
    """Run every linter, with Clippy on the module for each kernel. Return those that failed."""
    failed = []

    def record(name: str, *, passed: bool) -> None:
        progress.say(f"{name}: {'ok' if passed else 'FAILED'}")
        if not passed:
            failed.append(name)

    for name, argv in _linters().items():
        record(name, passed=subprocess.call(argv, stdin=subprocess.DEVNULL) == 0)
    for flavour in flavours:
        record(f"clippy (module, {flavour} kernel)", passed=_clippy(flavour))
    return failed


def reformat() -> int:
    """Rewrite the sources as the linters want them."""
    formatters = (_rustfmt(), _ruff("check", "--select=I", "--fix"), _ruff("format"))
    return max(subprocess.call(argv, stdin=subprocess.DEVNULL) for argv in formatters)
