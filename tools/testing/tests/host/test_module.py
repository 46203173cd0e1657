# SPDX-License-Identifier: GPL-2.0
"""rnvme.ko has no call that panics or fails CFI, and imports nothing from the C driver."""

import re
import subprocess
from pathlib import Path

import pytest

from lab import kernel, module, panics, paths

needs_rnvme = pytest.mark.rnvme_only("it reads rnvme itself")

#: Every function here but the first can panic, each in a different way.
SAMPLE = """
#![no_std]
#[no_mangle] pub fn careful(a: &[u8], i: usize) -> u8 { a.get(i).copied().unwrap_or(0) }
#[no_mangle] pub fn indexes(a: &[u8], i: usize) -> u8 { a[i] }
#[no_mangle] pub fn slices(a: &[u8], i: usize) -> &[u8] { &a[..i] }
#[no_mangle] pub fn copies(a: &mut [u8], b: &[u8]) { a.copy_from_slice(b) }
#[no_mangle] pub fn unwraps(a: Option<u8>) -> u8 { a.unwrap() }
#[no_mangle] pub fn expects(a: Result<u8, u8>) -> u8 { a.expect("") }
#[no_mangle] pub fn adds(a: u8, b: u8) -> u8 { a + b }
#[no_mangle] pub fn divides(a: u8, b: u8) -> u8 { a / b }
"""


def built(flavour, folder):
    path = folder / "rnvme.ko"
    path.write_bytes(module.snapshot(kernel.ensure(flavour)))
    return path


def test_the_check_finds_every_kind_of_panic(tmp_path):
    rustc = [
        "rustc",
        "-",
        "--crate-type=lib",
        "--emit=obj",
        "-O",
        "-Coverflow-checks",
        "-Cpanic=abort",
    ]
    subprocess.run([*rustc, "-o", tmp_path / "sample.o"], input=SAMPLE, text=True, check=True)
    assert set(panics.callers(tmp_path / "sample.o")) == set(re.findall(r"fn (\w+)", SAMPLE)) - {
        "careful"
    }


@needs_rnvme
def test_no_panic_symbol_is_imported(tmp_path):
    path = built("fast", tmp_path)
    assert not panics.imported(path), f"referred to by: {panics.callers(path)}"


@needs_rnvme
@pytest.mark.slow
def test_with_overflow_checks_only_listed_functions_can_panic(tmp_path):
    lines = Path(__file__).with_name("may_panic.txt").read_text().splitlines()
    listed = {
        line: re.escape(line).replace(r"\*", ".*")
        for line in lines
        if line and not line.startswith("#")
    }
    callers = panics.callers(built("debug", tmp_path))
    unlisted = [
        f"{name}\n    {', '.join(sorted(symbols))}"
        for name, symbols in sorted(callers.items())
        if not any(re.fullmatch(pattern, name) for pattern in listed.values())
    ]
    stale = [
        line
        for line, pattern in listed.items()
        if not any(re.fullmatch(pattern, n) for n in callers)
    ]
    assert not unlisted, "these can panic:\n" + "\n".join(unlisted)
    assert not stale, "these no longer need to be listed"


@needs_rnvme
def test_nothing_is_imported_from_the_c_driver(tmp_path):
    table = (kernel.ensure("fast").tree / "Module.symvers").read_text().splitlines()
    exports = {line.split()[1] for line in table if line.split()[2].startswith("drivers/nvme/")}
    assert "nvme_complete_rq" in exports
    assert not exports & panics.imports(built("fast", tmp_path))


@needs_rnvme
@pytest.mark.parametrize("root", ["drivers/block/rnvme/rnvme.rs", "rust/nvme_proto/lib.rs"])
def test_the_crate_forbids_unsafe_code(root):
    assert "#![forbid(unsafe_code)]" in (paths.CHECKOUT / root).read_text().splitlines()


def test_no_closure_is_called_through_a_vtable():
    """Such a call can fail the check of CONFIG_CFI, whose kernel only `make test-all` builds."""
    crates = ("drivers/block/rnvme", "rust/kernel_ext", "rust/nvme_proto")
    sources = [path for crate in crates for path in (paths.CHECKOUT / crate).rglob("*.rs")]
    assert sources
    assert [path for path in sources if "dyn Fn" in path.read_text()] == []
