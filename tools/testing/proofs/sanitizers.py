# SPDX-License-Identifier: GPL-2.0
"""Building with AddressSanitizer, which stands in for Miri.

Debian's rustc has neither Miri nor the sanitizers' run-time libraries. Clang's libraries fit it,
because both compilers use LLVM 19.
"""

import subprocess
from pathlib import Path

from lab import cache, debian_kernel, progress

_UNPACK = """
apt-get download libclang-rt-19-dev
dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/libclang_rt.asan*-x86_64.a*'
rm ./*.deb
"""


def _unpack(folder: Path) -> None:
    progress.say("fetching the sanitizers' libraries")
    env = debian_kernel.apt_environment()
    subprocess.run(["sh", "-ec", _UNPACK], cwd=folder, env=env, check=True)


def _libraries() -> Path:
    return cache.Stage.of("sanitizers", _UNPACK).ensure(_unpack)


def flags() -> tuple[str, ...]:
    """Return rustc's options for the sanitizer and for Rust's debug assertions."""
    return (
        *("-Zsanitizer=address", "-Zexternal-clangrt", "-Cdebug-assertions", "-Clinker=clang"),
        *("-Clink-arg=-fsanitize=address", "-Clink-arg=-fuse-ld=lld"),
        f"-Clink-arg=-resource-dir={_libraries()}/usr/lib/llvm-19/lib/clang/19",
    )
