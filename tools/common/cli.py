# SPDX-License-Identifier: GPL-2.0
"""Error reporting and output that the command-line tools have in common."""

import sys
from collections.abc import Callable, Sequence
from typing import NoReturn


class ToolError(Exception):
    """A refusal or a failure whose message is meant for the user, without a traceback."""


def run_main(name: str, main: Callable[[], int], interrupted: str = "") -> NoReturn:
    """Exit with the status that main() returns, with 2 after an error, or with 130 on Ctrl-C."""
    try:
        sys.exit(main())
    except (ToolError, OSError) as error:
        hint = " Run this as root." if isinstance(error, PermissionError) else ""
        print(f"{name}: {error}.{hint}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        if interrupted:
            print(f"{name}: {interrupted}", file=sys.stderr)
        sys.exit(130)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return rows as lines of text, with their columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
