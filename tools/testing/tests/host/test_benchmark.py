# SPDX-License-Identifier: GPL-2.0
"""The benchmark's presets, order of samples, results file, statistics and report."""

import json
import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmark import comparison, machine, report, sampler
from benchmark.comparison import Difference
from benchmark.drives import Disk
from benchmark.fio import Fio, unsupported_reason
from benchmark.preset import SHIPPED, Cell, Preset
from benchmark.results import Measurement, Results, SampleKey
from common.cli import ToolError

TIMING = {"samples": 3, "seconds": 1, "warm_up": 0}
PLAN = {**TIMING, "cells": [{"pattern": ["read", "write"], "depth": [1, 8, 32], "jobs": [1, "N"]}]}
DRIVERS = ("nvme", "rnvme")


def cells(data, cpus=4):
    preset = Preset(data)
    return preset.cells(preset.setups[0], cpus)


def measurement(iops):
    return Measurement(iops, 5.0, [10, 20, 30, 40, 50], [iops / 2] * 2, [round(iops)] * 3)


def filled(path, gain, **known):
    """Return a complete results file, in which rnvme has `gain` times the IOPS of C."""
    results, rng = Results.resume(path, PLAN, DRIVERS, seed=1), random.Random(1)
    results.add_machine("default", {"kernel": "7.3", **known})
    for batch in sampler.schedule("default", cells(PLAN), 3, seed=1):
        for key in batch:
            results.add_sample(key, measurement(rng.gauss(1000 * gain**key.side, 1)))
    return results


def test_a_table_stands_for_each_combination_once():
    group = {"engine": ["psync", "libaio"], "depth": [1, 8], "jobs": "2N"}
    assert cells({**TIMING, "cells": [group, group]}) == [
        Cell(engine="libaio", depth=1, jobs=8),
        Cell(engine="libaio", depth=8, jobs=8),
        Cell(engine="psync", depth=1, jobs=8),
    ]


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.toml")])
def test_a_shipped_preset_has_samples_enough_for_an_interval(name):
    assert Preset.load(name).samples >= (40 if name == "full" else 5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"samples": 1}, "samples must be"),
        ({"seconds": "long"}, "seconds must be"),
        ({"sample": 3}, "'sample', which is not"),
        ({"cells": []}, "needs a cell"),
        ({"cells": [3]}, "must be a table"),
        ({"cells": [{"engine": "aio"}]}, "engine is 'aio'"),
        ({"cells": [{"depth": 0}]}, "depth is 0"),
        ({"cells": [{"jobs": True}]}, "jobs is True"),
        ({"cells": [{"setups": ["other"]}]}, "must be a list from"),
        ({"cells": [{"depth": [*range(1, 4000)], "jobs": [*range(1, 4000)]}]}, "more than 10000"),
        ({"setups": {"x": {"parameters": {"../../x": 1}}}}, "names with whole numbers"),
    ],
)
def test_a_bad_preset_is_refused_with_its_fault(change, words):
    with pytest.raises(ToolError, match=words):
        Preset({**PLAN, **change})


def test_what_a_drive_cannot_do_is_left_out():
    disks = [Disk("nvme0n1", block_size=4096, max_transfer=1 << 17)]
    unfit = [Cell(size="512"), Cell(drives=2), Cell(engine="io_uring_cmd", size="256k")]
    assert all(unsupported_reason(cell, disks) for cell in unfit)
    assert not unsupported_reason(Cell(size="1m"), disks)


def test_each_job_has_its_own_huge_pages_and_its_own_part_of_the_disk():
    system = SimpleNamespace(read=lambda _: "none /huge hugetlbfs rw,pagesize=2M 0 0")
    disks = [Disk(f"nvme{n}n1", block_size=512, max_transfer=1 << 17) for n in range(2)]
    cell = Cell(pattern="read", jobs=2, drives=2, pages="2m")
    jobs = Fio(system, "/tmp", Preset(PLAN)).jobs(cell, disks).values()
    assert len({job["iomem"] for job in jobs}) == 4
    assert [job["offset"] for job in jobs] == ["0%", "50%", "0%", "50%"]


@pytest.mark.parametrize("seed", range(20))
def test_the_order_pairs_the_drivers_at_random_and_reads_first(seed):
    batches = list(sampler.schedule("x", cells(PLAN), 10, seed))
    keys = [key for batch in batches for key in batch]
    assert len(set(keys)) == len(keys) == 12 * 10 * 2
    assert [key.cell.writes for key in keys] == [False] * 120 + [True] * 120
    for first, second in zip(batches[::2], batches[1::2], strict=True):
        assert second == [SampleKey("x", it.cell, 1 - it.side, it.round) for it in first]
    assert min(Counter(batch[0].side for batch in batches[::2])[side] for side in (0, 1)) >= 8
    assert len({batch[0].cell for batch in batches}) > 6


def test_the_interval_is_students_t_interval():
    # The differences are 1 to 5, so their standard error is sqrt(0.5). t is from a published table.
    baseline, other = [90, 110, 100, 95, 105], [91, 112, 103, 99, 110]
    for level, t, verdict in ((0.95, 2.776, "faster"), (0.99, 4.604, "tie")):
        found = Difference.of(baseline, other, level)
        assert (found.mean, found.margin) == pytest.approx((0.03, t * 0.5**0.5 / 100), rel=1e-3)
        assert found.verdict == verdict
    assert Difference.of(other, baseline, 0.95).verdict == "slower"


def test_equal_drivers_differ_as_often_as_the_level_says():
    rng = random.Random(7)

    def trial():
        drift = [rng.gauss(1000, 100) for _ in range(5)]
        sides = [[rng.gauss(level, 10) for level in drift] for _ in range(2)]
        return Difference.of(*sides, 0.95).verdict

    assert 70 <= sum(trial() != "tie" for _ in range(2000)) <= 130
    assert comparison.false_positive_limit(20, 0.95) == 3


def test_a_file_that_was_cut_short_goes_on_without_its_last_sample(tmp_path, capsys):
    path = tmp_path / "samples"
    whole = filled(path, 1).samples
    path.write_bytes(path.read_bytes()[:-20])
    resumed = Results.resume(path, PLAN, DRIVERS, seed=2)
    assert "is cut short" in capsys.readouterr().err
    (lost,) = set(whole) - set(resumed.samples)
    resumed.add_sample(lost, whole[lost])
    assert (Results(path).samples, resumed.seed) == (whole, 1)


#: Ways in which an editor or another system may change a text file when it saves it.
SAVED_AS = {
    "byte-order mark": lambda text: f"\ufeff{text}",
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last newline": lambda text: text.rstrip(),
    "spaces after the last newline": lambda text: f"{text}  ",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_samples_are_read_and_added_to_however_they_were_saved(tmp_path, form):
    path, later = tmp_path / "samples", {SampleKey("default", Cell(), 0, 9): measurement(5)}
    whole = filled(path, 1).samples
    path.write_bytes(SAVED_AS[form](path.read_text()).encode())
    resumed = Results.resume(path, PLAN, DRIVERS, seed=2)
    assert resumed.samples == whole
    resumed.add_sample(*next(iter(later.items())))
    assert Results(path).samples == whole | later


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_preset_is_the_same_however_it_was_saved(tmp_path, form):
    path = tmp_path / "mine.toml"
    path.write_bytes(SAVED_AS[form]((SHIPPED / "default.toml").read_text()).encode())
    assert Preset.load(str(path)).data == Preset.load("default").data


def test_case_and_spaces_do_not_matter_in_a_presets_words():
    assert Preset.load("IOMMU ").data == Preset.load("iommu").data
    typed = {"engine": "LibAIO ", "size": "16K", "pages": "2M", "jobs": "2n"}
    assert cells({**TIMING, "cells": [typed]}) == [
        Cell(engine="libaio", size="16k", pages="2m", jobs=8)
    ]


def test_a_damaged_line_is_named_by_its_number(tmp_path):
    path = filled(tmp_path / "samples", 1).path
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:4], "\n", "{oops\n", *lines[4:]]))
    with pytest.raises(ToolError, match=r"\(line 6: "):
        Results(path)


def test_samples_of_another_plan_or_machine_are_not_mixed_in(tmp_path):
    results = filled(tmp_path / "samples", 1)
    before = results.path.read_bytes()
    with pytest.raises(ToolError, match="another preset"):
        Results.resume(results.path, {**PLAN, "seconds": 2}, DRIVERS, seed=1)
    with pytest.raises(ToolError, match="a different kernel"):
        results.add_machine("default", {"kernel": "7.4"})
    assert results.path.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "no file of samples"), ("[1]\n", "no file of"), ('{"format": 2}\n', "has format 2")],
)
def test_another_kind_of_file_is_refused_and_kept(tmp_path, text, words):
    path = tmp_path / "samples"
    path.write_text(text)
    with pytest.raises(ToolError, match=words):
        Results.resume(path, PLAN, DRIVERS, seed=1)
    assert path.read_text() == text


def test_samples_of_format_1_are_read_whole():
    path = Path(__file__).with_name("samples-format-1.jsonl")
    results, records = Results(path), list(map(json.loads, path.read_text().splitlines()))
    saved = [Measurement(**record["figures"]) for record in records if "figures" in record]
    assert list(results.samples.values()) == saved
    assert [row.cell for row in comparison.rows([results], 0.95)] == [Cell(engine="libaio")]


@pytest.mark.slow
def test_a_report_has_kernels_side_by_side_and_keeps_text_as_text(tmp_path):
    old = filled(tmp_path / "old", 1.1, **{machine.VIRTUAL: "yes", "model": "<script>"})
    new = filled(tmp_path / "new", 0.9, kernel=r"<b>$\7.4$")
    new.add_instructions({"read-512": {"nvme": {"prep": 128}, "rnvme": {"queue_rqs": 99}}})
    text = report.write([old, new], tmp_path, 0.95)
    assert "faster than C in 12 of 24 cells, slower in 12 and tied in 0" in text
    page = (tmp_path / "report.html").read_text()
    assert page.index("Emulated IOPS say little") < page.index("<h1>")
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<b>", 'src="http', "href="))
    plots = {path.stem for path in tmp_path.glob("*.svg")}
    assert plots == {
        *("difference", "iops-by-depth", "iops-by-jobs", "iops-by-time"),
        *("latency", "cpu", "fairness", "instructions-1"),
    }
    assert page.count("data:image/svg+xml") == len(plots)
    assert r"2: &lt;b&gt;$\7.4$" in (tmp_path / "difference.svg").read_text()
