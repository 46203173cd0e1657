# SPDX-License-Identifier: GPL-2.0
"""`make modules` builds for a user's kernel, or says in one sentence why it cannot."""

import json
import subprocess
from pathlib import Path

import pytest

from lab import cache, kernel, paths

CONFIG = "CONFIG_RUST=y\nCONFIG_MODULES=y\nCONFIG_BLOCK=y\nCONFIG_PCI=y\n"
GOOD = {
    "include/config/kernel.release": "7.3.8-mine\n",
    "include/config/auto.conf": CONFIG,
    "rust/libkernel.rmeta": "",
    "Module.symvers": "",
    "Makefile": "modules:\n\t@echo $(M) $(MO) $(LLVM)\n",
}


def tree(folder, changes):
    for name, text in (GOOD | changes).items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder


def make_modules(kdir, *options):
    argv = ["make", "--silent", "-C", paths.CHECKOUT, "modules", f"KDIR={kdir}", *options]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (dict.fromkeys(GOOD), "is not a kernel build tree"),
        ({"include/config/kernel.release": "6.12.4\n"}, "is Linux 6.12.4"),
        ({"include/config/kernel.release": "7.30.1\n"}, "is Linux 7.30.1"),
        (
            {"include/config/auto.conf": CONFIG.replace("RUST=", "RUST_IS_AVAILABLE=")},
            "without CONFIG_RUST",
        ),
        ({"rust/libkernel.rmeta": None}, "lacks rust/*.rmeta"),
        ({"Module.symvers": None}, "lacks Module.symvers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfit_tree_is_refused_in_one_sentence(tmp_path, changes, reason):
    kdir = tree(tmp_path / "it's; a `tree`", changes)
    result = make_modules(kdir)
    (sentence,) = (line for line in result.stderr.splitlines() if not line.startswith("make"))
    assert result.returncode
    assert sentence.startswith(str(kdir))
    assert reason in sentence


def test_options_reach_kbuild(tmp_path):
    result = make_modules(tree(tmp_path, {}), "LLVM=-19")
    assert result.stdout.splitlines() == [
        f"{paths.CHECKOUT} {paths.CHECKOUT}/build -19",
        f"{paths.CHECKOUT}/drivers/stand_in {paths.CHECKOUT}/build/stand_in -19",
        f"{paths.CHECKOUT}/drivers/stand_in/beside {paths.CHECKOUT}/build/stand_in/beside -19",
    ]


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
    result = make_modules(fast.tree, "rust-analyzer", "LLVM=1", f"MO={out}")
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
