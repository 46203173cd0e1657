# SPDX-License-Identifier: GPL-2.0
"""Disturb a drive under verified traffic: by name, or at random for some minutes."""

import argparse
import random
import sys
import time
from collections.abc import Iterable, Iterator

from lab import kernel, leaks, progress
from lab.errors import LabError
from lab.guest import Guest
from stress import catalog, machines, soak
from stress.catalog import Disturbance
from stress.rig import Rig


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="stress", description=__doc__)
    parser.add_argument("--kernel", choices=kernel.DISTURBABLE, default="fast")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--rounds", type=int, help="in place of each one's full count")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--soak", type=float, metavar="MINUTES", help="mix all of them")
    what.add_argument(
        "names", nargs="*", choices=catalog.ALL, metavar="name", help=", ".join(catalog.ALL)
    )
    return parser.parse_args()


def _soak(seed: int, minutes: float) -> Iterator[tuple[Disturbance, int]]:
    end = time.monotonic() + 60 * minutes
    for disturbance in soak.schedule(seed):
        yield disturbance, 1
        if time.monotonic() > end:
            return


def _run(flavour: str, seed: int, plan: Iterable[tuple[Disturbance, int]]) -> None:
    with Guest(machines.standard(flavour)) as guest:
        rig = Rig(guest, seed)
        for disturbance, rounds in plan:
            # The evidence would go with the kernel.
            if disturbance in catalog.RESTARTS:
                leaks.check(guest)
            start = time.monotonic()
            disturbance.run(rig, rounds)
            print(
                f"{disturbance.name:18}{rounds:4} in {time.monotonic() - start:.0f} s", flush=True
            )
        rig.close()
        leaks.check(guest)


def _main(options: argparse.Namespace) -> None:
    print(f"seed {options.seed}", flush=True)
    chosen = (catalog.ALL[name] for name in options.names or catalog.ALL)
    if options.soak is None:
        _run(options.kernel, options.seed, ((d, options.rounds or d.rounds) for d in chosen))
    else:
        _run(options.kernel, options.seed, _soak(options.seed, options.soak))
    print(f"passed with seed {options.seed}")


if __name__ == "__main__":
    try:
        _main(_parse())
    except (LabError, AssertionError) as error:
        progress.say("\n".join([*getattr(error, "__notes__", ()), f"FAILED: {error}"]))
        raise SystemExit(1) from error
    except KeyboardInterrupt:
        sys.exit(130)
