# SPDX-License-Identifier: GPL-2.0
"""The lab's own checks: of kernel logs, kernel configurations, test counts and its sandbox."""

import os
from pathlib import Path

import pytest

from lab import kernel, klog, paths
from lab.results import Counts, cargo_counts, junit_counts


@pytest.mark.parametrize(
    "line",
    [
        "<4>[    1.5] WARNING: block/blk-mq.c:12 at blk_mq_start_request+0x1/0x2, CPU#0: fio/7",
        "<3>[    1.5] BUG: KASAN: slab-use-after-free in f+0x1/0x2",
        "<3>[    1.5] UBSAN: shift-out-of-bounds in f.c:1:2",
        "<0>[    1.5] rust_kernel: panicked at queue.rs:1:2:",
        "<3>[  240.0] INFO: task fio:7 blocked for more than 120 seconds.",
        "<6>[    1.5] kmemleak: 2 new suspected memory leaks (see /sys/kernel/debug/kmemleak)",
        "<3>[    1.5] DMAR: [DMA Read NO_PASID] Request device [01:00.0] fault addr 0x1000",
        "Oops: general protection fault",
    ],
)
def test_no_pattern_excuses_a_bug_report(line):
    assert klog.complaints(klog.parse(line), expected=[".*"])


def test_a_warning_needs_a_pattern_and_a_notice_does_not():
    records = klog.parse("<5>[ 1.0] notice\n<4>[ 1.0] I/O tag 3 timeout\n<3>[ 1.0] medium error")
    assert klog.complaints(records, expected=["medium"]) == ["I/O tag 3 timeout"]


def test_the_oom_killer_is_allowed_its_own_trace_and_no_other():
    lines = ["<4>[ 1.0] hog invoked oom-killer: order=0", *["<4>[ 1.0] Call Trace:"] * 2]
    assert klog.complaints(klog.parse("\n".join(lines[:2])), expected=["oom-killer"]) == []
    assert klog.complaints(klog.parse("\n".join(lines)), expected=[""]) == ["Call Trace:"]
    assert klog.complaints(klog.parse("\n".join(lines[:2]))) == ["hog invoked oom-killer: order=0"]


@pytest.mark.parametrize(
    ("mode", "complaints"),
    [("0x140dca(GFP_HIGHUSER_MOVABLE|__GFP_ZERO)", []), ("0xcc0(GFP_KERNEL)", ["Call Trace:"])],
)
def test_only_a_failed_allocation_of_user_memory_is_allowed_a_trace(mode, complaints):
    log = f"<4>[ 1.0] hog: page allocation failure: order:0, mode:{mode}\n<4>[ 1.0] Call Trace:"
    assert klog.complaints(klog.parse(log), expected=[""]) == complaints


def test_an_option_that_kconfig_overruled_is_named():
    wanted = {"CONFIG_A": "y", "CONFIG_B": "y", "CONFIG_C": "n", "CONFIG_D": "n"}
    actual = kernel.parse_config("CONFIG_A=y\n# CONFIG_B is not set\nCONFIG_D=y\n")
    assert kernel.unmet(wanted, actual) == ["CONFIG_B=y", "CONFIG_D=n"]


def test_the_count_adds_up_cargo_and_pytest():
    cargo = (
        "test result: ok. 3 passed; 0 failed; 1 ignored;\n"
        "test result: FAILED. 2 passed; 1 failed; 0 ignored;\n"
    )
    junit = "<s><testcase/><testcase><error/></testcase><testcase><skipped/></testcase></s>"
    assert str(cargo_counts(cargo) + junit_counts(junit)) == "6 passed, 2 failed, 2 skipped"


def test_a_runner_that_breaks_down_counts_as_a_failure():
    assert Counts(passed=3).with_exit_status(2) == Counts(passed=3, failed=1)


def test_the_sandbox_has_no_disk_no_capability_and_no_way_to_change_the_checkout():
    assert not [node for node in Path("/dev").rglob("*") if node.is_block_device()]
    assert "CapEff:\t0000000000000000" in Path("/proc/self/status").read_text()
    assert os.statvfs(paths.CHECKOUT).f_flag & os.ST_RDONLY
