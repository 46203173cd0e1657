# SPDX-License-Identifier: GPL-2.0
"""The lab's entry point on the host: set up, then run one command in the sandbox."""

import argparse
import dataclasses
import os
import sys
from typing import NoReturn

from lab import paths, progress, setup
from lab.errors import LabError

_COMMANDS = {
    "run": "drive a disk with both drivers and compare them",
    "shell": "open a root shell in a guest",
    "check": "run the linters and the host tests",
    "test": "run the linters and all but the long tests; arguments go to pytest",
    "test-all": "run everything at full length, or what has not yet passed on this tree",
    "prove": "run the proofs at full size; arguments go to pytest",
    "pytest": "run pytest alone",
    "format": "reformat the Rust and Python sources",
    "doc": "build the manual and rustdoc",
    "patches": "write the series for Linux; --verify also builds each patch",
    "clippy": "lint the module for the named kernels",
    "cargo": "run cargo on nvme_proto",
    "exec": "run any program in the sandbox",
}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="lab",
        epilog="\n".join(f"{name:10}{text}" for name, text in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=_COMMANDS, metavar="command")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser.parse_args()


def _main(command: str, arguments: list[str]) -> NoReturn:
    if paths.IN_SANDBOX:
        # These need packages that the host does not have.
        from lab import commands  # noqa: PLC0415

        sys.exit(commands.COMMANDS[command](arguments))
    sandbox = setup.ensure(full=command == "test-all" or "--full" in arguments)
    sandbox = dataclasses.replace(sandbox, may_edit_checkout=command in ("format", "patches"))
    argv = sandbox.wrap(["python3", "-m", "lab", command, *arguments])
    os.execvp(argv[0], tuple(argv))


if __name__ == "__main__":
    options = _parse()
    try:
        _main(options.command, options.arguments)
    except LabError as error:
        progress.say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
