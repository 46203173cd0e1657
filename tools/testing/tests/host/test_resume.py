# SPDX-License-Identifier: GPL-2.0
"""`make test-all` covers every test file, and a second run repeats only what has not passed."""

import subprocess
import sys

from lab import cache, paths, resume, suite

TESTS = """
import pathlib, pytest

@pytest.fixture
def bad_teardown():
    yield
    assert pathlib.Path("fixed").exists()

def test_good(): assert not pathlib.Path("fixed").exists()
def test_bad(): assert pathlib.Path("fixed").exists()
def test_teardown(bad_teardown): pass
"""


def test_every_file_is_in_one_part():
    parts = suite.files_of_parts()
    assert all(parts.values())
    every_file = sorted((paths.CHECKOUT / "tools/testing/tests").rglob("test_*.py"))
    assert sorted(path for files in parts.values() for path in files) == every_file


def test_only_what_has_not_passed_runs_again(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    record = tmp_path / "passed"

    def run(*options):
        argv = [sys.executable, "-m", "pytest", "-p", "lab.resume", f"--resume={record}", *options]
        return subprocess.call(argv, cwd=tmp_path)

    assert run("--numprocesses=1") == 1
    assert resume.read(record) == {"test_it.py::test_good"}
    (tmp_path / "fixed").touch()
    assert run() == 0
    assert len(resume.read(record)) == 3
    assert run("--numprocesses=1") == 0


def test_the_digest_of_a_tree_follows_its_sources_alone(tmp_path):
    (tmp_path / "source").write_text("one")
    first = cache.content_digest(tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/output").touch()
    (tmp_path / "source").write_text("one")
    assert cache.content_digest(tmp_path) == first
    (tmp_path / "source").write_text("two")
    assert cache.content_digest(tmp_path) != first
