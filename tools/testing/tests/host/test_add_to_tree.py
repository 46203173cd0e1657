# SPDX-License-Identifier: GPL-2.0
"""`make add-to-tree`, on a copy of the few kernel files that it reads.

guest/test_root.py builds and boots a whole tree.
"""

import shutil

import pytest

from lab import in_tree, paths

#: The files of the kernel to which it adds a line.
HOOKS = ("drivers/block/Kconfig", "drivers/block/Makefile")


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "a tree"
    (root / "drivers/block").mkdir(parents=True)
    for name in ("Makefile", *HOOKS):
        shutil.copyfile(paths.SANDBOX_LINUX / name, root / name)
    return root


def state(tree):
    files = (path for path in tree.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def test_a_second_run_changes_nothing(tree):
    assert in_tree.add_to(tree).returncode == 0
    first = state(tree)
    assert tree / "drivers/block/rnvme/driver/rnvme.rs" in first
    assert [(tree / name).read_text().count("rnvme/") for name in HOOKS] == [1, 1]
    assert in_tree.add_to(tree).returncode == 0
    assert state(tree) == first


def test_an_older_copy_is_updated_and_what_was_built_stays(tree):
    in_tree.add_to(tree)
    driver = tree / "drivers/block/rnvme/driver"
    for name in ("rnvme.rs", "dropped.rs", "rnvme.o", "uapi_generated.rs"):
        (driver / name).write_text("old")
    assert in_tree.add_to(tree).returncode == 0
    old = {path.name for path, (_, data) in state(tree).items() if data == b"old"}
    assert old == {"rnvme.o", "uapi_generated.rs"}


def test_another_version_is_refused_and_left_alone(tree):
    (tree / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 12\n")
    before = state(tree)
    result = in_tree.add_to(tree)
    assert result.returncode != 0
    assert "is Linux 6.12" in result.stderr
    assert state(tree) == before


def test_it_asks_for_a_tree():
    result = in_tree.add_to("")
    assert result.returncode != 0
    assert "Set KSRC" in result.stderr
