# SPDX-License-Identifier: GPL-2.0
"""Building for Debian's kernels: each mismatch is refused, with its name and its cure."""

import shutil
import subprocess

import pytest

from common.cli import ToolError
from kbuild import layouts, metadata
from kbuild.tree import Tree
from lab import debian_kernel, kernel, module, paths

RELEASE = "7.3.8+deb13-cloud-amd64"
REINSTALL = (
    f"sudo apt install --reinstall linux-base-{RELEASE} linux-binary-{RELEASE} "
    f"linux-image-{RELEASE} linux-headers-{RELEASE} linux-headers-7.3.8+deb13-common"
)
HEADERS = {
    "include/config/kernel.release": RELEASE,
    "include/config/auto.conf": "CONFIG_SMP=y\nCONFIG_BUILD_SALT=x\nCONFIG_NAME=a b\n",
    "include/generated/package.h": '#define LINUX_PACKAGE_ID " Debian 7.3.8-1~bpo13+1"',
    "include/linux/bio.h": "struct bio;",
    "scripts/checkstack.pl": "#!/usr/bin/perl",
    "rust/exports_core_generated.h": "EXPORT_SYMBOL_RUST_GPL(_RCore);\n",
    "Module.symvers": "0x0\t_RCore\tvmlinux\tGPL\n0x0\tprintk\tvmlinux\tGPL\n0x0\t_ROwn\tx\tGPL\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def tree(tmp_path):
    return Tree(write(tmp_path / "headers", HEADERS))


def refusal(function, *arguments):
    with pytest.raises(ToolError) as caught:
        function(*arguments)
    assert REINSTALL in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('CONFIG_SMP=m\nCONFIG_NAME="a b"', "CONFIG_SMP is y in the headers, but m in"),
        ('# CONFIG_SMP is not set\nCONFIG_NAME="a b"', "CONFIG_SMP is y in the headers, but off"),
        ('CONFIG_SMP=y\nCONFIG_NAME="a b"\nCONFIG_NUMA=y', "CONFIG_NUMA is off in the headers"),
    ],
)
def test_another_configuration(tree, tmp_path, text, words):
    image = tmp_path / "config"
    image.write_text('CONFIG_SMP=y\nCONFIG_NAME="a b"\n')
    metadata.require_same_config(tree, image)
    image.write_text(text)
    assert words in refusal(metadata.require_same_config, tree, image)


def test_another_source(tree, tmp_path):
    files = {"include/linux/bio.h": "struct bio;", "scripts/checkstack.pl": "", "rust/ffi.rs": "x"}
    metadata.add_source(tree, write(tmp_path / "source", files))
    assert (tree.path / "rust/ffi.rs").read_text() == "x"
    other = write(tmp_path / "source", {"include/linux/bio.h": "struct bip;"})
    shown = refusal(metadata.add_source, tree, other)
    assert shown.startswith("include/linux/bio.h differs")
    assert "linux-source-7.3=7.3.8-1~bpo13+1" in shown


@pytest.mark.parametrize(
    "change",
    [
        {"rust/exports_kernel_generated.h": "EXPORT_SYMBOL_RUST_GPL(_ROdd);\n"},
        {"Module.symvers": HEADERS["Module.symvers"] + "0x0\t_ROdd\tvmlinux\tGPL\n"},
    ],
    ids=["extra", "missing"],
)
def test_other_symbols(tree, change):
    metadata.require_same_exports(tree)
    write(tree.path, change)
    assert "such as _ROdd differ" in refusal(metadata.require_same_exports, tree)


def compile_c(path, members):
    source = f"struct set {{ {members} }} set;"
    subprocess.run(["gcc", "-g", "-c", "-xc", "-o", path, "-"], input=source, text=True, check=True)
    return path


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ("long depth, tags[3]; void (*poll)(int);", "has 40 bytes here, but 32 in the kernel"),
        ("long tags[2], depth; void (*poll)(int);", "has tags at 0 here, but at 8 in the kernel"),
        ("void (*poll)(int); long tags[2], depth;", "has poll at 0 here, but at 24 in the kernel"),
    ],
)
def test_other_layouts(tree, tmp_path, members, words):
    same = "long depth, tags[2]; void (*poll)(int);"
    write(tree.path, {"include/config/auto.conf": "CONFIG_DEBUG_INFO_BTF=y"})
    subprocess.run(["pahole", "--btf_encode", compile_c(tree.path / "vmlinux", same)], check=True)
    layouts.require_match(tree, compile_c(tmp_path / "same.o", same))
    other = compile_c(tmp_path / "other.o", members)
    assert f"struct set {words}" in refusal(layouts.require_match, tree, other)


def test_layouts_that_cannot_be_read_are_no_match(tree, tmp_path):
    write(tree.path, {"include/config/auto.conf": "CONFIG_DEBUG_INFO_BTF=y", "vmlinux": ""})
    with pytest.raises(ToolError, match="no structures to compare"):
        layouts.require_match(tree, compile_c(tmp_path / "module.o", "int depth;"))


def test_a_cached_tree_serves_only_its_own_version_of_the_package(tree, tmp_path, monkeypatch):
    options = "".join(f"CONFIG_{name}=y\n" for name in ("RUST", "MODULES", "BLOCK", "PCI"))
    write(tree.path, {"include/config/auto.conf": options})
    cached = shutil.copytree(tree.path, tmp_path / "cache" / RELEASE)
    write(cached, {"rust/libkernel.rmeta": ""})
    monkeypatch.setenv("RNVME_CACHE", str(cached.parent))
    assert metadata.tree_for(tree.path).path == cached

    write(tree.path, {"include/generated/package.h": '#define LINUX_PACKAGE_ID " Debian 7.3.8-2"'})
    # The new build starts by looking for the compilers, which these headers do not name.
    with pytest.raises(ToolError, match="the kernel was built with"):
        metadata.tree_for(tree.path)
    assert list(cached.parent.iterdir()) == [cached]


@pytest.mark.full
@pytest.mark.parametrize("flavour", kernel.DEBIAN)
def test_each_version_builds_without_a_warning(flavour):
    assert module.lint(kernel.ensure(flavour)).exists()


@pytest.mark.full
def test_a_module_from_the_headers_of_another_version_is_deleted(tmp_path):
    older, newer = (kernel.ensure(flavour).tree for flavour in list(kernel.DEBIAN)[-2:])
    kdir = shutil.copytree(older, tmp_path / "headers")
    shutil.copy(newer / "vmlinux", kdir)
    argv = ["make", "-sC", paths.CHECKOUT, "ramdisk", f"KDIR={kdir}", f"MO={tmp_path}"]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert "the headers do not match" in result.stderr
    assert result.returncode
    assert not list(tmp_path.glob("ramdisk/*.ko"))


@pytest.mark.full
def test_a_kernel_that_debian_has_dropped(tmp_path):
    argv = ["make", "-sC", paths.CHECKOUT, "modules", "KDIR=/lib/modules/7.3.0+gone-amd64/build"]
    env = debian_kernel.apt_environment() | {"RNVME_CACHE": str(tmp_path)}
    result = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert "cannot download linux-headers-7.3.0+gone-amd64" in result.stderr
    assert "sudo apt upgrade" in result.stderr
