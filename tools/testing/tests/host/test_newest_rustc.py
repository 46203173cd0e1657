# SPDX-License-Identifier: GPL-2.0
"""The module builds with the newest rustc in backports. All other tests use the oldest allowed."""

import subprocess

import pytest

from lab import cache, debian, debian_kernel, kernel, paths

pytestmark = [pytest.mark.full, pytest.mark.rnvme_only("it builds rnvme")]

UNPACK = f"""
mkdir partial
apt-get install -qq --download-only -o Dir::Cache::Archives="$PWD" -o Debug::NoLocking=true \\
    --no-install-recommends -t {debian.SUITE}-backports \\
    rustc/{debian.SUITE}-backports rust-src/{debian.SUITE}-backports
for package in *.deb; do dpkg-deb --extract "$package" .; done
printf '#!/bin/sh\\nLD_LIBRARY_PATH=%s exec %s "$@"\\n' \\
    "$PWD/usr/lib/x86_64-linux-gnu" "$PWD/usr/bin/rustc" >rustc
chmod +x rustc
"""


def unpack(folder):
    env = debian_kernel.apt_environment()
    subprocess.run(["sh", "-ec", UNPACK], cwd=folder, env=env, check=True)


def test_it_builds_without_a_warning(tmp_path):
    folder = cache.Stage.of("newest-rustc", UNPACK).ensure(unpack)
    (library,) = folder.glob("usr/src/rustc-*/library")
    recipe, tree = kernel.FLAVOURS["distribution"], tmp_path / "linux"
    (tmp_path / "wanted").write_text(recipe.config)
    make = [*recipe.make, "-s", f"RUSTC={folder}/rustc", f"HOSTRUSTC={folder}/rustc"]
    prepare = [*make, "-C", paths.SANDBOX_LINUX, f"O={tree}", f"RUST_LIB_SRC={library}"]
    subprocess.run([*prepare, f"KCONFIG_ALLCONFIG={tmp_path}/wanted", "allnoconfig"], check=True)
    version = kernel.parse_config((tree / ".config").read_text())["CONFIG_RUSTC_VERSION"]
    assert int(version) >= 109900
    subprocess.run([*prepare, "modules_prepare"], check=True)

    # No kernel is built, so the module is compiled and linked, but its imports stay unresolved.
    options = (f"M={paths.CHECKOUT}", f"MO={tmp_path}/build", "KRUSTFLAGS=-Dwarnings", "rnvme.o")
    subprocess.run([*make, "-C", tree, *options], check=True)
    assert (tmp_path / "build/rnvme.o").exists()
