# SPDX-License-Identifier: GPL-2.0
"""`make install` and `make uninstall`, with DESTDIR set to a temporary folder."""

import os
import shutil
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


def index(root, release):
    return set((root / f"lib/modules/{release}/modules.dep").read_text().splitlines())


def uninstall(root):
    module.install(kernel.ensure("fast"), root, "uninstall")


def test_the_module_is_indexed_and_the_tools_run_from_their_place(root):
    release = kernel.ensure("fast").release
    assert index(root, release) == {
        "updates/rnvme.ko:",
        "updates/nvme-core-spare.ko: updates/rnvme.ko",
        "updates/nvme-spare.ko: updates/nvme-core-spare.ko updates/rnvme.ko",
        "updates/nvme-beside-spare.ko: updates/rnvme.ko",
    }
    assert not (root / "etc").exists()
    for command, word in (
        ((), "replace"),
        (("check",), "--report"),
        (("bench", "run"), "--preset"),
    ):
        argv = [root / "usr/sbin/rnvmectl", *command, "--help"]
        assert word in subprocess.check_output(argv, text=True, env={"PATH": os.environ["PATH"]})


def test_the_module_is_indexed_from_a_tree_without_system_map(root, tmp_path):
    fast, kdir = kernel.ensure("fast"), tmp_path / "headers"
    kdir.mkdir()
    for path in fast.tree.iterdir():
        if path.name == "Makefile":
            (kdir / path.name).write_text(path.read_text().replace(str(fast.tree), str(kdir)))
        elif path.name != "System.map":
            (kdir / path.name).symlink_to(path)
    module.install(fast, tmp_path / "other", "install", f"KDIR={kdir}")
    assert index(tmp_path / "other", fast.release) == index(root, fast.release)


def test_udev_loads_the_stand_in_for_the_devices_of_rnvme(root):
    def aliases(name):
        [path] = root.glob(f"lib/modules/*/updates/{name}.ko")
        return sorted(subprocess.check_output(["modinfo", "--field=alias", path]).split())

    assert aliases("nvme-spare") == aliases("nvme-beside-spare") == aliases("rnvme") != []


def upgrade(root, replacement):
    """Install again where rnvme has replaced the C driver, and return the kernel's folder."""
    fast = kernel.ensure("fast")
    modules = root / "lib/modules" / fast.release
    (modules / "kernel").mkdir()
    for path in fast.modules:
        if path.stem in ("nvme", "nvme-core"):
            shutil.copy(path, modules / "kernel")
    (root / "etc/modprobe.d").mkdir(parents=True)
    (root / "etc/modprobe.d/rnvme-replaces-nvme.conf").write_text(replacement)
    module.install(fast, root)
    return modules


def test_an_upgrade_keeps_the_c_drivers_place_and_leaves_no_earlier_script(root):
    (root / "usr/lib/rnvme/take-over.sh").touch()
    modules = upgrade(root, "")
    assert not (root / "usr/lib/rnvme/take-over.sh").exists()
    assert index(root, modules.name) == {
        "updates/rnvme.ko:",
        "updates/nvme-beside-spare.ko: updates/rnvme/nvme-core-spare.ko updates/rnvme.ko",
        "updates/rnvme/nvme-core.ko: updates/rnvme.ko",
        "updates/rnvme/nvme.ko: updates/rnvme/nvme-core.ko updates/rnvme.ko",
        "updates/rnvme/nvme-core-spare.ko:",
        "updates/rnvme/nvme-spare.ko: updates/rnvme/nvme-core-spare.ko",
    }
    assert (modules / "updates/rnvme/nvme-spare.ko").samefile(modules / "kernel/nvme.ko")


def test_an_upgrade_keeps_nvme_core_for_fabrics(root):
    modules = upgrade(root, "# mode: fabrics\n")
    links = {path.name: path.resolve() for path in (modules / "updates/rnvme").iterdir()}
    assert links == {
        "nvme.ko": modules / "updates/nvme-beside-spare.ko",
        "nvme-spare.ko": modules / "kernel/nvme.ko",
    }
    assert "updates/rnvme/nvme.ko: updates/rnvme.ko kernel/nvme-core.ko" in index(
        root, modules.name
    )


def test_shared_files_go_with_the_last_kernel(root):
    other = root / "lib/modules/7.3.0-other/updates/rnvme.ko.xz"
    other.parent.mkdir(parents=True)
    other.touch()
    before = files(root)
    uninstall(root)
    updates = f"lib/modules/{kernel.ensure('fast').release}/updates"
    names = ("rnvme", "nvme-spare", "nvme-core-spare", "nvme-beside-spare")
    assert before - files(root) == {f"{updates}/{name}.ko" for name in names}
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
