# SPDX-License-Identifier: GPL-2.0
"""The commands that the manual gives for trying rnvme in a guest."""

import re
import subprocess
import threading

import pytest

from lab import klog, paths

pytestmark = [pytest.mark.guest, pytest.mark.rnvme_only("the page is about rnvme")]

PAGE = (paths.CHECKOUT / "Documentation/installing.rst").read_text()
SECTION = PAGE.partition("\nTry it in a guest\n")[2].partition("\nStep 1")[0]
ON_THE_HOST = [line.split() for line in re.findall(r"^    \$ (.*)", SECTION, re.MULTILINE)]
IN_THE_GUEST = re.findall(r"^    # (.*)", SECTION, re.MULTILINE)
SECONDS = 600


def test_make_run_compares_the_drivers():
    run, _ = ON_THE_HOST
    table = subprocess.check_output(run, cwd=paths.CHECKOUT, text=True, timeout=SECONDS)
    assert re.search(r"^verified on ext4, MiB +([1-9]\d*) +\1$", table, re.MULTILINE)


def test_the_commands_work_in_make_shell():
    _, shell = ON_THE_HOST
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(shell, cwd=paths.CHECKOUT, **pipes) as child:
        # Ctrl-a x ends QEMU.
        deadline = threading.Timer(SECONDS, child.stdin.raw.write, [b"\x01x"])
        deadline.start()
        screen = b""
        for command in (" && ".join([*IN_THE_GUEST, "echo all-$?-done"]), "exit"):
            typed = len(screen)
            while b"root@lab:" not in screen[typed:] and (more := child.stdout.read1()):
                screen += more
            child.stdin.raw.write(f"{command}\n".encode())
        screen += child.stdout.read()
        deadline.cancel()
    text = screen.decode(errors="replace")
    assert "all-0-done" in text, text
    assert not klog.complaints(klog.parse(text))
