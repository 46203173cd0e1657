# SPDX-License-Identifier: GPL-2.0
"""`make install` and `make uninstall`, below a folder."""

import os
import subprocess

import pytest

from lab import kernel, module, paths

pytestmark = [pytest.mark.slow, pytest.mark.rnvme_only("it installs rnvme")]


@pytest.fixture
def root(tmp_path):
    module.install(kernel.ensure("fast"), tmp_path / "root")
    return tmp_path / "root"


def files(root):
    found = (path for path in root.rglob("*") if not path.is_dir())
    return {str(path.relative_to(root)) for path in found if not path.name.startswith("modules.")}


def uninstall(root):
    module.install(kernel.ensure("fast"), root, "uninstall")


def test_the_module_is_indexed_and_the_tools_run_from_their_place(root):
    release = kernel.ensure("fast").release
    assert (root / f"lib/modules/{release}/modules.dep").read_text() == "updates/rnvme.ko:\n"
    assert not (root / "etc").exists()
    for command, word in (
        ((), "replace"),
        (("check",), "--report"),
        (("bench", "run"), "--preset"),
    ):
        argv = [root / "usr/sbin/rnvmectl", *command, "--help"]
        assert word in subprocess.check_output(argv, text=True, env={"PATH": os.environ["PATH"]})


def test_shared_files_go_with_the_last_kernel(root):
    other = root / "lib/modules/7.3.0-other/updates/rnvme.ko.xz"
    other.parent.mkdir(parents=True)
    other.touch()
    before = files(root)
    uninstall(root)
    assert before - files(root) == {f"lib/modules/{kernel.ensure('fast').release}/updates/rnvme.ko"}
    other.unlink()
    uninstall(root)
    assert not files(root)


def test_it_is_not_uninstalled_while_the_system_boots_on_it(root, capfd):
    (root / "etc/modprobe.d").mkdir(parents=True)
    (root / "etc/modprobe.d/rnvme-replaces-nvme.conf").touch()
    before = files(root)
    with pytest.raises(subprocess.CalledProcessError):
        uninstall(root)
    assert "rnvmectl restore" in capfd.readouterr().err
    assert files(root) == before


def test_nothing_is_installed_without_a_module(tmp_path):
    settings = (f"KDIR={kernel.ensure('fast').tree}", f"MO={tmp_path}", f"DESTDIR={tmp_path}")
    argv = ["make", "-C", paths.CHECKOUT, "install", *settings]
    assert (
        "run 'make modules' first"
        in subprocess.run(argv, capture_output=True, text=True, check=False).stderr
    )
    assert not files(tmp_path)


@pytest.mark.parametrize(
    ("line", "offers"), [(["re"], "replace restore"), (["move", "nvme0", "r"], "rnvme")]
)
def test_completion(line, offers):
    script = '. "$0"; COMP_WORDS=(rnvmectl "$@") COMP_CWORD=$#; _rnvmectl; echo "${COMPREPLY[@]}"'
    argv = ["bash", "-c", script, paths.CHECKOUT / "packaging/rnvmectl.bash", *line]
    assert subprocess.check_output(argv, text=True).strip() == offers


def test_it_is_uninstalled_without_the_build_tree(root):
    settings = ("KDIR=/gone", f"KERNELRELEASE={kernel.ensure('fast').release}", f"DESTDIR={root}")
    subprocess.run(["make", "-C", paths.CHECKOUT, "uninstall", *settings], check=True)
    assert not files(root)


def test_it_is_not_installed_beside_a_kernel_that_has_its_own(tmp_path, capfd):
    theirs = tmp_path / "lib/modules/7.3.0-other/kernel/drivers/block/rnvme/rnvme.ko"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    with pytest.raises(subprocess.CalledProcessError):
        module.install(kernel.ensure("fast"), tmp_path)
    assert "only NVMe driver" in capfd.readouterr().err
    assert len(files(tmp_path)) == 1
