# SPDX-License-Identifier: GPL-2.0
"""nvme_proto's data pointers and rings are right for every input within a bound."""

import pytest

from lab import cargo
from proofs.rust import Program, names_in

CRATE = cargo.PROOFS / "protocol"
PROGRAM = Program(CRATE, options=("--release", "--test=exhaustive"))


def cases(module):
    return pytest.mark.parametrize("name", names_in(CRATE / f"exhaustive/{module}.rs"))


@pytest.fixture
def env(pytestconfig):
    return {"FULL_SIZE": "1"} if pytestconfig.getoption("full") else {}


@cases("buffers")
def test_buffers(name, env):
    PROGRAM.run(f"buffers::{name}", env)


@cases("rings")
def test_rings(name, env):
    PROGRAM.run(f"rings::{name}", env)
