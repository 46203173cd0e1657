# SPDX-License-Identifier: GPL-2.0
"""`make deb`: the package's contents, and the kernels for which DKMS builds the module."""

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


def dkms_verdict(root, kdir):
    """Return whether DKMS would build for a tree, and the messages that it would print."""
    [conf] = root.glob("usr/src/*/dkms.conf")
    script = '. "$0"; [[ $kernelver =~ $BUILD_EXCLUSIVE_KERNEL ]]'
    given = {"source_tree": root / "usr/src", "kernel_source_dir": kdir, "kernelver": "7.3.8"}
    argv = ["bash", "-c", script, conf]
    result = subprocess.run(
        argv, env=os.environ | given, capture_output=True, text=True, check=False
    )
    return not result.returncode, result.stderr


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


def test_dkms_builds_for_a_tree_that_can_have_it(root):
    assert dkms_verdict(root, kernel.ensure("fast").tree) == (True, "")


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("rust/libkernel.rmeta", None, "lacks rust/*.rmeta"),
        ("include/config/kernel.release", "6.12.4", "is Linux 6.12.4"),
        ("include/config/auto.conf", "CONFIG_RUSTC_VERSION_TEXT=rustc 1.0", "not the rustc"),
    ],
)
def test_dkms_passes_over_a_tree_that_cannot(root, tmp_path, file, text, reason):
    fast, kdir = kernel.ensure("fast").tree, tmp_path / "kdir"
    for name in ("include/config/auto.conf", "include/config/kernel.release"):
        (kdir / name).parent.mkdir(parents=True, exist_ok=True)
        (kdir / name).write_text((fast / name).read_text())
    (kdir / "rust").mkdir()
    for name in ("rust/libkernel.rmeta", "Module.symvers"):
        (kdir / name).touch()
    if text:
        (kdir / file).write_text(f"{text}\n{(kdir / file).read_text()}")
    else:
        (kdir / file).unlink()
    builds, shown = dkms_verdict(root, kdir)
    assert not builds
    assert reason in shown
    assert "keeps the C driver" in shown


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
