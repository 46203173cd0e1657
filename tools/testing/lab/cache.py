# SPDX-License-Identifier: GPL-2.0
"""The cache: one folder per stage of set-up, named after the stage's inputs."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import paths, progress

_NOT_SOURCES = (".git", "build", "target", "__pycache__")


def digest(*inputs: str) -> str:
    """Return a short hash of a sequence of strings."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def content_digest(tree: Path) -> str:
    """Return a hash of the names and contents of a checkout's files, without build output."""
    files = []
    for folder, subfolders, names in os.walk(tree):
        subfolders[:] = [name for name in subfolders if name not in _NOT_SOURCES]
        for path in (Path(folder, name) for name in names):
            if path.is_file():
                contents = hashlib.sha256(path.read_bytes()).hexdigest()
                files.append(f"{path.relative_to(tree)} {contents}")
    return digest(*sorted(files))


def fingerprint(tree: Path) -> str:
    """Return a hash of the names, sizes and times of the files in a tree too large to read."""
    files = []
    for folder, subfolders, names in os.walk(tree):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for path in (Path(folder, name) for name in names):
            status = path.lstat()
            files.append(f"{path.relative_to(tree)} {status.st_size} {status.st_mtime_ns}")
    return digest(*sorted(files))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder against other processes and threads. Child processes inherit the lock."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        # If we are killed, a child such as make may go on writing here, so it holds the lock too.
        os.set_inheritable(lock.fileno(), True)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.say(f"waiting for another run to finish {folder.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class Stage:
    """A folder that is built once and never changed afterwards."""

    path: Path

    @classmethod
    def of(cls, name: str, *inputs: str) -> "Stage":
        """Return the stage that these inputs produce."""
        return cls(paths.CACHE / f"{name}-{digest(*inputs)}")

    @property
    def _stamp(self) -> Path:
        return self.path / ".done"

    @property
    def done(self) -> bool:
        """Whether a build has run to its end."""
        return self._stamp.exists()

    def ensure(self, build: Callable[[Path], None], *, resumable: bool = False) -> Path:
        """Build the stage unless it is done, and return its folder.

        A resumable build is handed what an interrupted one left behind.
        """
        if self.done:
            return self.path
        with locked(self.path):
            if not self.done:
                if self.path.exists() and not resumable:
                    shutil.rmtree(self.path)
                self.path.mkdir(exist_ok=True)
                build(self.path)
                self._stamp.touch()
        return self.path


def scratch(name: str) -> Path:
    """Return a folder that is private to this checkout, and is kept between runs."""
    path = paths.CACHE / f"checkout-{digest(str(paths.HOST_CHECKOUT))}" / name
    path.mkdir(parents=True, exist_ok=True)
    return path
