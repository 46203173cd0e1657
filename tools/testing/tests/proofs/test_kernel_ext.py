# SPDX-License-Identifier: GPL-2.0
"""kernel_ext's interleavings under loom, and its use of memory under AddressSanitizer."""

import pytest

from lab import cargo
from proofs import host_kernel
from proofs.rust import names_in

TESTS = cargo.PROOFS / "host_kernel/tests"

pytestmark = [pytest.mark.slow, pytest.mark.rnvme_only("it compiles kernel_ext")]


@pytest.mark.parametrize("preemptions", [1, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", names_in(TESTS / "interleavings.rs"))
def test_interleavings(name, preemptions):
    env = {"LOOM_MAX_PREEMPTIONS": str(preemptions), "RUST_BACKTRACE": "1"}
    print(host_kernel.on_loom().run(f"tests::interleavings::{name}", env))


@pytest.mark.parametrize("name", names_in(TESTS / "memory.rs"))
def test_memory(name):
    print(host_kernel.with_address_sanitizer().run(f"tests::memory::{name}"))
