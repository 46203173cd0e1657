# SPDX-License-Identifier: GPL-2.0
"""What each of the lab's commands does in the sandbox."""

import os
import subprocess
from collections.abc import Callable

from lab import cargo, demo, kernel, lint, manual, module, patches, shell, suite
from lab.errors import LabError


def _clippy(flavours: list[str]) -> int:
    for flavour in flavours or ["fast"]:
        module.lint(kernel.ensure(flavour))
    return 0


def _exec(argv: list[str]) -> int:
    if not argv:
        raise LabError("exec needs a program to run.")
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        raise LabError(f"{argv[0]}: {error.strerror}") from error


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "run": lambda _: demo.main(),
    "shell": shell.main,
    "check": suite.check,
    "test": suite.test,
    "test-all": suite.test_all,
    "prove": suite.prove,
    "pytest": suite.pytest,
    "format": lambda _: lint.reformat(),
    "doc": lambda _: manual.main(),
    "patches": patches.main,
    "clippy": _clippy,
    "cargo": lambda arguments: subprocess.call(cargo.command(*arguments)),
    "exec": _exec,
}
