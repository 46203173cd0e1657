# SPDX-License-Identifier: GPL-2.0
"""`make deb`: the package's contents."""

import os
import subprocess

import pytest

from lab import kernel, module, paths

pytestmark = [pytest.mark.slow, pytest.mark.rnvme_only("it packages rnvme")]


def build(folder, variables):
    argv = ["make", "-C", paths.CHECKOUT, "deb", f"MO={folder}"]
    subprocess.run(argv, env=os.environ | variables, check=True)
    [package] = folder.iterdir()
    return package


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return build(tmp_path_factory.mktemp("deb"), {"DEBEMAIL": ""})


@pytest.fixture
def root(package, tmp_path):
    subprocess.run(["dpkg-deb", "--raw-extract", package, tmp_path / "root"], check=True)
    return tmp_path / "root"


def test_lintian_finds_nothing(package):
    argv = ["lintian", "--fail-on=error,warning", "--allow-root", package]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")


def maintainer(package):
    return subprocess.check_output(["dpkg-deb", "--field", package, "Maintainer"], text=True)


def test_by_default_it_says_that_there_is_no_maintainer_address(package):
    assert maintainer(package) == "No maintainer address <no-address@unset.invalid>\n"


def test_the_builder_can_be_its_maintainer(tmp_path):
    builder = {"DEBFULLNAME": "The builder's name", "DEBEMAIL": "builder@test.invalid"}
    assert maintainer(build(tmp_path, builder)) == "The builder's name <builder@test.invalid>\n"


def test_it_has_every_source_of_the_module(root):
    def sources(tree):
        found = (path for part in ("drivers", "rust") for path in (tree / part).rglob("*.[rch]*"))
        names = (path.relative_to(tree) for path in found)
        return {name for name in names if "tests" not in name.parts}

    [packaged] = root.glob("usr/src/rnvme-*")
    assert sources(packaged) == sources(paths.CHECKOUT) != set()


def test_its_copy_of_the_build_scripts_runs_by_itself(root):
    [packaged] = root.glob("usr/src/rnvme-*")
    argv = ["make", "-sC", packaged, "modules", "KDIR=/lib/modules/6.12.4-amd64/build"]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert "Linux 6.12.4-amd64 is not supported" in result.stderr


def test_its_kernel_hook_runs_before_an_initramfs_is_made(root):
    [hook] = root.glob("etc/kernel/postinst.d/*")
    assert hook.name < min("dracut", "initramfs-tools")


@pytest.mark.parametrize("target", ["install", "uninstall"])
def test_make_leaves_the_files_of_the_package_alone(root, target, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        module.install(kernel.ensure("fast"), root, target)
    assert "belong to the package" in capfd.readouterr().err


@pytest.mark.parametrize("folder", ["updates", "kernel/drivers/block/rnvme"])
def test_it_is_not_installed_beside_another_copy(root, folder):
    def status():
        argv = [root / "DEBIAN/preinst", "install"]
        return subprocess.call(argv, env={"DPKG_ROOT": root})

    assert status() == 0
    other = root / "lib/modules/7.3.0-other" / folder / "rnvme.ko.xz"
    other.parent.mkdir(parents=True)
    other.touch()
    assert status() == 1
