# SPDX-License-Identifier: GPL-2.0
"""Items and imports in Rust source. The source must be as rustfmt leaves it."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

#: The segments of a path such as `kernel::block::mq`.
ItemPath = tuple[str, ...]

#: A use declaration, also in an example, where each of its lines has a margin.
USE = re.compile(
    r"^(?P<margin> *(?://[/!] +(?:# +)?)?)(?P<visibility>pub(?:\([\w: ]+\))? )?"
    r"use (?P<tree>\w+(?:::[^;]+)?);\n",
    re.MULTILINE,
)

_NOT_CODE = re.compile(r"""//.*|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'""")


class Import(NamedTuple):
    """One leaf of a use tree."""

    path: ItemPath
    #: The name under which it is imported.
    name: str


def split(path: str) -> ItemPath:
    """Return the segments of a path."""
    return tuple(path.split("::"))


@functools.cache
def code(text: str) -> str:
    """Return the text without comments and string literals, in as many lines."""
    return _NOT_CODE.sub(lambda match: "\n" * match[0].count("\n"), text)


@functools.cache
def words(text: str) -> frozenset[str]:
    """Return the identifiers in the code outside its use declarations."""
    return frozenset(re.findall(r"\w+", USE.sub("", code(text))))


@functools.cache
def free_names(text: str) -> frozenset[str]:
    """Return those of `words` that an import may provide: no fields, methods or ends of paths."""
    return frozenset(re.findall(r"(?<![^.]\.)(?<!::)\b\w+", USE.sub("", code(text))))


def imports(tree: str) -> list[Import]:
    """Return the leaves of a use tree."""
    tree = re.sub(r"^ *//[/!] (# )?|//.*", "", tree, flags=re.MULTILINE)
    tree = re.sub(r"\s", "", tree.replace(" as ", "="))
    while innermost := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (innermost[1] + item for item in innermost[2].split(",") if item)
        tree = tree[: innermost.start()] + ",".join(items) + tree[innermost.end() :]
    leaves = (leaf.replace("::self", "").partition("=") for leaf in tree.split(","))
    return [Import(split(path), alias or split(path)[-1]) for path, _, alias in leaves]


def _order(segment: str) -> tuple[bool, bool, bool, bool, str]:
    """The order in which rustfmt sorts the names in a use tree."""
    return segment != "self", segment == "*", segment.isupper(), segment[0].isupper(), segment


def _trees(leaves: Iterable[Import]) -> list[str]:
    """Return one tree for each first segment, in the kernel's vertical layout."""
    trees = []
    ordered = sorted(set(leaves), key=lambda leaf: (_order(leaf.path[0]), leaf))
    for first, group in itertools.groupby(ordered, lambda leaf: leaf.path[0]):
        leaves = list(group)
        if all(len(leaf.path) == 1 for leaf in leaves):
            is_named = (first, "*") if first != "self" else ()
            trees += [first + f" as {n}" * (n not in is_named and n != "") for _, n in leaves]
            continue
        rest = _trees(
            Import(path[1:], name) if path[1:] else Import(("self",), name * (name != first))
            for path, name in leaves
        )
        body = (",\n".join(rest) + ", //").replace("\n", "\n    ")
        trees.append(f"{first}::{rest[0]}" if len(rest) == 1 else f"{first}::{{\n    {body}\n}}")
    return trees


def declare(leaves: Iterable[Import], margin: str = "", visibility: str = "") -> str:
    """Return the use declarations for these leaves."""
    text = "".join(f"{visibility}use {tree};\n" for tree in _trees(leaves))
    return "".join(margin + line for line in text.splitlines(keepends=True))


def _start_of_item(text: str, position: int) -> int:
    """Return where the comments and attributes above the line at `position` start."""
    above = re.compile(r" *(//(?!!).*|#\[.*\])\n")
    while position:
        previous = text.rfind("\n", 0, position - 1) + 1
        if text[previous:position].strip() == ")]":
            previous = text.rfind("\n", 0, text.rfind("#[", 0, previous)) + 1
        elif not above.match(text, previous):
            break
        position = previous
    return position


def item_at(text: str, position: int) -> tuple[int, int]:
    """Return the span of the item, field or statement whose first line has this position."""
    end = first = text.rfind("\n", 0, position) + 1
    depth = 0
    for line, bare in zip(text[first:].split("\n"), code(text[first:]).split("\n"), strict=True):
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
        if depth < 0:
            break
        end += len(line) + 1
        # A comma also ends each line of a where clause.
        ends = (";", "}") if "\nwhere\n" in text[first:end].replace(" ", "") else (";", "}", ",")
        if depth == 0 and bare.rstrip().endswith(ends):
            break
    return _start_of_item(text, first), end


def drop_items(text: str, pattern: str) -> str:
    """Remove each item whose first line matches, with its comments and attributes."""
    while match := re.search(rf"^(?! *//).*(?:{pattern})", text, re.MULTILINE):
        start, end = item_at(text, match.start())
        if end <= match.start():
            raise ValueError(f"this line starts no item: {match[0]}")
        text = text[:start] + text[end:]
    # rustfmt puts a block that was always empty on one line.
    emptied = re.search(r"^impl(?!.* for ).* \{\n+\}", text, re.MULTILINE)
    if emptied:
        start, end = item_at(text, emptied.start())
        return drop_items(text[:start] + text[end:], pattern)
    return text


def change_imports(text: str, change: Callable[[Import, re.Match[str]], Import | None]) -> str:
    """Replace or remove leaves of use trees. `change` also gets the match of `USE`."""
    for use in reversed(list(USE.finditer(text))):
        old = imports(use["tree"])
        new = [changed for leaf in old if (changed := change(leaf, use))]
        if new != old:
            is_gone = not new and "//" not in use["margin"]
            start = _start_of_item(text, use.start()) if is_gone else use.start()
            lines = declare(new, use["margin"], use["visibility"] or "")
            text = text[:start] + lines + text[use.end() :]
    return text


def merge_imports(text: str) -> str:
    """Join a file's plain use declarations, so that there is one for each crate."""
    plain = [
        use
        for use in USE.finditer(text)
        if not (use["margin"] or use["visibility"])
        and _start_of_item(text, use.start()) == use.start()
    ]
    leaves = [leaf for use in plain for leaf in imports(use["tree"])]
    if len({leaf.path[0] for leaf in leaves}) == len(plain):
        return text
    for use in reversed(plain):
        text = text[: use.start()] + declare(leaves) * (use is plain[0]) + text[use.end() :]
    return text


def add_module(text: str, declaration: str, export: str = "") -> str:
    """Add a `mod` item beside the others, which rustfmt then sorts, or else after the imports."""
    if others := re.search(r"(^(#\[.*\n)*(pub\S* )?mod \w+;\n)+", text, re.MULTILINE):
        start, end = _start_of_item(text, others.start()), others.end()
        return f"{text[:start]}{declaration}{text[start:end]}{export}{text[end:]}"
    preamble = re.match(r"(//.*\n|\n)*?(?=use |///)(use [^;]+;\n+)*", text)
    end = preamble.end() if preamble else len(text)
    return f"{text[:end]}{declaration}{export}\n{text[end:]}"
