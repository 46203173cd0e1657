# SPDX-License-Identifier: GPL-2.0
"""Running long steps, with a few lines of progress on the terminal and their output in a log."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from lab import paths
from lab.errors import LabError

Argv = Sequence[str | Path]

_HEARTBEAT_SECONDS = 30
_TAIL_LINES = 30


def say(message: str) -> None:
    """Tell the user what the lab is doing."""
    # One write, so that the lines of several threads do not mix.
    print(f"lab: {message}\n", end="", file=sys.stderr, flush=True)


def _tail(log: Path, lines: int) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])


def step(title: str, argv: Argv, log: Path) -> None:
    """Run a command, and show the last line of its log every half minute. Raise if it fails."""
    say(title)
    start = time.monotonic()
    # With close_fds=False, the command inherits the locks of `cache.locked`.
    with (
        log.open("a") as out,
        subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=out, stderr=out, close_fds=False
        ) as child,
    ):
        while child.returncode is None:
            try:
                child.wait(_HEARTBEAT_SECONDS)
            except subprocess.TimeoutExpired:
                minutes, seconds = divmod(int(time.monotonic() - start), 60)
                say(f"  {minutes:2}:{seconds:02}  {_tail(log, 1).strip()[:70]}")
    if child.returncode:
        raise LabError(
            f"{title} failed; {paths.on_host(log)} ends with:\n{_tail(log, _TAIL_LINES)}"
        )
