# SPDX-License-Identifier: GPL-2.0
"""The compiler rejects safe code that misuses kernel_ext.

Each file in misuse/ compiles as it is. With `--cfg misuse` it must fail, and only with the error
that its header gives: the code, if there is one, and part of the message.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from lab import kernel, module

CASES = sorted(Path(__file__).with_name("misuse").glob("*.rs"))
EXPECTED = re.compile(r"^//! error: (?:\[(E\d+)\] )?(.+)$", re.MULTILINE)

pytestmark = pytest.mark.rnvme_only("it compiles against kernel_ext")


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """errors(case, *options) checks a file, and returns the code and message of each error."""
    fast = kernel.ensure("fast")
    folder = tmp_path_factory.mktemp("misuse")
    library = folder / "libkernel_ext.rmeta"
    library.write_bytes(module.kernel_ext_metadata(fast))
    rustc = [
        "rustc",
        "--edition=2021",
        "--crate-type=rlib",
        "--emit=metadata",
        "--error-format=json",
        "--sysroot=/dev/null",
        "--forbid=unsafe_code",
        "-Cpanic=abort",
        "-Zcrate-attr=no_std",
        "-Zunstable-options",
        "--extern=kernel",
        f"--extern=kernel_ext={library}",
        f"--target={fast.tree}/scripts/target.json",
        f"-L{fast.tree}/rust",
        f"--out-dir={folder}",
    ]

    def check(case, *options):
        result = subprocess.run(
            [*rustc, *options, case],
            env=os.environ | {"RUSTC_BOOTSTRAP": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        found = [
            (report["code"] and report["code"]["code"], report["message"])
            for report in map(json.loads, result.stderr.splitlines())
            if report["level"] == "error" and not report["message"].startswith("aborting due to")
        ]
        assert bool(found) == bool(result.returncode), result.stderr
        return found

    return check


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_it_is_refused(errors, case):
    assert not errors(case), "it must compile without the misuse"
    code, text = EXPECTED.search(case.read_text()).groups()
    found = errors(case, "--cfg=misuse")
    assert found, "it compiles"
    assert all(error[0] == code and text in error[1] for error in found), found
