# SPDX-License-Identifier: GPL-2.0
"""Makes the Rust metadata that Debian's headers lack, and caches it with a copy of those headers.

Kconfig does not run. The crates are compiled against the files that it generated for Debian's own
build, so no option can change unnoticed.
"""

import filecmp
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from common.cli import ToolError
from common.lock import locked
from kbuild import debian, layouts, toolchain
from kbuild.progress import say
from kbuild.tree import MODULES, Tree, read_config, require_supported

SYSTEM_CACHE = Path("/var/cache/rnvme")

# Debian leaves these out of the configuration that it installs with the image.
_UNPUBLISHED_OPTIONS = {"BUILD_SALT", "MODULE_SIG_ALL", "MODULE_SIG_KEY", "SYSTEM_TRUSTED_KEYS"}
# No other variable reaches the compilers, since the kernel was built without it.
_ENVIRONMENT = re.compile(r"PATH|HOME|TMPDIR|LIBCLANG_PATH|RUSTUP_\w+")
# Kbuild's own `prepare` would first remake the generated headers, which needs the whole source.
_TARGET = """
ifndef need-sub-make
rust-metadata:
\t$(Q)$(MAKE) $(build)=scripts $(if $(CONFIG_X86),scripts/target.json,scripts/Makefile)
\t$(Q)$(MAKE) $(build)=rust
endif
"""


def _caches() -> list[Path]:
    """Return the folders in which to look for a tree. A new one goes into the last."""
    if chosen := os.environ.get("RNVME_CACHE"):
        return [Path(chosen).absolute()]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return [SYSTEM_CACHE] if os.geteuid() == 0 else [SYSTEM_CACHE, home / "rnvme/headers"]


def require_same_config(tree: Tree, installed: Path) -> None:
    """Raise if the configuration that came with the kernel's image is not that of the headers."""
    image = read_config(installed)
    for name in sorted((image.keys() | tree.config.keys()) - _UNPUBLISHED_OPTIONS):
        if image and image.get(name) != tree.config.get(name):
            raise ToolError(
                f"CONFIG_{name} is {tree.config.get(name, 'off')} in the headers, but "
                f"{image.get(name, 'off')} in {installed}: {layouts.cure(tree)}"
            )


def _files(root: Path) -> Iterator[Path]:
    return (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())


def add_source(tree: Tree, source: Path) -> None:
    """Add the files that the headers lack. Raise if the two disagree about a header."""
    for name in _files(source):
        target = tree.path / name
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, target)
        # Debian edits some of the scripts when it packages them.
        elif name.parts[0] != "scripts" and not filecmp.cmp(source / name, target, shallow=False):
            package = f"{debian.source_package(tree)}={tree.debian_version}"
            raise ToolError(
                f"{name} differs between the source and the headers of Linux {tree.release}: "
                f"{layouts.cure(tree)}, and the same for {package} if it is installed"
            )


def require_same_exports(tree: Tree) -> None:
    """Raise unless the crates have exactly the symbols that the kernel exports for them.

    A symbol's name depends on the compiler's version, and on the items around it in its crate.
    """
    headers = "".join(path.read_text() for path in tree.path.glob("rust/exports_*_generated.h"))
    ours = set(re.findall(r"\((\S+)\);", headers))
    symvers = (tree.path / "Module.symvers").read_text()
    theirs = set(re.findall(r"\t(\S+)\tvmlinux\t", symvers))
    if odd := (ours - theirs) | {name for name in theirs - ours if name.startswith("_R")}:
        raise ToolError(
            f"the Rust source or compiler is not that of Linux {tree.release}, since {len(odd)} "
            f"symbols such as {min(odd)} differ: {layouts.cure(tree)}"
        )


def _join(headers: Tree, root: Path, into: Path) -> Tree:
    """Copy the folders over which Debian spreads a kernel's headers into one."""
    makefile = (headers.path / "Makefile").read_text()
    common = root / re.findall(r"^include /(.*)/Makefile", makefile, re.MULTILINE)[0]
    for folder in (headers.path, common):
        shutil.copytree(folder, into, dirs_exist_ok=True)
    return Tree(into)


def _compile(tree: Tree, variables: list[str]) -> None:
    with (tree.path / "Makefile").open("a") as makefile:
        makefile.write(_TARGET)
    # Make the generated configuration look up to date.
    os.utime(tree.path / ".config", (0, 0))
    (tree.path / "include/config/auto.conf.cmd").touch()
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    # bindgen complains if it finds no formatter, and nobody reads its output.
    argv = ["make", "--no-print-directory", jobs, *variables, "RUSTFMT=cat", "rust-metadata"]
    env = {name: value for name, value in os.environ.items() if _ENVIRONMENT.fullmatch(name)}
    subprocess.run(argv, cwd=tree.path, env=env, stdout=sys.stderr, check=True)


def _build(headers: Tree, release: str, version: str, work: Path) -> Tree:
    """Build a tree in an empty folder, from these headers or else from downloaded ones."""
    root = Path("/")
    if not headers.release:
        headers, root = debian.unpack_headers(release, version, work), work
        headers.require_fit()
    require_same_config(headers, Path(f"/boot/config-{release}"))
    variables = toolchain.variables(headers)
    toolchain.require_core_source(headers)

    tree = _join(headers, root, work / "tree")
    add_source(tree, debian.unpack_source(headers, work))
    say("compiling the kernel's Rust crates, which takes about a minute")
    _compile(tree, variables)
    say("comparing their symbols and structures with the kernel's")
    require_same_exports(tree)
    layouts.require_match(tree, tree.path / "rust/helpers/helpers.o")
    for pattern in ("*.o", "*.rlib"):
        for path in (tree.path / "rust").rglob(pattern):
            path.unlink()
    return tree


def _cached(release: str, version: str) -> Tree | None:
    trees = (Tree(cache / release) for cache in _caches())
    return next(
        (it for it in trees if it.has_metadata and version in ("", it.debian_version)), None
    )


def _build_into(final: Path, headers: Tree, version: str) -> Tree:
    say(f"making the Rust metadata for Linux {final.name}, in {final}")
    work = final.with_name(f"{final.name}.new")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    try:
        tree = _build(headers, final.name, version, work)
        shutil.rmtree(final, ignore_errors=True)
        # After a power cut, a tree under its final name must be whole.
        subprocess.run(["sync", "--file-system", tree.path], check=True)
        return Tree(tree.path.rename(final))
    except subprocess.CalledProcessError as error:
        raise ToolError(f"{error.cmd[0]} has failed while making the Rust metadata") from None
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _cached_or_new(headers: Tree, release: str, version: str) -> Tree:
    if tree := _cached(release, version):
        return tree
    cache = _caches()[-1]
    cache.mkdir(parents=True, exist_ok=True)
    with locked(cache):
        return _cached(release, version) or _build_into(cache / release, headers, version)


def tree_for(kdir: Path) -> Tree:
    """Return a tree that has the Rust metadata: `kdir` itself, or one in the cache.

    For Debian's kernels, /lib/modules/RELEASE/build need not exist.
    """
    headers = Tree(kdir)
    if kdir.match(f"{MODULES}/*/build") and not kdir.is_symlink() and not kdir.exists():
        release = kdir.parent.name
        require_supported(release)
        return _cached_or_new(headers, release, debian.installed_version(f"linux-image-{release}"))
    headers.require_fit()
    if headers.has_metadata:
        return headers
    if headers.debian_version:
        return _cached_or_new(headers, headers.release, headers.debian_version)
    # Ubuntu's headers link to a folder in another package.
    if (kdir / "rust").is_symlink():
        cure = f"run 'sudo apt install linux-lib-rust-{headers.release}'"
    else:
        cure = "set KDIR to the tree in which the kernel was built"
    raise ToolError(f"{kdir} lacks rust/*.rmeta, and is not from Debian's package: {cure}")
