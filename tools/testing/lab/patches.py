# SPDX-License-Identifier: GPL-2.0
"""`make patches`: writing the series for Linux, and checking it patch by patch."""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from lab import cache, kernel, paths, progress
from lab.errors import LabError
from patches import mail, series

#: What `built` leaves in the build tree, besides the kernel.
MODULES = ("drivers/block/rnvme/rnvme.ko", "drivers/block/rnull/rnull_mod.ko")

_OPTIONS = ("RUST_BLOCK_ABSTRACTIONS=y", "BLK_DEV_RUST_NULL=m", "BLK_DEV_RNVME=m")
_WITHOUT_C_DRIVER = ("BLK_DEV_NVME=n", "NVME_MULTIPATH=n", "NVME_HWMON=n")
_RECIPE = kernel.Recipe(
    kernel.FLAVOURS["fast"].fragments,
    overrides="".join(f"CONFIG_{option}\n" for option in (*_OPTIONS, *_WITHOUT_C_DRIVER)),
)


def write(folder: Path, author: str, checkout: Path = paths.CHECKOUT) -> list[Path]:
    """Write the series, and return its patches in order."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return mail.write(series.load(), checkout, paths.SANDBOX_LINUX, author, folder)
    except series.SeriesError as error:
        raise LabError(str(error)) from error


def _checkpatch(patch: Path) -> list[str]:
    # With a tree, it would spend most of its time looking up the maintainers of each file.
    options = ("--no-signoff", "--no-tree", "--terse", "--show-types", "--no-summary")
    argv: progress.Argv = ["scripts/checkpatch.pl", *options, patch]
    result = subprocess.run(
        argv, cwd=paths.SANDBOX_LINUX, capture_output=True, text=True, check=False
    )
    if result.returncode and not result.stdout:
        raise LabError(f"checkpatch.pl failed on {patch.name}:\n{result.stderr}")
    return result.stdout.splitlines()


def checkpatch(patches: Sequence[Path]) -> Counter[str]:
    """Run checkpatch.pl, and count its warnings by type. Raise if it finds an error."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "\n".join(line for lines in pool.map(_checkpatch, patches) for line in lines)
    if errors := re.findall(r".*: ERROR:.*", findings):
        raise LabError("\n".join(["checkpatch.pl has found errors:", *errors]))
    return Counter(re.findall(r": WARNING:(\w+):", findings))


def touched(patches: Sequence[Path]) -> set[str]:
    """Return the paths in the kernel's tree that these patches change, add or remove."""
    headers = (re.findall(r"^diff --git a/(\S+) b/(\S+)$", p.read_text(), re.M) for p in patches)
    return {path for pairs in headers for pair in pairs for path in pair}


def restore(tree: Path, names: set[str]) -> None:
    """Make these files of `tree` as the kernel's source has them."""
    for name in names:
        (tree / name).unlink(missing_ok=True)
        if (paths.SANDBOX_LINUX / name).exists():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(paths.SANDBOX_LINUX / name, tree / name)


def apply(tree: Path, patch: Path) -> None:
    """Apply a patch, which must fit exactly and have no wrong white space."""
    argv: progress.Argv = ["git", "-C", tree, "apply", "--whitespace=error", patch]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"{patch.name} does not apply:\n{result.stderr}")


def _make(title: str, source: Path, tree: Path, *targets: str) -> None:
    log = tree / "log"
    log.write_text("")
    progress.step(title, [*_RECIPE.make, "-C", source, f"O={tree}", *targets], log)
    if re.search(r"(?i)\bwarning[:\[]", output := log.read_text()):
        raise LabError(f"{title} gave a warning:\n{output}")


@contextmanager
def built(patches: Sequence[Path], *, each: bool = True) -> Iterator[Path]:
    """Build what each patch touches, and then the whole kernel. Yield its build tree.

    A patch is passed over if it has built before behind the same patches, or without `each`.
    """
    folder = paths.CACHE / f"patches-{cache.digest(os.environ['LAB_SOURCE_IDENTITY'])}"
    source, tree, applied = folder / "linux", folder / "build", folder / "applied"
    with cache.locked(folder):
        if not tree.exists():
            folder.mkdir(exist_ok=True)
            copy: progress.Argv = ["cp", "-aT", paths.SANDBOX_LINUX, source]
            progress.step("copying the kernel's source", copy, folder / "log")
            tree.mkdir()
        restore(source, set(applied.read_text().split()) if applied.exists() else set())
        applied.write_text("\n".join(touched(patches)))
        (tree / "wanted.config").write_text(_RECIPE.config)
        configure = (f"KCONFIG_ALLCONFIG={tree}/wanted.config", "allnoconfig")
        # Most patches add a helper, and so rebuild both of these crates.
        incremental = [
            f"RUSTFLAGS_{c}.o=-Cincremental={folder}/{c}" for c in ("bindings", "kernel")
        ]
        (folder / "passed").mkdir(exist_ok=True)

        state = _RECIPE.config
        for patch in patches:
            apply(source, patch)
            state = cache.digest(state, patch.read_text().partition("\ndiff --git")[2])
            if each and not (stamp := folder / "passed" / state).exists():
                _make(
                    f"building {patch.name}",
                    source,
                    tree,
                    *configure,
                    *incremental,
                    "drivers/block/",
                )
                stamp.touch()

        _make("linking the kernel", source, tree, *configure, "bzImage")
        _make("linking the two drivers", source, tree, *MODULES)
        if lost := kernel.unmet(
            _RECIPE.options, kernel.parse_config((tree / ".config").read_text())
        ):
            raise LabError(f"the series does not allow {' '.join(lost)}.")
        yield tree


def main(arguments: list[str]) -> int:
    """Write the series into the checkout's build folder. See `make help` for the argument."""
    folder = Path("build/patches")
    patches = write(paths.CHECKOUT / folder, os.environ.get("LAB_AUTHOR", ""))
    progress.say(f"{folder} has a cover letter and {len(patches)} patches")
    if arguments:
        warnings = checkpatch(patches)
        counts = "".join(f"\n{count:8} {kind}" for kind, count in warnings.most_common())
        progress.say(f"checkpatch.pl: no error, {warnings.total()} warnings{counts}")
        each = arguments != ["--verify=last"]
        with built(patches, each=each):
            progress.say(f"{'every' if each else 'the last'} patch builds without a warning")
    return 0
