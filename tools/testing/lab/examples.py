# SPDX-License-Identifier: GPL-2.0
"""The examples in kernel_ext's documentation, which run as KUnit tests."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab import kernel, module, paths
from lab.errors import LabError
from lab.guest import Guest
from lab.machine import Controller, Machine

CRATE = paths.CHECKOUT / "rust/kernel_ext"

#: It has the PCI functions that tools/testing/examples offers.
MACHINE = Machine(
    [Controller(options={"cmb_size_mb": 2})],
    kernel="debug",
    qemu_args=["-device", "edu,dma_mask=0xffffffffffffffff"],
)

_FENCE = re.compile(r"\s*//[/!] ```(.*)")


def in_file(path: Path) -> Iterator[str]:
    """Return each example of a source file as path:line. A marked block, such as text, is none."""
    lines = enumerate(path.read_text().splitlines(), 1)
    fences = [(number, fence[1]) for number, line in lines if (fence := _FENCE.match(line))]
    for number, marks in fences[::2]:
        if not marks:
            yield f"{path.relative_to(paths.CHECKOUT)}:{number}"


def run(guest: Guest) -> list[str]:
    """Run all examples, and return each as path:line. Raise if one fails, or if none runs."""
    guest.write("/tmp/examples.ko", module.examples(kernel.ensure(guest.machine.kernel)))
    # KUnit warns of any test that takes two seconds, as one does under emulation.
    guest.allow_warnings("Test should be marked slow")
    guest.run("insmod", "/tmp/examples.ko")
    ktap = "\n".join(guest.log())
    argv = ["python3", f"{paths.SANDBOX_LINUX}/tools/testing/kunit/kunit.py", "parse", "--failed"]
    verdict = subprocess.run(argv, input=ktap, capture_output=True, text=True, check=False)
    if verdict.returncode:
        # A failed example has run no destructors, so the module must stay loaded.
        raise LabError(verdict.stdout + verdict.stderr)
    guest.run("rmmod", "examples")
    return re.findall(r"\.location: (\S+)", ktap)
