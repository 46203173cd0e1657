# SPDX-License-Identifier: GPL-2.0
"""Takes the samples of one set-up, in a random order that favours neither driver."""

import itertools
import random
import sys
import time
from collections.abc import Iterator, Sequence

from benchmark import machine
from benchmark.drives import Disk, Drives
from benchmark.fio import Fio, unsupported_reason
from benchmark.preset import Cell, Preset, Setup
from benchmark.results import Results, SampleKey
from common.drive import C_DRIVER, RNVME

#: Samples that are taken one after another on one driver, without rebinding the drives.
Batch = list[SampleKey]

# Rebinding shuts the controller down, so it is not done for every sample.
_CELLS_PER_BATCH = 4


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def schedule(setup: str, cells: Sequence[Cell], rounds: int, seed: int) -> Iterator[Batch]:
    """Yield the batches in order. Each group of cells has two in a row, one for each side.

    All rounds of reads come before the writes, which discard what the drive was filled with.
    """
    rng = random.Random(f"{seed} {setup}")
    for writes, round_number in itertools.product((False, True), range(rounds)):
        order = [cell for cell in cells if cell.writes == writes]
        rng.shuffle(order)
        for start in range(0, len(order), _CELLS_PER_BATCH):
            group = order[start : start + _CELLS_PER_BATCH]
            for side in rng.sample((0, 1), 2):
                yield [SampleKey(setup, cell, side, round_number) for cell in group]


def _run_batches(drives: Drives, fio: Fio, results: Results, batches: list[Batch]) -> None:
    start, total, done = time.monotonic(), sum(map(len, batches)), 0
    for batch in batches:
        driver = results.drivers[batch[0].side]
        with drives.bound_to(driver) as disks:
            for key in batch:
                # Both sides get the same seed, and so access the same blocks.
                measured = fio.measure(key.cell, disks, seed=key.round + 1)
                results.add_sample(key, measured)
                done += 1
                minutes = (time.monotonic() - start) * (total - done) / done / 60
                progress = f"{key.setup}: {done}/{total}, {minutes:.0f} min left"
                _say(f"{progress}: {driver:5} {measured.iops:11,.0f} IOPS  {key.cell.label()}")


def _runnable(cells: list[Cell], disks: list[Disk], *, may_destroy: bool) -> Iterator[Cell]:
    for cell in cells:
        reason = "it writes" if cell.writes and not may_destroy else unsupported_reason(cell, disks)
        if reason:
            _say(f"left out, as {reason}: {cell.label()}")
        else:
            yield cell


def sample(drives: Drives, results: Results, setup: Setup, *, may_destroy: bool) -> None:
    """Take the samples of a set-up that `results` lacks, and then restore the drives' drivers."""
    system, preset = drives.system, Preset(results.preset)
    cpus = int(system.run("nproc"))
    cells = preset.cells(setup, cpus)
    defaults = {"poll_queues": cpus} if any(cell.engine == "polled" for cell in cells) else {}
    shared = {**defaults, **setup.parameters}
    parameters = {C_DRIVER: shared, RNVME: {**shared, **setup.rnvme_parameters}}

    with drives.with_parameters(parameters), Fio.in_temporary_folder(system, preset) as fio:
        with drives.bound_to(C_DRIVER) as disks:
            description = machine.describe(system, drives.addresses)
            description[machine.FILLED] = "yes" if may_destroy else "no"
            results.add_machine(setup.name, description)

            cells = list(_runnable(cells, disks, may_destroy=may_destroy))
            # This raises if a hugetlbfs is missing, which is better now than hours into the run.
            for pages in {cell.pages for cell in cells}:
                fio.hugetlbfs(pages)

            batches = []
            for batch in schedule(setup.name, cells, preset.samples, results.seed):
                if missing := [key for key in batch if key not in results.samples]:
                    batches.append(missing)
            if may_destroy and any(not batch[0].cell.writes for batch in batches):
                for disk in disks:
                    _say(f"filling {disk.name}")
                    fio.fill(disk)
        _run_batches(drives, fio, results, batches)
