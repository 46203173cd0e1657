# SPDX-License-Identifier: GPL-2.0
"""Taking the samples of one set-up, in an order that favours neither driver."""

import itertools
import random
import sys
import time
from collections.abc import Iterator, Sequence

from benchmark import facts
from benchmark.drives import Disk, Drives
from benchmark.fio import Fio, obstacle
from benchmark.preset import Cell, Preset, Setup
from benchmark.results import Results, Slot
from check_drive.drive import C_DRIVER, RNVME

# Each change of driver shuts the controller down, so a few cells share one.
_CELLS_PER_VISIT = 4


def say(text: str) -> None:
    """Tell the user how the run is going."""
    print(text, file=sys.stderr, flush=True)


def schedule(setup: str, cells: Sequence[Cell], rounds: int, seed: int) -> Iterator[list[Slot]]:
    """Return the slots of each visit to a driver. All reads come first, on a drive that is full."""
    chance = random.Random(f"{seed} {setup}")
    for writes, number in itertools.product((False, True), range(rounds)):
        order = [cell for cell in cells if cell.writes == writes]
        chance.shuffle(order)
        for start in range(0, len(order), _CELLS_PER_VISIT):
            for side in chance.sample((0, 1), 2):
                group = order[start : start + _CELLS_PER_VISIT]
                yield [Slot(setup, cell, side, number) for cell in group]


def _take(drives: Drives, fio: Fio, results: Results, visits: list[list[Slot]]) -> None:
    start, total, done = time.monotonic(), sum(map(len, visits)), 0
    for visit in visits:
        driver = results.drivers[visit[0].side]
        with drives.bound(driver) as disks:
            for slot in visit:
                figures = fio.measure(slot.cell, disks, seed=slot.round + 1)
                results.add_sample(slot, figures)
                done += 1
                minutes = (time.monotonic() - start) * (total - done) / done / 60
                progress = f"{slot.setup}: {done}/{total}, {minutes:.0f} min left"
                say(f"{progress}: {driver:5} {figures.iops:11,.0f} IOPS  {slot.cell.label()}")


def _feasible(cells: list[Cell], disks: list[Disk], *, may_destroy: bool) -> Iterator[Cell]:
    for cell in cells:
        if why := "it writes" if cell.writes and not may_destroy else obstacle(cell, disks):
            say(f"left out, as {why}: {cell.label()}")
        else:
            yield cell


def sample(drives: Drives, results: Results, setup: Setup, *, may_destroy: bool) -> None:
    """Take the samples that a file lacks, and leave the drives with the drivers that they had."""
    system, preset = drives.system, Preset(results.preset)
    cpus = int(system.run("nproc"))
    cells = preset.cells(setup, cpus)
    polls = {"poll_queues": cpus} if any(cell.engine == "polled" for cell in cells) else {}
    shared = {**polls, **setup.parameters}
    parameters = {C_DRIVER: shared, RNVME: {**shared, **setup.rnvme_parameters}}

    with drives.borrowed(parameters), Fio.of(system, preset) as fio:
        with drives.bound(C_DRIVER) as disks:
            found = facts.gather(system, list(drives.addresses))
            results.add_facts(setup.name, {**found, facts.FILLED: "yes" if may_destroy else "no"})
            cells = list(_feasible(cells, disks, may_destroy=may_destroy))
            # Now, and not hours into the run.
            for pages in {cell.pages for cell in cells}:
                fio.memory(pages)
            planned = schedule(setup.name, cells, preset.samples, results.seed)
            lacking = ([it for it in visit if it not in results.samples] for visit in planned)
            visits = [visit for visit in lacking if visit]
            if may_destroy and visits and not visits[0][0].cell.writes:
                for disk in disks:
                    say(f"filling {disk.name}")
                    fio.fill(disk)
        _take(drives, fio, results, visits)
