# SPDX-License-Identifier: GPL-2.0
"""Run the named disturbances on a drive under I/O, or a random mix of them for some minutes."""

import argparse
import random
import sys
import time
from collections.abc import Iterable, Iterator

from lab import kernel, leaks, progress
from lab.errors import LabError
from lab.guest import Guest
from stress import catalog, machines, paths
from stress.catalog import Disturbance
from stress.harness import Harness

_NAMES = (*catalog.ALL, paths.NAME)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="stress", description=__doc__)
    parser.add_argument("--kernel", choices=kernel.DISTURBABLE, default="fast")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--rounds", type=int, help="repeat each this often, not its full count")
    parser.add_argument("--multipath", action="store_true", help="do the I/O through head disks")
    parser.add_argument("--direct", action="store_true", help="add passthrough without requests")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--soak", type=float, metavar="MINUTES", help="run all of them in random order"
    )
    what.add_argument("names", nargs="*", choices=_NAMES, metavar="name", help=", ".join(_NAMES))
    return parser.parse_args()


def _soak(seed: int, minutes: float) -> Iterator[tuple[Disturbance, int]]:
    """Yield one round of one disturbance after another, until the time is up."""
    end = time.monotonic() + 60 * minutes
    for disturbance in catalog.soak_order(seed):
        yield disturbance, 1
        if time.monotonic() > end:
            return


def _run(options: argparse.Namespace, plan: Iterable[tuple[Disturbance, int]]) -> None:
    with Guest(machines.standard(options.kernel)) as guest:
        harness = Harness(
            guest, options.seed, is_direct=options.direct, multipath=int(options.multipath)
        )
        for disturbance, rounds in plan:
            # A new kernel would not know of the old one's memory leaks, so look for them first.
            if disturbance in catalog.RESTARTS:
                leaks.check(guest)
            start = time.monotonic()
            disturbance.run(harness, rounds)
            print(
                f"{disturbance.name:18}{rounds:4} in {time.monotonic() - start:.0f} s", flush=True
            )
        harness.close()
        leaks.check(guest)


def _run_paths(flavour: str, seed: int, events: int, *, is_direct: bool) -> None:
    with Guest(machines.multipath(flavour)) as guest:
        start = time.monotonic()
        kinds = paths.run(guest, seed, events, is_direct=is_direct)
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        print(
            f"{paths.NAME:18}{events:4} in {time.monotonic() - start:.0f} s: {counts}", flush=True
        )
        leaks.check(guest)


def _main(options: argparse.Namespace) -> None:
    print(f"seed {options.seed}", flush=True)
    if options.soak is None:
        names = options.names or _NAMES
        chosen = [catalog.ALL[name] for name in names if name != paths.NAME]
        plan = [(disturbance, options.rounds or disturbance.rounds) for disturbance in chosen]
        if plan:
            _run(options, plan)
        if paths.NAME in names:
            _run_paths(
                options.kernel,
                options.seed,
                options.rounds or paths.EVENTS,
                is_direct=options.direct,
            )
    else:
        _run(options, _soak(options.seed, options.soak))
    print(f"passed with seed {options.seed}")


if __name__ == "__main__":
    try:
        _main(_parse())
    except (LabError, AssertionError) as error:
        progress.say("\n".join([*getattr(error, "__notes__", ()), f"FAILED: {error}"]))
        raise SystemExit(1) from error
    except KeyboardInterrupt:
        sys.exit(130)
