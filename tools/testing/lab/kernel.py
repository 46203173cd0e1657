# SPDX-License-Identifier: GPL-2.0
"""The test kernels."""

import functools
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kbuild.tree import VERSIONS
from lab import cache, debian_kernel, paths, progress
from lab.errors import LabError

_IMAGES = {"x86": "arch/x86/boot/bzImage", "arm64": "arch/arm64/boot/Image", "um": "vmlinux"}
# With huge pages and larger caches in glibc's allocator, the compiler is several percent faster.
_FAST_MALLOC = (
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216"
    ":glibc.malloc.tcache_count=1000"
)


@dataclass(frozen=True)
class Recipe:
    """How a kernel is built."""

    #: Files in configs/. A later one overrides an earlier one.
    fragments: tuple[str, ...]
    architecture: str = "x86"
    compiler: str = "clang"
    #: Lines that override the fragments.
    overrides: str = ""
    #: Files in configs/ that are applied to the source, in this order.
    patches: tuple[str, ...] = ()

    @property
    def make(self) -> list[str]:
        """The make command, with the architecture, the toolchain and the number of jobs."""
        llvm = ["LLVM=1"] if self.compiler == "clang" else []
        # Only Debian's kernels have BTF. The others must not depend on the version of pahole.
        pahole = ["PAHOLE=false"] if self.fragments else []
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        return ["make", f"ARCH={self.architecture}", *llvm, *pahole, jobs]

    @property
    def options(self) -> dict[str, str]:
        """The value of each option that the fragments and the overrides set."""
        texts = ((paths.PACKAGE / f"configs/{name}.config").read_text() for name in self.fragments)
        return parse_config("".join(texts) + self.overrides)

    @property
    def diffs(self) -> list[str]:
        """The text of each patch."""
        return [(paths.PACKAGE / f"configs/{name}.patch").read_text() for name in self.patches]

    @property
    def config(self) -> str:
        """`options`, as the text of a configuration file."""
        return "".join(f"{name}={value}\n" for name, value in sorted(self.options.items()))


_PC = ("base", "x86", "usual", "pc")
_UML = ("base", "usual", "uml")
_uml = functools.partial(Recipe, architecture="um", patches=("uml",))

FLAVOURS = {
    "fast": Recipe((*_PC, "tested", "disks", "stacks")),
    "debug": Recipe((*_PC, "tested", "disks", "extras", "debug")),
    "dma-debug": Recipe((*_PC, "tested", "disks", "extras", "debug", "dma-debug")),
    "arm64": Recipe(("base", "usual", "arm64"), architecture="arm64"),
    "minimal": Recipe(("base", "x86", "minimal")),
    "everything": Recipe((*_PC, "tested", "extras", "everything")),
    "distribution": Recipe((*_PC, "distribution"), compiler="gcc"),
    "tuned": Recipe((*_PC, "tuned")),
    "uml-distribution": _uml((*_UML, "uml-distribution"), compiler="gcc"),
    "uml-tuned": _uml(_UML),
    "uml-suites": _uml((*_UML, "disks", "uml-suites"), patches=("uml", "uml-memory")),
}

#: Debian's own kernels, which are fetched and not built, and their versions of Linux.
DEBIAN = {f"debian-{version}": version for version in VERSIONS}
FLAVOURS |= dict.fromkeys(DEBIAN, Recipe((), compiler="gcc"))
#: A kernel that takes the place of the fast one in this run.
IN_PLACE_OF_FAST = os.environ.get("LAB_FAST_KERNEL")

#: The kernels that are for `make cost`, `make rate` and `make xfstests`, and not for the driver's
#: own tests.
FOR_TOOLS = ("tuned", "uml-distribution", "uml-tuned", "uml-suites")

#: The kernels that have the options which the stress tests and the fuzzer need.
DISTURBABLE = [name for name, recipe in FLAVOURS.items() if "tested" in recipe.fragments]


@dataclass(frozen=True)
class Kernel:
    """A kernel that the lab has built."""

    flavour: str
    tree: Path

    @property
    def recipe(self) -> Recipe:
        """How it was built."""
        return FLAVOURS[self.flavour]

    @property
    def image(self) -> Path:
        """The file that QEMU boots, or the program that is User-Mode Linux."""
        return self.tree / _IMAGES[self.recipe.architecture]

    @property
    def initramfs(self) -> Path | None:
        """The initramfs, if the kernel needs one to mount its root."""
        return None

    @property
    def indexes(self) -> Path:
        """The folder with modules.order and modules.builtin."""
        return self.tree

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


class DebianKernel(Kernel):
    """One of Debian's kernels, unchanged. Its tree is its headers, with the Rust metadata."""

    @property
    def indexes(self) -> Path:
        return debian_kernel.image(self.release)

    @property
    def image(self) -> Path:
        return self.indexes / "vmlinuz"

    @property
    def initramfs(self) -> Path:
        return self.indexes / "initramfs"

    @property
    def modules(self) -> list[Path]:
        return sorted(self.indexes.glob("*.ko"))


def parse_config(text: str) -> dict[str, str]:
    """Return the assignments of a configuration file."""
    return dict(line.split("=", 1) for line in text.splitlines() if line.startswith("CONFIG_"))


def unmet(wanted: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """Return the options that Kconfig silently overruled."""
    return [f"{name}={value}" for name, value in wanted.items() if actual.get(name, "n") != value]


@functools.cache
def _version(tool: str) -> str:
    return subprocess.check_output([tool, "--version"], text=True).splitlines()[0]


def stage(flavour: str) -> cache.Stage:
    """Return a kernel's stage in the cache, which depends on its source, options and compilers."""
    recipe = FLAVOURS[flavour]
    versions = map(_version, (recipe.compiler, "rustc", "bindgen"))
    inputs = (os.environ["LAB_SOURCE_IDENTITY"], recipe.config, *versions)
    return cache.Stage.of(f"kernel-{flavour}", *inputs, *recipe.diffs)


def _patched_source(recipe: Recipe) -> Path:
    """Return a tree of links to the usual source, in which only the patched files are copies."""

    def patch(folder: Path) -> None:
        (folder / "patch").write_text("".join(recipe.diffs))
        script = 'cp -as "$1" "$2/linux" && patch --follow-symlinks -p1 -d "$2/linux" -i "$2/patch"'
        argv = ("sh", "-c", script, "sh", paths.SANDBOX_LINUX, folder)
        progress.step("patching User-Mode Linux", argv, folder / "log")

    inputs = (os.environ["LAB_SOURCE_IDENTITY"], *recipe.diffs)
    return cache.Stage.of("uml-source", *inputs).ensure(patch) / "linux"


def build(flavour: str, recipe: Recipe, source: Path, tree: Path) -> None:
    """Configure and build a kernel, or bring one up to date."""
    make = [*recipe.make, "-C", str(source), f"O={tree}"]
    log = tree / "log"
    wanted = tree / "wanted.config"
    # Linux 7.2 sets CONFIG_SYSCTL through this option. Later versions ignore the line.
    wanted.write_text(f"{recipe.config}CONFIG_PROC_SYSCTL=y\n")
    configure = [*make, f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig"]
    progress.step(f"configuring the {flavour} kernel", configure, log)
    if lost := unmet(recipe.options, parse_config((tree / ".config").read_text())):
        raise LabError(f"this source and toolchain cannot build a kernel with {' '.join(lost)}.")
    targets = (Path(_IMAGES[recipe.architecture]).name, "modules")
    # Looking for warnings takes a tenth of the compiler's time. The module's own builds keep them.
    quiet = [] if "CONFIG_BLK_DEV_RNVME" in recipe.options else ["KCFLAGS=-w"]
    argv = ["env", _FAST_MALLOC, *make, *quiet, *targets]
    progress.step(f"building the {flavour} kernel", argv, log)


@functools.cache
def ensure(flavour: str) -> Kernel:
    """Return a kernel, building it if need be."""
    if flavour == "fast" and IN_PLACE_OF_FAST:
        flavour = IN_PLACE_OF_FAST
    if flavour in DEBIAN:
        release = debian_kernel.newest_release(DEBIAN[flavour])
        debian_kernel.image(release)
        return DebianKernel(flavour, debian_kernel.headers(release))
    if flavour not in FLAVOURS:
        raise LabError(f"there is no {flavour} kernel; choose from {', '.join(FLAVOURS)}.")
    recipe = FLAVOURS[flavour]
    source = _patched_source(recipe) if recipe.patches else paths.SANDBOX_LINUX
    builder = functools.partial(build, flavour, recipe, source)
    return Kernel(flavour, stage(flavour).ensure(builder, resumable=True))
