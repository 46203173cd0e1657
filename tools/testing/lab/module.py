# SPDX-License-Identifier: GPL-2.0
"""Building rnvme.ko for the lab's kernels."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import cache, paths, progress
from lab.errors import BuildError, LabError
from lab.kernel import Kernel

RNVME = "rnvme"
C_DRIVER = "nvme"

_STRICT = ("CLIPPY=1", "KRUSTFLAGS=-Dwarnings", "KCFLAGS=-Werror")


def driver_under_test() -> str:
    """Return rnvme, or the C driver when the tests themselves are being checked."""
    driver = os.environ.get("LAB_DRIVER") or RNVME
    if driver not in (RNVME, C_DRIVER):
        raise LabError(f"DRIVER must be {RNVME} or {C_DRIVER}, not {driver}.")
    return driver


def _make(kernel: Kernel, name: str, *options: str) -> None:
    result = subprocess.run(
        [*kernel.recipe.make, "-s", *options, "modules"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode:
        raise BuildError(
            f"the {name} build for the {kernel.flavour} kernel failed:\n{result.stdout}"
        )
    sys.stderr.write(result.stdout)


@contextmanager
def _kbuild(kernel: Kernel, name: str, *options: str) -> Iterator[Path]:
    """Build incrementally, and keep other builds off the output while it is in use."""
    out = cache.scratch(f"{name}-{kernel.tree.name}")
    with cache.locked(out):
        _make(kernel, name, "-C", str(kernel.tree), f"M={paths.CHECKOUT}", f"MO={out}", *options)
        yield out / f"{RNVME}.ko"


def _build_stand_ins(kernel: Kernel, built: Path, *options: str) -> None:
    """Build the stand-in modules where `make modules` would. The caller is within `_kbuild`."""
    for folder in ("stand_in", "stand_in/beside"):
        _make(
            kernel,
            "stand-ins",
            *("-C", str(kernel.tree), f"M={paths.CHECKOUT}/drivers/{folder}"),
            f"MO={built.parent / folder}",
            f"KBUILD_EXTRA_SYMBOLS={built.with_name('Module.symvers')}",
            *options,
        )


@functools.cache
def snapshot(kernel: Kernel) -> bytes:
    """Build the module once per process and return its contents."""
    with _kbuild(kernel, "module") as path:
        return path.read_bytes()


def kernel_ext_metadata(kernel: Kernel) -> bytes:
    """Build the module and return what rustc needs to check other code against kernel_ext."""
    with _kbuild(kernel, "module") as path:
        return (path.parent / "rust/kernel_ext/libkernel_ext.rmeta").read_bytes()


def shim_bindings(kernel: Kernel) -> Path:
    """Build only the Rust that bindgen makes of kernel_ext's shims, and return its file."""
    name = "rust/kernel_ext/shims_generated.rs"
    with _kbuild(kernel, "shims", "obj-m=", f"always-y={name}") as path:
        return path.parent / name


@functools.cache
def _build_all(kernel: Kernel) -> Path:
    """Build what `make modules` builds, once per process, and return the output folder."""
    with _kbuild(kernel, "module") as path:
        _build_stand_ins(kernel, path)
        return path.parent


def install(kernel: Kernel, root: Path, target: str = "install", *overrides: str) -> None:
    """Build the module, and run `make install` below a folder."""
    out = _build_all(kernel)
    with cache.locked(out):
        settings = (f"KDIR={kernel.tree}", f"MO={out}", f"DESTDIR={root}")
        argv = ["make", "--silent", "-C", str(paths.CHECKOUT), target, *settings, *overrides]
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)


def document(kernel: Kernel) -> Path:
    """Build rustdoc for every crate of the module, and return its folder. A warning fails it."""
    with _kbuild(kernel, "module", "RNVME_RUSTDOC=y") as path:
        return path.parent / "rustdoc"


def ramdisk(kernel: Kernel) -> bytes:
    """Build the sample driver with Clippy, and return it."""
    with _kbuild(kernel, "ramdisk", "RNVME_SAMPLE=ramdisk", *_STRICT) as path:
        return path.with_name("ramdisk.ko").read_bytes()


def examples(kernel: Kernel) -> bytes:
    """Build kernel_ext's examples with Clippy, and return the module that has them."""
    sample = ("RNVME_SAMPLES=tools/testing", "RNVME_SAMPLE=examples")
    with _kbuild(kernel, "examples", *sample, *_STRICT) as path:
        return path.with_name("examples.ko").read_bytes()


def build_helper(kernel: Kernel, source: Path, *headers: Path) -> Path:
    """Return a module of the lab's own, built from the C file that is named after its folder."""

    def build(folder: Path) -> None:
        options = (f"M={source}", f"MO={folder}", "KCFLAGS=-Werror", "modules")
        argv: progress.Argv = [*kernel.recipe.make, "-C", kernel.tree, *options]
        progress.step(f"building {source.name}.ko", argv, folder / "log")

    texts = (path.read_text() for path in (source / f"{source.name}.c", *headers))
    stage = cache.Stage.of(source.name, kernel.tree.name, *texts)
    return stage.ensure(build) / f"{source.name}.ko"


def lint(kernel: Kernel) -> Path:
    """Build the module with Clippy, and fail on any warning."""
    with _kbuild(kernel, "clippy", *_STRICT) as path:
        _build_stand_ins(kernel, path, *_STRICT)
        return path
