# SPDX-License-Identifier: GPL-2.0
"""Where things are, on the host and in the sandbox.

The sandbox mounts the checkout, the cache and the kernel source at fixed
places, so that nothing built in it depends on where they are on the host.
"""

import os
from pathlib import Path

SANDBOX_CHECKOUT = Path("/rnvme")
SANDBOX_CACHE = Path("/lab")
SANDBOX_LINUX = Path("/linux")
SANDBOX_SUITES = Path("/suites")
SANDBOX_PRESET = Path("/preset.toml")

#: Where blktests and xfstests install themselves. $BLKTESTS and $XFSTESTS override these.
SUITES = {"blktests": "/usr/local/blktests", "xfstests": "/var/lib/xfstests"}

IN_SANDBOX = "LAB_HOST_CHECKOUT" in os.environ

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parents[2]


def _host_cache() -> Path:
    if chosen := os.environ.get("LAB_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "rnvme"


HOST_CACHE = _host_cache()
HOST_CHECKOUT = Path(os.environ.get("LAB_HOST_CHECKOUT", CHECKOUT))
CACHE = SANDBOX_CACHE if IN_SANDBOX else HOST_CACHE


def on_host(path: Path) -> Path:
    """Return the host's path for a file in the cache, to show to the user."""
    return HOST_CACHE / path.relative_to(CACHE) if path.is_relative_to(CACHE) else path
