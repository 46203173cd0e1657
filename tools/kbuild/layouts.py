# SPDX-License-Identifier: GPL-2.0
"""Compares the structures in compiled code with those that the kernel's BTF describes.

This reads the C in a module, which is compiled from the same headers as the Rust bindings. The
bindings themselves would raise false alarms: bindgen gets a few structures wrong that nothing uses.
"""

import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from common.cli import ToolError
from kbuild.tree import Tree

_RUNNING_BTF = Path("/sys/kernel/btf/vmlinux")

_STRUCTURE = re.compile(r"^struct (\w+) \{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_ATTRIBUTE = re.compile(r" __attribute__\(\(.*?\)\)+")
# A direct member that is no bit field: the name of a function pointer or another, and its offset.
_MEMBER = re.compile(
    r"^\t(?!\t).*?(?:\(\*+ ?(\w+)\)\(.*| (\w+)(?:\[\d*\])*); +/\* +(\d+) +\d+ \*/", re.MULTILINE
)
_SIZE = re.compile(r"^\t/\* size: (\d+),", re.MULTILINE)


@dataclass(frozen=True)
class Layout:
    """The size of a structure and the offsets of its members, in bytes."""

    size: int
    offsets: dict[str, int]

    def difference(self, kernel: "Layout") -> str | None:
        """Return how this differs from the kernel's layout, as the end of a sentence.

        Only members that both name are compared, since pahole may name an anonymous one.
        """
        if self.size != kernel.size:
            return f"has {self.size} bytes here, but {kernel.size} in the kernel"
        for name, offset in self.offsets.items():
            if kernel.offsets.get(name, offset) != offset:
                return f"has {name} at {offset} here, but at {kernel.offsets[name]} in the kernel"
        return None


def parse(listing: str) -> dict[str, list[Layout]]:
    """Return the structures in pahole's output. Several may have the same name."""
    layouts = defaultdict(list)
    for name, body in _STRUCTURE.findall(_ATTRIBUTE.sub("", listing)):
        members = _MEMBER.findall(body)
        offsets = {function or other: int(offset) for function, other, offset in members}
        if size := _SIZE.search(body):
            layouts[name].append(Layout(int(size[1]), offsets))
    return layouts


def differences(ours: dict[str, list[Layout]], kernel: dict[str, list[Layout]]) -> list[str]:
    """Return a clause for each of our structures that fits none of that name in the kernel."""
    found = []
    for name in sorted(ours.keys() & kernel.keys()):
        for layout in ours[name]:
            each = [layout.difference(theirs) for theirs in kernel[name]]
            if all(each):
                found.append(f"struct {name} {each[0]}")
    return found


def _read(kind: str, file: Path) -> dict[str, list[Layout]]:
    argv = ["pahole", f"--format_path={kind}", str(file)]
    try:
        return parse(subprocess.run(argv, capture_output=True, text=True, check=False).stdout)
    except FileNotFoundError:
        raise ToolError("pahole is missing: run 'sudo apt install pahole'") from None


def _btf(tree: Tree) -> Path | None:
    running = os.uname()
    is_running = (running.release, running.version) == (tree.release, tree.uts_version)
    for file in (*[_RUNNING_BTF] * is_running, tree.path / "vmlinux"):
        if file.exists():
            return file
    return None


def require_match(tree: Tree, compiled: Path) -> None:
    """Raise unless an object file has the kernel's layouts, if the kernel describes them."""
    if "DEBUG_INFO_BTF" not in tree.config or not (btf := _btf(tree)):
        return
    ours, kernel = _read("dwarf", compiled), _read("btf", btf)
    if not ours.keys() & kernel.keys():
        raise ToolError(f"pahole finds no structures to compare in {compiled} and {btf}")
    if found := differences(ours, kernel):
        raise ToolError(
            f"the headers do not match Linux {tree.release}, since {found[0]}: {cure(tree)}"
        )


def cure(tree: Tree) -> str:
    """Return how to get headers that match the kernel."""
    if not tree.debian_version:
        return "install the headers again, or build the kernel again"
    common = re.sub(r"-[a-z].*", "-common", tree.release)
    packages = [f"linux-{part}-{tree.release}" for part in ("base", "binary", "image", "headers")]
    return f"run 'sudo apt install --reinstall {' '.join(packages)} linux-headers-{common}'"
