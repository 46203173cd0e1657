# SPDX-License-Identifier: GPL-2.0
"""Tells the user what a long build is doing."""

import sys


def say(text: str) -> None:
    """Print a step, before any output of the programs that it runs."""
    print(f"rnvme: {text}", file=sys.stderr, flush=True)
