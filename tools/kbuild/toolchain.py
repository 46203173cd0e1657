# SPDX-License-Identifier: GPL-2.0
"""Finds the compilers that built a kernel."""

import os
import re
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

from common.cli import ToolError
from kbuild import debian
from kbuild.tree import Tree, version_of


def _output(command: str, *options: str) -> str:
    """Return the first line that a command such as "ccache gcc" prints, or "" if it is missing."""
    try:
        argv = [*command.split(), *options]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)
    except OSError:
        return ""
    return result.stdout.partition("\n")[0].strip()


def _number(version_text: str) -> str:
    """Return the version in a line from --version. A distributor's own is in parentheses."""
    found = re.search(r"\s(\d+\.\d+\.\d+)", re.sub(r"\(.*?\)", "", version_text))
    return found[1] if found else ""


def _cure(variable: str, packages: list[str], wanted: str) -> str:
    if suite := debian.suite_with(packages[0], _number(wanted)):
        names = " ".join(f"{package}/{suite}" for package in packages)
        return f"run 'sudo apt install --allow-downgrades {names}'"
    return f"install that version, and put it in the PATH or name it with {variable}="


def _choose(
    variable: str,
    commands: Iterable[str],
    wanted: str,
    packages: list[str],
    key: Callable[[str], object] = str,
) -> str:
    """Return the first command whose version text has the same key as `wanted`."""
    found = ""
    for command in filter(None, (os.environ.get(variable), *commands)):
        text = _output(command, "--version")
        if text and key(text) == key(wanted):
            return command
        found = found or text
    raise ToolError(
        f"the kernel was built with {wanted}, but this machine has {found or 'no ' + packages[0]}: "
        + _cure(variable, packages, wanted)
    )


def _rustc(tree: Tree) -> str:
    # Only the very build of rustc that wrote the metadata can read it, or link to the same symbols.
    wanted = tree.config.get("RUSTC_VERSION_TEXT", "")
    # rustup's rustc may come first in the PATH, and Ubuntu's has its version in its name.
    commands = ("rustc", "/usr/bin/rustc", f"rustc-{version_of(wanted)}")
    return _choose("RUSTC", commands, wanted, ["rustc", "rust-src"])


def _bindgen(tree: Tree) -> str:
    wanted = tree.config.get("BINDGEN_VERSION_TEXT", "")
    commands = ("bindgen", "/usr/bin/bindgen", f"bindgen-{version_of(wanted)}")
    return _choose("BINDGEN", commands, wanted, ["bindgen"])


def _c_compiler(tree: Tree) -> list[str]:
    wanted = tree.config.get("CC_VERSION_TEXT", "")
    if "CC_IS_CLANG" in tree.config:
        # As for Kbuild, LLVM is 1, a suffix such as -19, or a folder.
        llvm = os.environ.get("LLVM", "1" if "LD_IS_LLD" in tree.config else "")
        prefix, suffix = llvm * llvm.endswith("/"), llvm * llvm.startswith("-")
        command, package, settings = f"{prefix}clang{suffix}", "clang", [f"LLVM={llvm}"]
    else:
        command, settings = wanted.partition(" ")[0], ["LLVM="]
        package = f"gcc-{_number(wanted).partition('.')[0]}"

    # A distributor's rebuild of the same version is as good, and replaces the earlier one.
    def key(text: str) -> tuple[bool, str]:
        return "clang" in text, _number(text)

    return [*settings, f"CC={_choose('CC', [command], wanted, [package], key)}"]


def variables(tree: Tree) -> list[str]:
    """Return the arguments that make Kbuild use the kernel's compilers. Raise if one is missing."""
    rustc = _rustc(tree)
    return [f"RUSTC={rustc}", f"HOSTRUSTC={rustc}", f"BINDGEN={_bindgen(tree)}", *_c_compiler(tree)]


def require_core_source(tree: Tree) -> None:
    """Raise unless the source of Rust's core library is there, in the kernel's version."""
    wanted = tree.config["RUSTC_VERSION_TEXT"]
    library = Path(_output(_rustc(tree), "--print=sysroot"), "lib/rustlib/src/rust").resolve()
    # Debian keeps it in a package of its own, in a folder that is named for its version.
    if not library.is_dir() or library.name not in ("rust", f"rustc-{_number(wanted)}"):
        raise ToolError(
            f"the library source of {wanted} is missing: {_cure('RUSTC', ['rust-src'], wanted)}"
        )
