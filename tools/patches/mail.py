# SPDX-License-Identifier: GPL-2.0
"""Writing the series as git format-patch does."""

import os
import subprocess
import tempfile
from email.utils import parseaddr
from pathlib import Path

from patches import trees
from patches.series import Files, Patch, Series, SeriesError


def _message(patch: Patch) -> str:
    return f"{patch.subject}\n\n{patch.body}"


def _update(folder: Path, old: Files, new: Files) -> None:
    for path in old.keys() - new.keys():
        (folder / path).unlink()
    for path, text in new.items() - old.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def write(description: Series, checkout: Path, linux: Path, author: str, out: Path) -> list[Path]:
    """Replace the patches in `out`, and return them in order, without the cover letter.

    `author` is a name and an address in angle brackets.
    """
    name, address = parseaddr(author)
    if not name or "@" not in address:
        raise SeriesError("the patches need an author; set git's user.name and user.email.")
    with tempfile.TemporaryDirectory() as temporary:
        repository = Path(temporary)

        def git(*arguments: str | Path) -> None:
            identity = ("-c", f"user.name={name}", "-c", f"user.email={address}")
            argv: list[str | Path] = ["git", "-C", repository, *identity, *arguments]
            subprocess.run(argv, env={"PATH": os.environ["PATH"]}, check=True)

        git("init", "--quiet", "--initial-branch=series")
        git("config", "branch.series.description", _message(description.cover))
        messages = ["Linux", *map(_message, description.patches)]
        files: Files = {}
        after = trees.generate(description, checkout, linux, author)
        for message, changed in zip(messages, after, strict=True):
            if changed == files:
                raise SeriesError(f"this patch changes nothing: {message.splitlines()[0]}")
            _update(repository, files, changed)
            files = changed
            git("add", "--all", "--force")
            git("commit", "--quiet", "--message", message)

        for stale in out.glob("*.patch"):
            stale.unlink()
        options = ("--quiet", "--rfc", "--cover-letter", "--cover-from-description=subject")
        git("format-patch", *options, "--no-signature", "-o", out, f"-{len(messages) - 1}")
    return sorted(out.glob("*.patch"))[1:]
