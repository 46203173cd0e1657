# SPDX-License-Identifier: GPL-2.0
"""No function of nvme_proto panics, whatever its arguments are.

The compiler drops a call that panics only where it has proved the call unreachable. The crate is
therefore built with overflow checks, and linked with every function as a root. What it still needs
from outside is everything that it can ever call.
"""

import re
import subprocess

from lab import cargo, panics
from proofs import rust

CRATE = cargo.PROOFS / "protocol"

#: The C library's functions on memory, and core's formatting of text and numbers.
TRUSTED = re.compile(
    r"bcmp$|mem(cmp|cpy|move|set)$|core::fmt::|_\$LT\$\S+\$as\$u20\$core\.\.fmt\.\."
)

# Without link-dead-code, an #[inline] function has no code until something calls it. Some checks in
# core can be proved only where they are inlined.
RUSTFLAGS = (
    "-Clink-dead-code",
    "-Cpanic=abort",
    "-Ccodegen-units=1",
    "-Cllvm-args=-inlinehint-threshold=1000",
)

#: A linker script that keeps the two crates' functions, and whatever they refer to.
ROOTS = """
VERSION { { local: *; }; }
SECTIONS { .text : { KEEP(*(.text.*nvme_proto* .text.*protocol*)) *(.text.*) } }
"""

#: A function or a type with a type parameter, or a function with an `impl` in its signature.
GENERIC = re.compile(
    r"pub (?:const )?fn (\w+)[^{]*\bimpl\b|pub (?:const fn|fn|struct|enum) (\w+)<(?:'\w+, )*\w"
)


def test_nothing_that_panics_is_reachable(tmp_path):
    files = rust.build(CRATE, "", RUSTFLAGS, "build", "--release")
    archives = [file for file in files if file.suffix == ".rlib"]
    script, linked = tmp_path / "roots.ld", tmp_path / "roots.so"
    script.write_text(ROOTS)
    options = ("-shared", "--gc-sections", "--emit-relocs", "--whole-archive")
    subprocess.run(["ld.lld", *options, "-T", script, *archives, "-o", linked], check=True)

    functions = subprocess.check_output(["llvm-nm", "--demangle", linked], text=True)
    assert "nvme_proto::doorbell::need_event" in functions, "the inline functions are missing"
    assert "protocol::prp_build" in functions, "the instances are missing"
    untrusted = [name for name in panics.imports(linked) if not TRUSTED.match(name)]
    assert not untrusted, f"{untrusted}, called by {list(panics.callers(linked))}"


def test_each_generic_item_has_an_instance():
    sources = (file for file in cargo.PROTOCOL.rglob("*.rs") if "tests" not in file.parts)
    wanted = {
        f"{file.stem}_{''.join(names).lower()}"
        for file in sources
        for names in GENERIC.findall(file.read_text())
    }
    assert wanted == set(re.findall(r"pub fn (\w+)", (CRATE / "instances.rs").read_text()))
