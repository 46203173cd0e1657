# SPDX-License-Identifier: GPL-2.0
"""Litmus tests whose host thread is recorded from the shipped code.

A scenario of barriers/host.rs runs once for each sequence of values that its loads can return. Each
run becomes a thread without branches, and herd7 says whether it can happen beside the device's
thread. Such a thread has no dependencies, so only barriers can order it.
"""

import functools
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lab import cargo
from proofs import herd, rust

_INSTRUMENTED = (
    *("-Zsanitizer=thread", "-Zexternal-clangrt", "-Cllvm-args=-tsan-distinguish-volatile"),
    *(f"-Cllvm-args=-tsan-instrument-{it}=0" for it in ("func-entry-exit", "memintrinsics")),
)

#: What stands for each barrier in the memory model, which knows neither DMA nor MMIO.
_BARRIERS = {
    "dma_rmb": "smp_rmb();",
    "dma_wmb": "smp_wmb();",
    "dma_mb": "smp_mb();",
    # Its store is recorded by itself.
    "writel": "smp_wmb();",
    "barrier": "barrier();",
}
#: On x86, smp_rmb() is defined as barrier().
_X86_BARRIERS = _BARRIERS | {"barrier": "smp_rmb();"}

#: The words of each line that the recorder has printed.
_Trace = list[list[str]]


@dataclass(frozen=True)
class Outcome:
    """One way in which the memory model lets the two threads end."""

    #: What the host's scenario has returned.
    returned: Mapping[str, int]
    #: The names of the words that the host has written.
    written: frozenset[str]
    #: The device's registers, without their prefix `r_`.
    seen: Mapping[str, int]


@functools.cache
def _program(is_x86: bool) -> str:
    features = "total_store_order" if is_x86 else ""
    options = ("--release", "--test=host", f"--features={features}", "--", *_INSTRUMENTED)
    files = rust.build(cargo.PROOFS / "barriers", "", (), "rustc", *options)
    (program,) = (file for file in files if not file.suffix)
    return str(program)


def _traces(argv: list[str], values: Mapping[str, set[int]]) -> Iterator[_Trace]:
    """Run a scenario with each of the values that the words which it loads can have."""
    output = subprocess.check_output(argv, text=True)
    *trace, last = (line.split() for line in output.splitlines())
    if last == ["end"]:
        yield trace
        return
    _, word = last
    own = {int(line[2]) for line in trace if line[:2] in (["WRITE_ONCE", word], ["write", word])}
    for value in values.get(word, {0}) | own:
        yield from _traces([*argv, str(value)], values)


def _host_thread(trace: _Trace, barriers: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return the code of a run, and the conditions under which its loads return what they did."""
    code, conditions = [], []
    for n, line in enumerate(trace):
        match line:
            case ["READ_ONCE" | "read" as kind, word, value]:
                load = f"*{word}" if kind == "read" else f"READ_ONCE(*{word})"
                code.append(f"int r{n} = {load};")
                conditions.append(f"0:r{n}={value}")
            case ["WRITE_ONCE", word, value]:
                code.append(f"WRITE_ONCE(*{word}, {value});")
            case ["write", word, value]:
                code.append(f"*{word} = {value};")
            case ["returns", _, _]:
                pass
            case _:
                code.append(barriers[" ".join(line)])
    return "\n".join(code), conditions


def _litmus(initial: Mapping[str, int], host: str, conditions: list[str], device: str) -> str:
    lines = ["C recorded", "{", *(f"int {word} = {value};" for word, value in initial.items()), "}"]
    for number, code in enumerate((host, device)):
        words = ", ".join(f"int *{word}" for word in sorted(set(re.findall(r"\*(\w+)", code))))
        lines += [f"P{number}({words})", "{", code, "}"]
    # With a register of the host as well, a state is never an empty line.
    shown = [f"1:{name}" for name in re.findall(r"int (r_\w+)", device)]
    shown += [condition.partition("=")[0] for condition in conditions]
    lines.append(f"locations [{'; '.join(shown)}]")
    if conditions:
        lines.append("filter (" + r" /\ ".join(conditions) + ")")
    return "\n".join([*lines, "exists (true)\n"])


def outcomes(scenario: str, device: str, *, is_x86: bool = False, **initial: int) -> list[Outcome]:
    """Return everything that can happen when a scenario runs beside a device's thread.

    The device stores only constants, and the names of its registers start with `r_`. A word starts
    as zero unless it is named in `initial`.
    """
    values = {word: {value} for word, value in initial.items()}
    for word, value in re.findall(r"WRITE_ONCE\(\*(\w+), (\d+)\)", device):
        values.setdefault(word, {0}).add(int(value))
    found = []
    for trace in _traces([_program(is_x86), scenario], values):
        returned = {line[1]: int(line[2]) for line in trace if line[0] == "returns"}
        written = frozenset(line[1] for line in trace if line[0] in ("WRITE_ONCE", "write"))
        host = _host_thread(trace, _X86_BARRIERS if is_x86 else _BARRIERS)
        states = herd.final_states(_litmus(initial, *host, device))
        found += [Outcome(returned, written, seen) for seen in states]
    return found
