# SPDX-License-Identifier: GPL-2.0
"""The command-line options that are the same for real drives and for the lab."""

import argparse
import random
from pathlib import Path

from benchmark.preset import Preset
from benchmark.results import Results
from common.drive import C_DRIVER, RNVME

SAMPLES = "samples.jsonl"


def add_confidence(parser: argparse.ArgumentParser) -> None:
    """Add the option for the report's confidence level."""
    parser.add_argument(
        "--confidence", type=int, choices=(95, 99), default=95, help="in percent (default 95)"
    )


def add_sampling(parser: argparse.ArgumentParser) -> None:
    """Add the options of a run that takes samples."""
    parser.add_argument(
        "--setup",
        action="append",
        type=str.strip,
        default=[],
        metavar="NAME",
        help="run only this set-up",
    )
    parser.add_argument("--samples", type=int, help="samples per cell, not the preset's number")
    parser.add_argument("--control", action="store_true", help="compare C with itself")
    add_confidence(parser)


def load_preset(name: str, options: argparse.Namespace) -> Preset:
    """Load a preset, and apply --samples to it."""
    loaded = Preset.load(name)
    if options.samples is None:
        return loaded
    return Preset({**loaded.data, "samples": options.samples})


def open_results(folder: Path, preset: Preset, options: argparse.Namespace) -> Results:
    """Create the file of samples in a folder, or open it to resume a run."""
    folder.mkdir(parents=True, exist_ok=True)
    drivers = (C_DRIVER, C_DRIVER if options.control else RNVME)
    return Results.resume(folder / SAMPLES, preset.data, drivers, random.randrange(1 << 32))
