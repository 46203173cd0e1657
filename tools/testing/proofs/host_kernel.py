# SPDX-License-Identifier: GPL-2.0
"""Building the tests in host_kernel/, with kernel_ext and the kernel's own crates, for the host.

Cargo cannot build those crates, so this calls rustc. As a program, it runs Clippy on the tests.
"""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lab import cache, cargo, kernel, module, paths, progress
from lab.errors import BuildError
from lab.progress import Argv
from proofs import sanitizers
from proofs.rust import Program

_CRATE = cargo.PROOFS / "host_kernel"
_SMP = cargo.PROOFS / "smp"
_RUST = paths.CHECKOUT / "rust"
_SOURCES = (_CRATE, _SMP, _RUST, paths.CHECKOUT / "drivers/block/rnvme")

#: `testlib` is the kernel's own option for a build on the host. Calls go through the PLT, so that a
#: C function that has no stand-in is looked for only when it is called.
_FLAGS = ("--edition=2021", "--cfg=testlib", "-Zplt=yes", "-Cdebuginfo=line-tables-only")
_LINK_FLAGS = (
    *("-Clinker=clang", "-Crelro-level=off", "-Clink-arg=-fuse-ld=lld"),
    "-Clink-arg=-Wl,--unresolved-symbols=ignore-all,-z,lazy",
)
#: The crate `smp` has the functions that these make the compiler call.
_LOOM_FLAGS = (
    *("-Zsanitizer=thread", "-Zexternal-clangrt", "-Cllvm-args=-tsan-distinguish-volatile"),
    *(f"-Cllvm-args=-tsan-instrument-{it}=0" for it in ("atomics", "func-entry-exit")),
)
_LINTS = ("-Dwarnings", "-Dunsafe_op_in_unsafe_fn", "-Dclippy::undocumented_unsafe_blocks")

#: Each crate's root in the kernel's rust/, and the crates that it uses.
_KERNEL_CRATES = {
    "ffi": ("ffi.rs", ""),
    "build_error": ("build_error.rs", ""),
    "zerocopy": ("zerocopy/src/lib.rs", ""),
    "pin_init": ("pin-init/src/lib.rs", "macros pin_init_internal"),
    "bindings": ("bindings/lib.rs", "ffi pin_init"),
    "uapi": ("uapi/lib.rs", "ffi pin_init"),
    "kernel": (
        "kernel/lib.rs",
        "bindings build_error ffi macros pin_init uapi zerocopy zerocopy_derive",
    ),
}
_MODULE_CRATES = "kernel pin_init zerocopy zerocopy_derive"


def _run(argv: Argv, **env: str) -> str:
    result = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BuildError(f"{_CRATE.name} does not build:\n{result.stderr}")
    return result.stdout


@functools.cache
def _fast() -> kernel.Kernel:
    return kernel.ensure("fast")


def _rustc(out: Path, crates: str, *options: str | Path, tool: str = "rustc", **env: str) -> None:
    tree = _fast().tree
    argv: Argv = [
        *(tool, *_FLAGS, f"@{tree}/include/generated/rustc_cfg", f"-L{out}", f"--out-dir={out}"),
        *(f"--extern={name}" for name in crates.split()),
        *options,
    ]
    _run(argv, RUSTC_BOOTSTRAP="1", OBJTREE=str(tree), RUST_MODFILE="", CARGO_PKG_VERSION="", **env)


def _library(name: str) -> tuple[str, ...]:
    return (f"--crate-name={name}", "--crate-type=rlib", "--cap-lints=allow")


def _build_kernel_crates(out: Path) -> None:
    progress.say("building the kernel's crates for the host")
    for macros in _fast().tree.glob("rust/*.so"):
        shutil.copy(macros, out)
    for name, (root, crates) in _KERNEL_CRATES.items():
        options = (*_library(name), "--cfg=kernel", "--cfg=USE_RUSTC_FEATURES")
        _rustc(out, crates, *options, paths.SANDBOX_LINUX / "rust" / root)


def _kernel_features() -> list[str]:
    """Return the options that Kbuild gives kernel_ext for this version of the kernel."""
    argv = [
        *("make", "--silent", f"--file={_RUST}/kernel_ext/compat/Makefile"),
        *(f"objtree={_fast().tree}", f"srctree={paths.SANDBOX_LINUX}"),
        "--eval=show: ; @echo $(kernel-ext-features:%=--cfg=%)",
    ]
    return _run(argv).split()


def _build(out: Path, flags: tuple[str, ...], tool: str = "rustc") -> None:
    stage = cache.Stage.of("host-kernel", _fast().tree.name, repr((_FLAGS, _KERNEL_CRATES)))
    _run(cargo.command("build", "--release", crate=_SMP))
    smp = cargo.target(_SMP) / "release"
    flags += (f"-L{stage.ensure(_build_kernel_crates)}", f"-Cincremental={out}/incremental")
    shims = str(module.shim_bindings(_fast()))
    for name in ("kernel_ext", "nvme_proto"):
        options = (*flags, *_library(name), *_kernel_features(), "-Zcrate-attr=no_std")
        options += ("-Zcrate-attr=feature(arbitrary_self_types,generic_arg_infer,used_with_arg)",)
        _rustc(out, _MODULE_CRATES, *options, _RUST / name / "lib.rs", KERNEL_EXT_SHIMS=shims)
    _rustc(
        out,
        f"{_MODULE_CRATES} kernel_ext nvme_proto smp={smp}/libsmp.rlib",
        *(*flags, *_LINK_FLAGS, f"-Clink-arg={_fast().tree}/lib/rbtree.o"),
        *(f"-Ldependency={smp}/deps", "--test", _CRATE / "main.rs"),
        tool=tool,
        KERNEL_EXT_SHIMS=shims,
    )


@dataclass(frozen=True)
class _Program(Program):
    @functools.cached_property
    def path(self) -> Path:
        out = cache.scratch(f"host-kernel-{self.variant}")
        inputs = (*map(cache.content_digest, _SOURCES), Path(__file__).read_text())
        stamp, digest = out / "inputs", cache.digest(_fast().tree.name, *inputs)
        with cache.locked(out):
            if not stamp.exists() or stamp.read_text() != digest:
                stamp.unlink(missing_ok=True)
                _build(out, self.rustflags)
                stamp.write_text(digest)
        return out / "main"


@functools.cache
def on_loom() -> Program:
    """Return the tests, with each access to memory passed to loom."""
    return _Program(_CRATE, "loom", _LOOM_FLAGS)


@functools.cache
def with_address_sanitizer() -> Program:
    """Return the tests, with AddressSanitizer and Rust's debug assertions."""
    return _Program(_CRATE, "address", sanitizers.flags())


def _lint() -> None:
    out = cache.scratch("host-kernel-clippy")
    try:
        with cache.locked(out):
            _build(out, ("--emit=metadata", *_LINTS), tool="clippy-driver")
    except BuildError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _lint()
