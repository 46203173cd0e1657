# SPDX-License-Identifier: GPL-2.0
"""`make modules` builds for a user's kernel, or says in one sentence why it cannot."""

import json
import subprocess
from pathlib import Path

import pytest

from lab import cache, kernel, paths


def version(tool):
    return subprocess.check_output([tool, "--version"], text=True).splitlines()[0]


CONFIG = f"""
CONFIG_RUST=y
CONFIG_MODULES=y
CONFIG_BLOCK=y
CONFIG_PCI=y
CONFIG_RUSTC_VERSION_TEXT={version("rustc")}
CONFIG_BINDGEN_VERSION_TEXT={version("bindgen")}
CONFIG_CC_VERSION_TEXT={version("gcc")}
"""
CLANG = (
    f"{CONFIG}CONFIG_CC_IS_CLANG=y\nCONFIG_LD_IS_LLD=y\nCONFIG_CC_VERSION_TEXT={version('clang')}"
)
GOOD = {
    "include/config/kernel.release": "7.3.8-mine\n",
    "include/config/auto.conf": CONFIG,
    "rust/libkernel.rmeta": "",
    "Module.symvers": "",
    "Makefile": "modules:\n\t@mkdir -p $(MO); echo $(M) $(MO) $(CC) $(RUSTC) $(LLVM) $(V)\n",
}


def tree(folder, changes):
    for name, text in (GOOD | changes).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder


def built_with(tool, text):
    return {"include/config/auto.conf": f"{CONFIG}CONFIG_{tool}_VERSION_TEXT={text}\n"}


def make_modules(kdir, *options):
    argv = ["make", "--silent", "-C", paths.CHECKOUT, "modules", f"KDIR={kdir}", *options]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (dict.fromkeys(GOOD), "is not a kernel build tree"),
        ({"include/config/kernel.release": "6.12.4-rt-amd64\n"}, "backports linux-image-rt-amd64"),
        ({"include/config/kernel.release": "7.30.1\n"}, "install a newer rnvme"),
        (
            {"include/config/auto.conf": CONFIG.replace("RUST=", "RUST_IS_AVAILABLE=")},
            "without CONFIG_RUST",
        ),
        ({"rust/libkernel.rmeta": None}, "lacks rust/*.rmeta"),
        ({"Module.symvers": None}, "lacks Module.symvers"),
        (built_with("RUSTC", "rustc 1.2.3"), "rustc 1.2.3, but this machine has rustc 1."),
        (built_with("BINDGEN", "bindgen 0.1.2"), "name it with BINDGEN="),
        (built_with("CC", "gcc (Debian 1.2.3-4) 1.2.3"), "name it with CC="),
        (built_with("CC", "gcc-1 (Debian 1.2.3-4) 1.2.3"), "this machine has no gcc-1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfit_tree_is_refused_in_one_sentence(tmp_path, changes, reason):
    kdir = tree(tmp_path / "it's; a `tree`", changes)
    result = make_modules(kdir)
    (sentence,) = (line for line in result.stderr.splitlines() if not line.startswith("make"))
    assert result.returncode
    assert reason in sentence


def test_options_reach_kbuild(tmp_path):
    kdir = tree(tmp_path, {"include/config/auto.conf": CLANG})
    result = make_modules(kdir, f"MO={tmp_path}", "LLVM=-19", "V=2")
    assert result.stdout.splitlines() == [
        f"{paths.CHECKOUT}{source} {tmp_path}{output} clang-19 rustc -19 2"
        for source, output in (
            ("", ""),
            ("/drivers/stand_in", "/stand_in"),
            ("/drivers/stand_in/beside", "/stand_in/beside"),
        )
    ]


def test_it_finds_the_kernels_compilers_behind_others(tmp_path, monkeypatch):
    (tmp_path / "rustc").write_text("#!/bin/sh\necho rustc 1.99.0\n")
    (tmp_path / "rustc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    result = make_modules(tree(tmp_path, {"include/config/auto.conf": CLANG}), f"MO={tmp_path}")
    assert result.stdout.split()[2:5] == ["clang", "/usr/bin/rustc", "1"]


@pytest.fixture
def out():
    """A build folder that keeps an earlier run's objects, but not what it made of them."""
    folder = cache.scratch(f"make-modules-{kernel.ensure('fast').tree.name}")
    with cache.locked(folder):
        for name in ("rnvme.ko", "rust-project.json"):
            (folder / name).unlink(missing_ok=True)
        yield folder


@pytest.mark.slow
@pytest.mark.rnvme_only("it builds rnvme")
def test_a_real_tree_gives_a_module_and_a_project_for_rust_analyzer(out):
    fast = kernel.ensure("fast")
    # Imitate what an earlier build without RUST_INLINE_HELPERS leaves in the build folder: a .cmd
    # file that makes the Rust sources prerequisites of the object.
    folder = "drivers/block/rnvme"
    (out / folder).mkdir(parents=True, exist_ok=True)
    earlier = f"{folder}/rnvme.o: {paths.CHECKOUT}/{folder}/admin.rs\n"
    (out / folder / ".rnvme.o.cmd").write_text(earlier)
    (out / folder / "rnvme.o").touch()
    result = make_modules(fast.tree, "rust-analyzer", "PAHOLE=false", f"MO={out}")
    assert (result.returncode, result.stderr) == (0, "")
    vermagic = subprocess.check_output(["modinfo", "-F", "vermagic", out / "rnvme.ko"], text=True)
    assert vermagic.split()[0] == fast.release
    crates = json.loads((out / "rust-project.json").read_text())["crates"]
    driver = crates[-1]
    assert {"kernel", "kernel_ext"} < {crates[it["crate"]]["display_name"] for it in driver["deps"]}
    for path in (
        driver["root_module"],
        driver["env"]["KERNEL_EXT_SHIMS"],
        driver["env"]["RNVME_UAPI"],
    ):
        assert Path(path).is_file()
