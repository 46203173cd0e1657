# SPDX-License-Identifier: GPL-2.0
"""Path switching under loom."""

import pytest

from lab import cargo
from proofs import host_kernel
from proofs.rust import names_in

pytestmark = [pytest.mark.slow, pytest.mark.rnvme_only("it compiles the driver's head disk")]


@pytest.mark.parametrize("preemptions", [1, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", names_in(cargo.PROOFS / "host_kernel/tests/paths.rs"))
def test_bios_end_once(name, preemptions):
    env = {"LOOM_MAX_PREEMPTIONS": str(preemptions), "RUST_BACKTRACE": "1"}
    print(host_kernel.on_loom().run(f"tests::paths::{name}", env))
