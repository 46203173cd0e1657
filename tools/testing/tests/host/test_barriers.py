# SPDX-License-Identifier: GPL-2.0
"""The I/O path has its memory barriers, as the disassembly of the arm64 module shows.

test_litmus.py shows that those barriers are enough. This shows that each caller has them, and that
they reach the instructions of a weakly ordered CPU.
"""

import re
import subprocess

import pytest

from lab import kernel, module

pytestmark = [pytest.mark.full, pytest.mark.rnvme_only("it reads rnvme itself")]

PRIORITY_COMMIT = "ByPriority as rnvme::io::priority::SqSelector>::commit"
SUBMITTERS = (
    *("SingleSq, false>>>::queue_rq", "SingleSq, false>>>::queue_rqs"),
    *("SingleSq, true>>>::queue_rq", "SingleSq, true>>>::queue_rqs"),
    PRIORITY_COMMIT,
    "GenericFile>>::uring_cmd",
)
COMPLETERS = ("complete::process_cq", "::callback::<true>", "complete::try_process_cq")

ARITHMETIC = r"(?:(?!ld|st|dmb|b|cb|tb|ret).*\n)*"
# Matches instructions that are not barriers and do not load from the completion queue entry.
ELSEWHERE = r"(?:(?!dmb|ld.*\[(?P=entry)\b).*\n)*?"


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    """Return the instructions of each function, one on each line, by the function's name."""
    path = tmp_path_factory.mktemp("arm64") / "rnvme.ko"
    path.write_bytes(module.snapshot(kernel.ensure("arm64")))
    options = ("--disassemble", "--demangle", "--no-show-raw-insn", "--no-leading-addr")
    listing = subprocess.check_output(["llvm-objdump", *options, path], text=True)
    found = re.findall(r"^<(.+)>:\n((?:[ \t].+\n)+)", listing, re.MULTILINE)
    return {name: re.sub(r"(?m)^\s+", "", code).replace("\t", " ") for name, code in found}


def check(functions, endings, pattern):
    """Assert that the one function whose name has each ending contains the pattern."""
    for ending in endings:
        (code,) = (text for name, text in functions.items() if name.endswith(ending))
        matches = list(re.finditer(pattern, code, re.MULTILINE))
        assert matches, f"{ending} lacks the sequence"
        # Without any one of its barriers a match must fail, or it could rest on an unrelated one.
        for match in matches:
            for barrier in re.finditer(r"dmb .*\n", match[0]):
                start, end = (match.start() + offset for offset in barrier.span())
                left = re.findall(pattern, code[:start] + code[end:], re.MULTILINE)
                assert len(left) < len(matches), barrier[0]


def test_only_the_phase_of_an_entry_is_read_before_a_barrier(functions):
    word = r"^ldr (?P<word>w\d+), \[(?P<entry>x\d+), #0xc\]\n"
    phase = rf"eor (?P<bit>w\d+),.* (?P=word)\b.*\n{ELSEWHERE}tbn?z (?P=bit), #0x10, .*\n"
    check(functions, COMPLETERS, rf"{word}{ELSEWHERE}{phase}{ELSEWHERE}dmb oshld\n")


def test_a_doorbell_is_written_after_a_barrier(functions):
    check(functions, SUBMITTERS + COMPLETERS, rf"^dmb oshst\n{ARITHMETIC}str w\d+, \[x\d+\]\n")


def test_a_shadow_is_written_between_barriers_before_its_event_is_read(functions):
    steps = ("dmb oshst", "str w.*", "dmb osh", "ldr w.*")
    check(functions, SUBMITTERS + COMPLETERS, "^" + f"\n{ARITHMETIC}".join(steps))


def test_the_priority_queues_ring_their_doorbells_through_commit(functions):
    callbacks = [f"ByPriority, true>>>::{it}" for it in ("queue_rq", "queue_rqs", "commit_rqs")]
    check(functions, callbacks, rf"^bl? .*{PRIORITY_COMMIT}>$")
