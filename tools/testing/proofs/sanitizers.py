# SPDX-License-Identifier: GPL-2.0
"""Building a crate's tests with one of LLVM's sanitizers, which stand in for Miri.

Debian's rustc has neither Miri nor the sanitizers' run-time libraries. Clang's libraries fit it,
because both compilers use LLVM 19.
"""

import functools
import subprocess
from pathlib import Path

import pytest

from lab import cache, debian_kernel, progress
from proofs.rust import TARGET, Program

_UNPACK = """
apt-get download libclang-rt-19-dev
dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/libclang_rt.?san*-x86_64.a*'
rm ./*.deb
"""

#: For `pytest.mark.parametrize`. The last two need a standard library that is built with them.
ALL = (
    "address",
    pytest.param("memory", marks=pytest.mark.full),
    pytest.param("thread", marks=pytest.mark.full),
)


def _unpack(folder: Path) -> None:
    progress.say("fetching the sanitizers' libraries")
    env = debian_kernel.apt_environment()
    subprocess.run(["sh", "-ec", _UNPACK], cwd=folder, env=env, check=True)


def _fetch_std_dependencies(folder: Path) -> None:
    manifest = "--manifest-path=/usr/lib/rustlib/src/rust/library/Cargo.toml"
    argv = [
        "env",
        "RUSTC_BOOTSTRAP=1",
        "cargo",
        "fetch",
        "--locked",
        manifest,
        f"--target={TARGET}",
    ]
    progress.step("fetching the standard library's dependencies", argv, folder / "log")


def _libraries() -> Path:
    return cache.Stage.of("sanitizers", _UNPACK).ensure(_unpack)


def flags(sanitizer: str) -> tuple[str, ...]:
    """Return rustc's options for a sanitizer and for Rust's debug assertions."""
    return (
        *(f"-Zsanitizer={sanitizer}", "-Zexternal-clangrt", "-Cdebug-assertions", "-Clinker=clang"),
        *(f"-Clink-arg=-fsanitize={sanitizer}", "-Clink-arg=-fuse-ld=lld"),
        f"-Clink-arg=-resource-dir={_libraries()}/usr/lib/llvm-19/lib/clang/19",
    )


@functools.cache
def program(crate: Path, sanitizer: str, *options: str) -> Program:
    """Return a crate's test program with a sanitizer and with Rust's debug assertions."""
    if sanitizer != "address":
        cache.Stage.of("std-crates", str(_libraries())).ensure(_fetch_std_dependencies)
        options += ("-Zbuild-std",)
    return Program(crate, sanitizer, flags(sanitizer), options)
