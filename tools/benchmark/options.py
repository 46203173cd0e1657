# SPDX-License-Identifier: GPL-2.0
"""The options that a real machine and the lab share."""

import argparse
import random
from pathlib import Path

from benchmark.preset import Preset
from benchmark.results import Results
from check_drive.drive import C_DRIVER, RNVME

SAMPLES = "samples.jsonl"


def add_confidence(parser: argparse.ArgumentParser) -> None:
    """Add what decides a report."""
    parser.add_argument(
        "--confidence", type=int, choices=(95, 99), default=95, help="in percent (default 95)"
    )


def add_plan(parser: argparse.ArgumentParser) -> None:
    """Add what decides the samples."""
    parser.add_argument(
        "--setup",
        action="append",
        type=str.strip,
        default=[],
        metavar="NAME",
        help="run only this set-up",
    )
    parser.add_argument("--samples", type=int, help="in place of the preset's number for each cell")
    parser.add_argument("--control", action="store_true", help="compare C with itself")
    add_confidence(parser)


def preset(name: str, options: argparse.Namespace) -> Preset:
    """Load a preset, as the options change it."""
    loaded = Preset.load(name)
    if options.samples is None:
        return loaded
    return Preset({**loaded.data, "samples": options.samples})


def results(folder: Path, plan: Preset, options: argparse.Namespace) -> Results:
    """Start the samples in a folder, or go on with them."""
    folder.mkdir(parents=True, exist_ok=True)
    drivers = (C_DRIVER, C_DRIVER if options.control else RNVME)
    return Results.resume(folder / SAMPLES, plan.data, drivers, random.randrange(1 << 32))
