# SPDX-License-Identifier: GPL-2.0
"""The files that the series touches, as they are after each patch."""

import fnmatch
import functools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from patches import helpers, series
from patches.crates import Crates, source_files
from patches.series import Files, Patch, Series, SeriesError


@functools.cache
def _formatted(path: str, text: str) -> str:
    argv = ["rustfmt", "--edition=2021", "--config-path=/dev/null"]
    result = subprocess.run(argv, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SeriesError(f"after the edits, {path} does not parse:\n{result.stderr}")
    return result.stdout


def _require_version(linux: Path, wanted: str) -> None:
    numbers = re.findall(r"^(?:VERSION|PATCHLEVEL) = (\d+)", (linux / "Makefile").read_text(), re.M)
    if (version := ".".join(numbers)) != wanted:
        raise SeriesError(f"the source is Linux {version}, and the series is for {wanted}.")


def _require_ported(description: Series, files: Files) -> None:
    forbidden = re.compile(description.forbidden)
    found = [
        f"{path} needs an edit in port.toml for: {line.strip()}"
        for path, text in sorted(files.items())
        if forbidden.search(text)
        for line in filter(forbidden.search, text.splitlines())
    ]
    if found:
        raise SeriesError("\n".join(found))


def _change(files: Files, patch: Patch, checkout: Path) -> Files:
    """Return the kernel's files after what `patch` does besides adding modules."""
    result = {}
    for path, text in files.items():
        old = next((prefix for prefix in patch.moves if path.startswith(prefix)), "")
        if not any(fnmatch.fnmatch(path, pattern) for pattern in patch.deletes):
            result[patch.moves.get(old, "") + path.removeprefix(old)] = text
    result |= {path: (checkout / source).read_text() for path, source in patch.creates.items()}
    return series.apply(patch.edits, result)


def generate(description: Series, checkout: Path, linux: Path, author: str) -> Iterator[Files]:
    """Yield the files as the kernel has them, and then after each patch."""
    _require_version(linux, description.linux)
    shim_files = helpers.source_files(checkout)
    rust_files = {path: (checkout / path).read_text() for path in source_files(checkout)}
    ported = series.apply(description.edits, rust_files | shim_files)
    crates = Crates(description, checkout, ported)
    shims = helpers.Helpers({path: ported[path] for path in shim_files}, linux)

    patterns = crates.kernel_files()
    for patch in description.patches:
        patterns |= {edit.file for edit in patch.edits}
        patterns |= {prefix + rest for prefix in patch.moves for rest in ("*", "/**/*")}
    found = (path for pattern in patterns for path in linux.glob(pattern) if path.is_file())
    kernel = original = {str(path.relative_to(linux)): path.read_text() for path in found}
    yield original

    for number, patch in enumerate(description.patches, 1):
        kernel = _change(kernel, patch, checkout)
        files = crates.add_to(kernel, number)
        ours = [
            path for path in files if path.endswith(".rs") and files[path] != original.get(path)
        ]
        files |= shims.files_for(files[path] for path in ours if path not in kernel)
        for path in ours:
            files[path] = _formatted(
                path, files[path] if path in kernel else shims.translate(files[path])
            )
        _require_ported(description, {path: files[path] for path in files.keys() - original.keys()})
        yield {path: text.replace("@AUTHOR@", author) for path, text in files.items()}
