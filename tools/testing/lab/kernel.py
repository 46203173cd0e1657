# SPDX-License-Identifier: GPL-2.0
"""The test kernels."""

import functools
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab import cache, paths, progress
from lab.errors import LabError

# Each kernel's configuration fragments; a later one overrides an earlier one.
FLAVOURS = {
    "fast": ("fast",),
    "debug": ("fast", "debug"),
    "dma-debug": ("fast", "debug", "dma-debug"),
}

MAKE = ("make", "LLVM=1", f"-j{len(os.sched_getaffinity(0))}")

_COMPILERS = ("clang", "rustc", "bindgen")


@dataclass(frozen=True)
class Kernel:
    """A kernel that has been built."""

    flavour: str
    tree: Path

    @property
    def image(self) -> Path:
        """The file that QEMU boots."""
        return self.tree / "arch/x86/boot/bzImage"

    @property
    def release(self) -> str:
        """What `uname -r` prints."""
        return (self.tree / "include/config/kernel.release").read_text().strip()

    @property
    def modules(self) -> list[Path]:
        """The kernel's own modules, the C driver among them."""
        objects = (self.tree / "modules.order").read_text().split()
        return [(self.tree / name).with_suffix(".ko") for name in objects]

    def has(self, option: str) -> bool:
        """Whether CONFIG_<option> is on."""
        return f"CONFIG_{option}" in parse_config((self.tree / ".config").read_text())


def parse_config(text: str) -> dict[str, str]:
    """Return the assignments of a configuration file."""
    return dict(line.split("=", 1) for line in text.splitlines() if line.startswith("CONFIG_"))


def unmet(wanted: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """Return the options that Kconfig silently overruled."""
    return [f"{name}={value}" for name, value in wanted.items() if actual.get(name, "n") != value]


def _options(flavour: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for fragment in FLAVOURS[flavour]:
        options |= parse_config((paths.PACKAGE / f"configs/{fragment}.config").read_text())
    return options


def _config_text(flavour: str) -> str:
    return "".join(f"{name}={value}\n" for name, value in sorted(_options(flavour).items()))


@functools.cache
def _compiler_versions() -> list[str]:
    outputs = (subprocess.check_output([tool, "--version"], text=True) for tool in _COMPILERS)
    return [output.splitlines()[0] for output in outputs]


def stage(flavour: str) -> cache.Stage:
    """Return where a kernel is built. Only source, options and compilers decide it."""
    inputs = (os.environ["LAB_SOURCE_IDENTITY"], _config_text(flavour), *_compiler_versions())
    return cache.Stage.of(f"kernel-{flavour}", *inputs)


def _build(flavour: str, tree: Path) -> None:
    make = [*MAKE, "-C", str(paths.SANDBOX_LINUX), f"O={tree}"]
    log = tree / "log"
    wanted = tree / "wanted.config"
    wanted.write_text(_config_text(flavour))
    configure = [*make, f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig"]
    progress.step(f"configuring the {flavour} kernel", configure, log)
    if lost := unmet(_options(flavour), parse_config((tree / ".config").read_text())):
        raise LabError(f"this source and toolchain cannot build a kernel with {' '.join(lost)}.")
    progress.step(f"building the {flavour} kernel", [*make, "bzImage", "modules"], log)


@functools.cache
def ensure(flavour: str) -> Kernel:
    """Return a kernel, building it if need be."""
    if flavour not in FLAVOURS:
        raise LabError(f"there is no {flavour} kernel; choose from {', '.join(FLAVOURS)}.")
    return Kernel(
        flavour, stage(flavour).ensure(functools.partial(_build, flavour), resumable=True)
    )
