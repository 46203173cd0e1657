# SPDX-License-Identifier: GPL-2.0
"""Run Kbuild for an external module, after making the Rust metadata if the headers lack it."""

import argparse
import subprocess
from pathlib import Path

from common.cli import ToolError, run_main
from kbuild import layouts, metadata, toolchain


def _main() -> int:
    parser = argparse.ArgumentParser(prog="kbuild.sh", description=__doc__)
    parser.add_argument("kdir", type=Path, help="a kernel's build tree or headers")
    parser.add_argument("output", type=Path, help="the folder for the results")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="more arguments for make")
    options = parser.parse_args()

    tree = metadata.tree_for(options.kdir)
    make = ["make", "-C", str(tree.path), f"MO={options.output}", *toolchain.variables(tree)]
    # make passes its job server on in file descriptors.
    if status := subprocess.call([*make, *options.arguments], close_fds=False):
        return status
    for module in options.output.glob("*.ko"):
        try:
            layouts.require_match(tree, module)
        except ToolError:
            module.unlink()
            raise
    # `make install` needs this tree if the kernel's headers are not installed.
    link = options.output / "kdir"
    link.unlink(missing_ok=True)
    link.symlink_to(tree.path.resolve())
    return 0


if __name__ == "__main__":
    run_main("rnvme", _main)
