# SPDX-License-Identifier: GPL-2.0
"""herd7, with the memory model of the lab's kernel source."""

import re
import subprocess
import tempfile
from pathlib import Path

from lab import cache, paths, progress
from lab.errors import BuildError

# The sandbox's release of Debian has no herd7, and the next one's needs its own C library.
_SUITE = "forky"
_UNPACK = f"""
cd "$1"
mkdir -p apt/lists/partial
sed -n '1s/ [a-z]* main.*/ {_SUITE} main/p' /etc/apt/sources.list >apt/sources.list
apt="apt-get -o Dir::State::Lists=$1/apt/lists -o Dir::Cache=$1/apt -o APT::Sandbox::User=root
    -o Dir::Etc::SourceList=$1/apt/sources.list -o Dir::Etc::SourceParts=-
    -o Acquire::Languages=none"
$apt update --error-on=any
$apt download herdtools7 libc6 libgmp10
for package in *.deb; do dpkg-deb --extract "$package" .; done
find usr/bin -type f ! -name herd7 -delete
rm -r apt ./*.deb
"""


def _unpack(folder: Path) -> None:
    progress.step("fetching herd7", ["sh", "-ec", _UNPACK, "unpack", folder], folder / "log")


def final_states(litmus: str) -> list[dict[str, int]]:
    """Return the registers of each outcome that the model allows. Assert that none has a race."""
    usr = cache.Stage.of("herd7", _UNPACK).ensure(_unpack) / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    herd7: progress.Argv = [
        *(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, usr / "bin/herd7"),
        *("-set-libdir", usr / "share/herdtools7/herd", "-conf", "linux-kernel.cfg"),
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".litmus") as file:
        file.write(litmus)
        file.flush()
        model = paths.SANDBOX_LINUX / "tools/memory-model"
        result = subprocess.run(
            [*herd7, file.name], cwd=model, capture_output=True, text=True, check=False
        )
    # herd7 exits with 0 even if it cannot parse a test.
    if not (states := re.search(r"(?m)^States \d+\n((?:.*;\n)*)", result.stdout)):
        raise BuildError(f"herd7 does not accept the test: {result.stderr}\n{litmus}")
    flags = re.findall(r"(?m)^Flag (.*)", result.stdout)
    assert not flags, f"herd7 flags {', '.join(flags)} in:\n{litmus}"
    return [
        {name: int(value) for name, value in re.findall(r"\d+:r_(\w+)=(\d+);", line)}
        for line in states[1].splitlines()
    ]
