# SPDX-License-Identifier: GPL-2.0
"""Time each I/O of the C driver and of rnvme at native speed, and check the targets."""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.comparison import Difference
from common.cli import format_table
from cost import plot, uml
from cost.timed_cases import CASES, Pair, StartUpCase, TimedCase
from lab import cache, kernel, paths, progress
from lab.errors import LabError
from lab.kernel import Kernel
from lab.module import C_DRIVER, RNVME, driver_under_test

#: The probability that all intervals of a run hold together.
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Result:
    """The mean times of one case over all boots."""

    case: TimedCase
    c_ns: float
    our_ns: float
    difference: Difference

    @classmethod
    def of(cls, case: TimedCase, pairs: Sequence[Pair], level: float) -> "Result":
        """Summarise the boots, with an interval at a confidence level.

        A sample is the ratio over two boots in which the drivers have changed places. That cancels
        both the host's speed and any advantage of one place.
        """
        c, ours = zip(*pairs, strict=True)
        ratios = [sum(ours[at : at + 2]) / sum(c[at : at + 2]) for at in range(0, len(c), 2)]
        difference = Difference.of([1.0] * len(ratios), ratios, level)
        return cls(case, statistics.fmean(c), statistics.fmean(ours), difference)

    @property
    def ratio(self) -> float:
        """Our time as a multiple of the C driver's."""
        return 1 + self.difference.mean

    @property
    def verdict(self) -> str:
        """Either "faster" or "slower", or "tie" if the interval contains 1."""
        if abs(self.difference.mean) <= self.difference.margin:
            return "tie"
        return "faster" if self.ratio < 1 else "slower"

    @property
    def is_missed(self) -> bool:
        """Whether the ratio is above the case's limit, or without one is clearly above 1."""
        return self.ratio > self.case.limit if self.case.limit else self.verdict == "slower"


def _io_script(drivers: tuple[str, str], cases: Sequence[TimedCase]) -> str:
    """Return a script that gives each side two controllers, of which one has a head disk."""
    lines = ["insmod null_controller.ko shared=0,0,1,1"]
    lines += (f'echo {drivers[n % 2]} >"$(function_of {n})/driver_override"' for n in range(4))
    lines += (f"load {driver} poll_queues=1" for driver in dict.fromkeys(drivers))
    sides = ("first", "second", "first_shared", "second_shared")
    lines += (f"{side}=$(disk_of {n})" for n, side in enumerate(sides))
    lines += (f"{it.commands} >out/{it.name}" for it in cases if not isinstance(it, StartUpCase))
    return "\n".join(lines)


def measure(target: Kernel, driver: str, cases: Sequence[TimedCase], boots: int) -> list[Result]:
    """Time the C driver and `driver`, which change places from one boot to the next."""
    pairs: dict[TimedCase, list[Pair]] = defaultdict(list)
    for boot in range(boots):
        progress.say(f"boot {boot + 1} of {boots}")
        is_swapped = boot % 2 == 1
        drivers = (driver, C_DRIVER) if is_swapped else (C_DRIVER, driver)
        outputs = uml.run(target, _io_script(drivers, cases))
        for case in cases:
            if isinstance(case, StartUpCase):
                runs = (uml.run(target, case.script(name)) for name in drivers)
                outputs[case.name] = "".join(run[case.name] for run in runs)
            first, second = case.parse(outputs[case.name])
            pairs[case].append((second, first) if is_swapped else (first, second))
    level = 1 - (1 - _CONFIDENCE) / len(cases)
    return [Result.of(case, pairs[case], level) for case in cases]


def table(driver: str, results: Sequence[Result]) -> str:
    """Return a row for each result."""
    rows = [["Case", "C, ns", driver, "C, IOPS", driver, "Ratio", "Verdict"]]
    for result in results:
        times = (result.c_ns, result.our_ns)
        is_io = not isinstance(result.case, StartUpCase)
        rows.append(
            [
                result.case.name,
                *(f"{ns:,.0f}" for ns in times),
                *(f"{1e9 / ns:,.0f}" if is_io else "" for ns in times),
                f"{result.ratio:.3f} +- {result.difference.margin:.3f}",
                result.verdict,
            ]
        )
    return format_table(rows)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="rate", description=__doc__)
    parser.add_argument(
        "--case",
        action="append",
        choices=[case.name for case in CASES],
        help="run this case only; may be repeated",
    )
    parser.add_argument("--boots", type=int, choices=range(4, 101, 2), default=20, metavar="EVEN")
    parser.add_argument("--kernel", choices=("distribution", "tuned"), default="distribution")
    return parser.parse_args()


def _main(options: argparse.Namespace) -> int:
    cases = [case for case in CASES if not options.case or case.name in options.case]
    driver = driver_under_test()
    results = measure(kernel.ensure(f"uml-{options.kernel}"), driver, cases, options.boots)
    print(table(driver, results))
    if driver != RNVME:
        return 0 if all(result.verdict == "tie" for result in results) else 1
    if not options.case:
        picture = cache.scratch("rate") / f"{options.kernel}.svg"
        plot.draw(picture, {it.case.name: (it.c_ns, it.our_ns) for it in results})
        progress.say(f"the plot is in {paths.on_host(picture)}")
    missed = [result for result in results if result.is_missed]
    for result in missed:
        print(f"MISSED: {result.case.name}, whose target is {result.case.limit or 1:.2f}")
    return 1 if missed else 0


if __name__ == "__main__":
    try:
        sys.exit(_main(_parse()))
    except LabError as error:
        progress.say(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
