# SPDX-License-Identifier: GPL-2.0
"""The description of the series: series.toml has the patches, and port.toml the rest."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomllib

from patches import rust

HERE = Path(__file__).parent

#: The text of each file, by its path in the checkout or in the kernel's tree.
Files = dict[str, str]


class SeriesError(Exception):
    """The description of the series does not fit the checkout or the kernel."""


@dataclass(frozen=True)
class Edit:
    """A change to the files that match a pattern. It must change at least one."""

    file: str
    #: A regular expression. Each Rust item whose first line has a match is removed.
    drop: str = ""
    #: A regular expression, and what replaces each match.
    find: str = ""
    replace: str = ""
    append: str = ""

    def apply(self, text: str) -> str:
        """Return the changed text."""
        if self.drop:
            text = rust.drop_items(text, self.drop)
        if self.find:
            text = re.sub(self.find, self.replace, text, flags=re.MULTILINE)
        return text + self.append


@functools.cache
def _edited(edit: Edit, text: str) -> str:
    return edit.apply(text)


def apply(edits: Iterable[Edit], files: Mapping[str, str]) -> Files:
    """Return the files after these edits."""
    result, misses = dict(files), []
    for edit in edits:
        edited = {path: _edited(edit, result[path]) for path in fnmatch.filter(result, edit.file)}
        if edited.items() <= result.items():
            misses.append(f"nothing in {edit.file} matches: {edit.drop or edit.find}")
        result |= edited
    if misses:
        raise SeriesError("\n".join(misses))
    return result


@dataclass(frozen=True)
class Patch:
    """One patch. series.toml explains the fields."""

    subject: str
    body: str
    modules: list[str] = field(default_factory=list)
    adds: list[Edit] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    creates: dict[str, str] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)
    deletes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Series:
    """The whole description. The two files explain the fields."""

    linux: str
    option: str
    cover: Patch
    patches: list[Patch]
    left_out: list[str]
    forbidden: str
    moved: dict[str, str]
    placed: dict[str, str]
    edits: list[Edit]


def _with_edits(table: dict[str, Any]) -> dict[str, Any]:
    lists = table.keys() & {"adds", "edits"}
    return table | {key: [Edit(**edit) for edit in table[key]] for key in lists}


def load() -> Series:
    """Read the description."""
    series, port = (tomllib.loads((HERE / f"{n}.toml").read_text()) for n in ("series", "port"))
    patches = [Patch(**_with_edits(patch)) for patch in series["patches"]]
    return Series(cover=Patch(**series["cover"]), patches=patches, **_with_edits(port))
