# SPDX-License-Identifier: GPL-2.0
"""A stage of the lab's cache is built correctly after an interruption, or by two runs at once."""

import multiprocessing
import os
import signal

import pytest

from lab import progress
from lab.cache import Stage

processes = multiprocessing.get_context("fork")

# Python warns about fork() because pytest-xdist runs a thread. These children do not use it.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "stage")


def killed_halfway(stage):
    def build(folder):
        (folder / "half").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    child = processes.Process(target=stage.ensure, args=[build])
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL


@pytest.mark.parametrize(("resumable", "leftovers"), [(True, ["half"]), (False, [])])
def test_a_killed_build_is_resumed_or_redone(stage, resumable, leftovers):
    killed_halfway(stage)
    found = []
    stage.ensure(lambda folder: found.append(os.listdir(folder)), resumable=resumable)
    assert found == [leftovers]
    assert stage.done


def test_a_step_that_outlives_the_lab_keeps_the_next_run_out(stage):
    def orphan(folder):
        script = 'kill -KILL $PPID; sleep 1; : >"$1"'
        progress.step("outliving", ["sh", "-c", script, "sh", folder / "late"], folder / "log")

    child = processes.Process(target=stage.ensure, args=[orphan])
    child.start()
    child.join()
    found = []
    stage.ensure(lambda folder: found.extend(os.listdir(folder)), resumable=True)
    assert "late" in found


def test_a_failed_build_is_not_done(stage):
    with pytest.raises(ZeroDivisionError):
        stage.ensure(lambda _: 1 / 0)
    assert not stage.done


def test_two_runs_at_once_build_once(stage, capfd):
    started, go_on = processes.Event(), processes.Event()

    def build(folder):
        with (folder / "builds").open("a") as builds:
            builds.write("one")
        started.set()
        go_on.wait(60)

    first, second = (processes.Process(target=stage.ensure, args=[build]) for _ in range(2))
    first.start()
    assert started.wait(60)
    second.start()
    while "waiting for another run" not in capfd.readouterr().err and second.is_alive():
        second.join(0.05)
    go_on.set()
    first.join()
    second.join()
    assert (first.exitcode, second.exitcode) == (0, 0)
    assert (stage.path / "builds").read_text() == "one"


def test_the_inputs_name_the_stage():
    assert Stage.of("x", "a", "b") == Stage.of("x", "a", "b")
    assert Stage.of("x", "a", "b") not in (Stage.of("x", "ab"), Stage.of("x", "a", "c"))
