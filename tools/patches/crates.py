# SPDX-License-Identifier: GPL-2.0
"""The checkout's Rust modules: which patch has each, and what it looks like in the kernel."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from patches import rust, series
from patches.rust import Import, ItemPath
from patches.series import Files, Series, SeriesError

#: The root file of each crate, in the checkout and in the kernel.
_CHECKOUT_ROOTS = {
    "kernel_ext": "rust/kernel_ext/lib.rs",
    "nvme_proto": "rust/nvme_proto/lib.rs",
    "nvme_trace": "rust/nvme_trace/lib.rs",
    "rnvme": "drivers/block/rnvme/rnvme.rs",
}
_KERNEL_ROOTS = {"kernel": "rust/kernel/lib.rs", "rnvme": "drivers/block/rnvme/rnvme_main.rs"}

_MOD = r"^(?:pub\S* )?mod ({});"
_PATH = re.compile(rf"(?<![\w:/])(crate|{'|'.join(_CHECKOUT_ROOTS)})((?:::\w+)+)")
_RESTRICTED = re.compile(r"pub\(.*?\) (?:(?:const|unsafe|fn|struct|enum|type|use|mod) )*(\w+)")
_INTRODUCTION = re.compile(r"(^//!.*\n)+", re.MULTILINE)
_NO_USER_YET = "\n// Later patches use the rest.\n#![allow(dead_code, unused_imports)]\n"

Modules = dict[ItemPath, str]


def _file(roots: Mapping[str, str], module: ItemPath) -> str:
    root = roots[module[0]]
    return str(Path(root).parent.joinpath(*module[1:])) + ".rs" if module[1:] else root


def source_files(checkout: Path) -> dict[str, ItemPath]:
    """Return the module in each Rust file of the crates."""
    files: dict[str, ItemPath] = {}
    for crate, root in _CHECKOUT_ROOTS.items():
        folder = (checkout / root).parent
        for path in sorted(folder.rglob("*.rs")):
            parts = path.relative_to(folder).with_suffix("").parts
            if parts[0] not in ("tests", "target"):
                files[str(path.relative_to(checkout))] = (crate, *parts)
        files[root] = (crate,)
    return files


def _longest_prefix(table: Mapping[ItemPath, object], path: ItemPath) -> ItemPath:
    return next((path[:n] for n in range(len(path), 0, -1) if path[:n] in table), ())


def _absolute(module: ItemPath, path: ItemPath, known: Mapping[ItemPath, object]) -> ItemPath:
    """Return the full path of what `path` names in `module`."""
    if path[0] == "crate":
        return module[:1] + path[1:]
    if path[0] not in ("self", "super") and (*module, path[0]) not in known:
        return path
    supers = path.count("super")
    return module[: len(module) - supers] + tuple(s for s in path if s not in ("self", "super"))


@functools.cache
def _declarations(text: str) -> list[tuple[bool, Import]]:
    """Return each import of the code, and whether it is a re-export."""
    uses = rust.USE.finditer(rust.code(text))
    return [(bool(use["visibility"]), leaf) for use in uses for leaf in rust.imports(use["tree"])]


@functools.cache
def _named_paths(text: str) -> set[ItemPath]:
    """Return the paths that the code needs. A re-export needs nothing, since it can wait."""
    inline = re.findall(r"\b\w+(?:::\w+)+", rust.USE.sub("", rust.code(text)))
    used = rust.free_names(text)
    needed = (leaf.path for export, leaf in _declarations(text) if not export or leaf.name in used)
    return {*needed, *map(rust.split, inline)}


@functools.cache
def _without_unused_imports(original: str, text: str) -> str:
    """Remove the imports whose last use an edit has removed."""
    gone = rust.free_names(original) - rust.free_names(text)
    return rust.change_imports(
        text, lambda leaf, use: None if leaf.name in gone and not use["visibility"] else leaf
    )


class Crates:
    """The crates of one checkout, as the patches of a series add them to the kernel."""

    def __init__(self, description: Series, checkout: Path, ported: Files) -> None:
        """`ported` has the source files after the edits of port.toml."""
        self._series = description
        self._modules = source_files(checkout)
        self._originals = {path: (checkout / path).read_text() for path in self._modules}
        self._ported = ported
        self._final = self._before(len(description.patches))
        self._moved = {rust.split(old): rust.split(new) for old, new in description.moved.items()}
        self._placed = {rust.split(old): rust.split(new) for old, new in description.placed.items()}
        # What `compat` only re-exports on the newest kernel is taken from its real place.
        compat = ("kernel_ext", "compat")
        for is_export, leaf in _declarations(self._originals[_file(_CHECKOUT_ROOTS, compat)]):
            if is_export and leaf.path[0] == "kernel":
                self._moved.setdefault((*compat, leaf.name), leaf.path)
        self._patch = self._assign()
        self._require_order()
        self._translate_once = functools.cache(self._translate)
        self._all_used = self._last_users()

    def _before(self, count: int) -> Modules:
        """Return every module, without the items that the first `count` patches do not add."""
        later = reversed(self._series.patches[count:])
        files = series.apply((edit for patch in later for edit in patch.adds), self._ported)
        left_out = dict.fromkeys(map(rust.split, self._series.left_out))
        return {
            module: _without_unused_imports(self._originals[path], files[path])
            for path, module in self._modules.items()
            if not _longest_prefix(left_out, module)
        }

    def _assign(self) -> dict[ItemPath, int]:
        """Return the number of the patch that adds each module. The first is 1."""
        patches = enumerate(self._series.patches, 1)
        named = {rust.split(name): number for number, patch in patches for name in patch.modules}
        if unknown := named.keys() - self._final.keys():
            raise SeriesError(f"series.toml names {'::'.join(min(unknown))}, which is no module.")
        numbers: dict[ItemPath, int] = {}
        parents = {name[:length] for name in named for length in range(len(name))}
        for module in sorted(self._final.keys() - (parents - named.keys())):
            # The driver's name stands for its root alone, so that a new layer is noticed.
            prefix = _longest_prefix(named, module)
            if not prefix or (module[1:] and prefix == ("rnvme",)):
                path = _file(_CHECKOUT_ROOTS, module)
                raise SeriesError(f"{path} belongs to no patch; add its module to series.toml.")
            for parent in (self._place(module)[:1], *(module[: n + 1] for n in range(len(module)))):
                numbers[parent] = min(numbers.get(parent, named[prefix]), named[prefix])
        return numbers

    def _definition(self, module: ItemPath, path: ItemPath) -> ItemPath:
        """Return the module that defines what `path` names, or nothing for another crate's."""
        path = _absolute(module, path, self._final)
        found = _longest_prefix(self._final, path)
        for _, leaf in _declarations(self._final.get(found, "")):
            if path[len(found) :][:1] == (leaf.name,):
                return self._definition(found, leaf.path)
        return found

    def _needs(self, module: ItemPath, text: str) -> Iterator[tuple[ItemPath, ItemPath]]:
        """Yield each path of the crates that a module names, with the module that defines it."""
        for path in sorted(_named_paths(text)):
            if other := self._definition(module, path):
                yield path, other

    def _last_users(self) -> dict[ItemPath, int]:
        """Return the first patch after which no part of each module can be dead code."""
        restricted = {
            module: set(_RESTRICTED.findall(text))
            for module, text in self._final.items()
            if module[0] == "kernel_ext"
        }
        unused = {module: set(names) for module, names in restricted.items()}
        last: dict[ItemPath, int] = {}
        previous: Modules = {}
        for count in range(1, len(self._series.patches) + 1):
            present = {m: text for m, text in self._present(count).items() if m in restricted}
            for module, text in present.items() - previous.items():
                last[module] = count
                old = set(self._needs(module, previous.get(module, "")))
                new = set(self._needs(module, text)) - old
                last |= {other: count for _, other in new if restricted.get(other)}
                # A method can be called without an import.
                for other in present.keys() - {module}:
                    if unused[other] & rust.words(text):
                        unused[other] -= rust.words(text)
                        last[other] = count
            previous = present
        return last

    def _present(self, count: int) -> Modules:
        """Return the modules as the first `count` patches have them."""
        modules = self._before(count).items()
        return {m: text for m, text in modules if self._patch[m] <= count and m != ("kernel_ext",)}

    def _require_order(self) -> None:
        """Fail if a module names anything before the patch that adds it."""
        too_early = {
            f"{_file(_CHECKOUT_ROOTS, module)} needs {'::'.join(path)}, which comes later, with "
            f"'{self._series.patches[self._patch[other] - 1].subject}'."
            for count in range(1, len(self._series.patches))
            for module, text in self._present(count).items()
            for path, other in self._needs(module, text)
            if self._patch[other] > count
        }
        if too_early:
            raise SeriesError("\n".join(sorted(too_early)))

    def _prune(self, module: ItemPath, present: Modules) -> str:
        """Return a module without the declarations and re-exports of what is not present."""
        text = present[module]
        for name in re.findall(_MOD.format(r"\w+"), text, re.MULTILINE):
            if (*module, name) not in present:
                text = rust.drop_items(text, _MOD.format(name))

        def if_present(leaf: Import, use: re.Match[str]) -> Import | None:
            if not use["visibility"] or not (other := self._definition(module, leaf.path)):
                return leaf
            is_present = other in present and leaf.path[-1] in {*other, *rust.words(present[other])}
            return leaf if is_present else None

        return rust.change_imports(text, if_present)

    def _in_kernel(self, path: ItemPath) -> ItemPath:
        """Return the path under which users find an item in the kernel."""
        prefix = _longest_prefix(self._moved, path)
        return self._moved.get(prefix, ()) + path[len(prefix) :]

    def _place(self, module: ItemPath) -> ItemPath:
        """Return the path of a module in the kernel."""
        if prefix := _longest_prefix(self._placed, module):
            return self._placed[prefix] + module[len(prefix) :]
        return self._in_kernel(module)

    def _translate(self, module: ItemPath, text: str) -> str:
        """Rewrite the paths in a module for its place in the kernel."""
        own_crate = self._in_kernel(module)[0]

        def moved(path: ItemPath, *, is_example: bool) -> ItemPath:
            new = self._in_kernel(module[:1] + path[1:] if path[0] == "crate" else path)
            is_relative = path[0] == "crate" or not is_example or own_crate != "kernel"
            return ("crate", *new[1:]) if new[0] == own_crate and is_relative else new

        def in_use(leaf: Import, use: re.Match[str]) -> Import | None:
            path = moved(leaf.path, is_example="//" in use["margin"])
            is_in_prelude = path[1:-1] == ("error", "code") and "prelude::*" in rust.code(text)
            return None if is_in_prelude else Import(path, leaf.name)

        def inline(match: re.Match[str]) -> str:
            return "::".join(moved(rust.split(match[0]), is_example=True))

        # The paths between the use declarations come first, since no path may be moved twice.
        pieces = re.split(
            r"(^ *(?://[/!] +(?:# +)?)?(?:pub\S* )?use \w+::[^;]+;\n)", text, flags=re.M
        )
        pieces[::2] = (_PATH.sub(inline, piece) for piece in pieces[::2])
        return rust.merge_imports(rust.change_imports("".join(pieces), in_use))

    def _declaration(self, module: ItemPath) -> tuple[str, str]:
        """Return the item that declares a module in the kernel, and any that re-exports it."""
        name = self._place(module)[-1]
        if len(module) == 1:
            visibility, attributes = "pub ", ""
        else:
            parent = self._final[module[:-1]]
            pattern = rf"((?:#\[.*\n)*)^(pub\S* |)mod {module[-1]};"
            [(attributes, visibility)] = re.findall(pattern, parent, re.MULTILINE)
        if module[0] == "kernel_ext":
            attributes += f"#[cfg({self._series.option})]\n"
        if self._place(module)[:-1] == self._in_kernel(module):
            return f"{attributes}mod {name};\n", f"\n{attributes}pub use self::{name}::*;\n"
        return f"{attributes}{visibility}mod {name};\n", ""

    def add_to(self, files: Files, count: int) -> Files:
        """Return the kernel's `files` with the modules as the first `count` patches leave them."""
        present = self._present(count)
        result = dict(files)
        # Parents come first.
        for module in sorted(present, key=self._place):
            place = self._place(module)
            text = self._translate_once(module, self._prune(module, present))
            if self._all_used.get(module, 0) > count:
                text = _INTRODUCTION.sub(rf"\g<0>{_NO_USER_YET}", text, count=1)
            if (path := _file(_KERNEL_ROOTS, place)) in files:
                # The kernel has the module. It gets our items, without our introduction.
                items = re.sub(r"\A(//.*\n|#!.*\n|\n)*", "", text)
                result[path] = rust.add_module(files[path], items)
                continue
            result[path] = text
            if place[1:] and (module[:-1] not in present or self._place(module[:-1]) != place[:-1]):
                parent = _file(_KERNEL_ROOTS, place[:-1])
                result[parent] = rust.add_module(result[parent], *self._declaration(module))
        return result

    def kernel_files(self) -> set[str]:
        """Return the paths at which the kernel may have a file that `add_to` needs."""
        places = (self._place(module) for module in self._patch)
        return {
            _file(_KERNEL_ROOTS, place[:n]) for place in places for n in range(1, len(place) + 1)
        }
