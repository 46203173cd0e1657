# SPDX-License-Identifier: GPL-2.0
"""`make patches`, without a compiler. guest/test_patched_kernel.py builds and boots the series."""

import dataclasses
import re
import shutil

import pytest

from lab import patches, paths
from lab.errors import LabError
from patches import crates, mail, series

pytestmark = pytest.mark.rnvme_only("it reads rnvme itself")

AUTHOR = "Test <test@example.org>"

#: The files whose introduction does not reach the kernel.
REWRITTEN = ("bindings", "block", "lib", "module")


@pytest.mark.slow
def test_the_series_applies_has_every_file_and_passes_checkpatch(tmp_path):
    written = patches.write(tmp_path / "patches", AUTHOR)
    tree = tmp_path / "linux"
    patches.restore(tree, patches.touched(written))
    for patch in written:
        patches.apply(tree, patch)

    # Each file is known by the line that introduces it, since it may have another name here.
    def titles(files):
        return {re.sub("`.*?`", "", path.read_text().splitlines()[2]) for path in files}

    left_out = tuple(series.load().left_out)
    sources = crates.source_files(paths.CHECKOUT).items()
    ours = [paths.CHECKOUT / path for path, m in sources if not "::".join(m).startswith(left_out)]
    rewritten = [paths.CHECKOUT / f"rust/kernel_ext/{name}.rs" for name in REWRITTEN]
    assert titles(ours) - titles(tree.rglob("*.rs")) == titles(rewritten)

    assert not list(tree.glob("rust/kernel/block/old_mq*.rs"))
    assert f"M:\t{AUTHOR}\n" in (tree / "MAINTAINERS").read_text()
    assert not [patch.name for patch in written if "\nSigned-off-by" in patch.read_text()]
    patches.checkpatch(written)


def test_checkpatch_can_fail(tmp_path):
    patch = tmp_path / "bad.patch"
    patch.write_text("--- /dev/null\n+++ b/block/bad.c\n@@ -0,0 +1 @@\n+int* bad;\n")
    with pytest.raises(LabError, match="ERROR:POINTER_LOCATION"):
        patches.checkpatch([patch])


@pytest.fixture
def checkout(tmp_path):
    for folder in ("drivers", "rust"):
        shutil.copytree(paths.CHECKOUT / folder, tmp_path / "checkout" / folder)
    return tmp_path / "checkout"


@pytest.mark.parametrize(
    ("path", "text", "complaint"),
    [
        ("rust/kernel_ext/new.rs", "", "kernel_ext/new.rs belongs to no patch"),
        ("rust/kernel_ext/block/new.rs", "", "block/new.rs belongs to no patch"),
        ("drivers/block/rnvme/new.rs", "", "rnvme/new.rs belongs to no patch"),
        ("rust/kernel_ext/numa.rs", "use crate::block::GenDisk;", "numa.rs needs .*comes later"),
        ("rust/kernel_ext/chrdev.rs", "", "nothing in rust/kernel_ext/chrdev.rs matches"),
    ],
)
def test_a_change_that_the_series_does_not_fit_is_named(checkout, tmp_path, path, text, complaint):
    (checkout / path).write_text(f"{text}\n")
    with pytest.raises(LabError, match=complaint):
        patches.write(tmp_path / "patches", AUTHOR, checkout)


def test_it_invents_no_author(tmp_path):
    with pytest.raises(LabError, match="need an author"):
        patches.write(tmp_path, " <>")


def test_another_version_of_linux_is_refused(tmp_path):
    other = dataclasses.replace(series.load(), linux="6.12")
    with pytest.raises(series.SeriesError, match=r"the series is for 6\.12"):
        mail.write(other, paths.CHECKOUT, paths.SANDBOX_LINUX, AUTHOR, tmp_path)
