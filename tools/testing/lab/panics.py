# SPDX-License-Identifier: GPL-2.0
"""Finding the ways in which a Rust object file can panic."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

# core's slice and string errors are named *_fail, and not all of them live in core::panicking.
_PANIC = re.compile(
    r"^(panic|rust_begin_unwind|rust_helper_BUG)$|::.*(panic|_fail\b|_failed\b|_fail_|overflow)"
)

# With debug assertions the compiler guards raw pointers and unsafe calls with these.
# They fire only on undefined behaviour, so they do not count as the program's own panics.
_SOUNDNESS_CHECK = re.compile(r"::panic_(nounwind|misaligned_pointer|null_pointer|cannot_unwind)")

_FUNCTION = re.compile(r"[0-9a-f]+ <(.+)>:$")
_RELOCATION = re.compile(r"\s+[0-9a-f]+:\s+R_\w+\s+(.+?)([+-]0x[0-9a-f]+)?$")
_COMPILER_SUFFIX = re.compile(r" \(\.[\w.]+\)$")


def _output(*argv: str | Path) -> list[str]:
    return subprocess.check_output(argv, text=True).splitlines()


def imports(path: Path) -> set[str]:
    """Return the symbols that an object needs from elsewhere."""
    return set(_output("llvm-nm", "--undefined-only", "--demangle", "--just-symbol-name", path))


def imported(path: Path) -> set[str]:
    """Return the panic symbols among an object's imports."""
    return set(filter(_PANIC.search, imports(path)))


def callers(path: Path) -> dict[str, set[str]]:
    """Return each function that refers to an imported panic symbol, with those symbols."""
    symbols = {name for name in imported(path) if not _SOUNDNESS_CHECK.search(name)}
    found = defaultdict(set)
    function = ""
    for line in _output("llvm-objdump", "--disassemble", "--reloc", "--demangle", path):
        if match := _FUNCTION.match(line):
            function = _COMPILER_SUFFIX.sub("", match[1])
        elif (match := _RELOCATION.match(line)) and match[1] in symbols:
            found[function].add(match[1])
    return dict(found)
