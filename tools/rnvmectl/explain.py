# SPDX-License-Identifier: GPL-2.0
"""`rnvmectl explain`: says why the running kernel can or cannot run rnvme."""

import gzip
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from common.cli import ToolError
from common.drive import RNVME, RNVME_MODULE, driver_of, read_attribute
from common.system import LOCAL
from kbuild.tree import VERSIONS, version_of
from rnvmectl import listing

#: A file for each kernel that `rnvmectl build` has tried: empty, or the reason why it has failed.
BUILD_RECORDS = Path("/var/lib/rnvme")
#: The checkout, or /usr/lib/rnvme once installed. Both have the folders scripts and tools.
PROJECT_ROOT = Path(__file__).parents[2]

#: How to make a machine with Secure Boot trust the key with which DKMS signs.
ENROL_KEY = "run 'sudo mokutil --import /var/lib/dkms/mok.pub', reboot, and choose 'Enroll MOK'"

_REQUIRED_OPTIONS = ("RUST", "BLOCK", "PCI")


@dataclass(frozen=True)
class Finding:
    """One line of the explanation: a requirement that is met or not."""

    is_ok: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok' if self.is_ok else 'NO':4}{self.text}"


def running_release() -> str:
    """Return the release of the running kernel, as `uname -r` prints it."""
    return os.uname().release


def module_field(field: str, module: str = RNVME, kernel: str | None = None) -> str | None:
    """Return a modinfo field, or None if the module is missing from this or the given kernel."""
    with suppress(ToolError):
        return LOCAL.run("modinfo", "-k", kernel or running_release(), f"--field={field}", module)
    return None


def is_built_in(module: str) -> bool:
    """Return whether a module is built into the running kernel."""
    return module_field("filename", module) == "(builtin)"


def _configuration() -> list[str]:
    """Return the lines of the running kernel's .config, or none if it cannot be found."""
    with suppress(OSError):
        return gzip.decompress(Path("/proc/config.gz").read_bytes()).decode().splitlines()
    return read_attribute(Path(f"/boot/config-{running_release()}")).splitlines()


def _kernel() -> list[Finding]:
    text = f"This is Linux {running_release()}. rnvme supports {' and '.join(VERSIONS)}."
    found = [Finding(version_of(running_release()) in VERSIONS, text)]
    configuration = _configuration()
    if not configuration:
        return found
    for option in _REQUIRED_OPTIONS:
        is_on = f"CONFIG_{option}=y" in configuration
        found.append(Finding(is_on, f"CONFIG_{option} is {'on' if is_on else 'off'}."))
    return found


def _missing_module() -> list[Finding]:
    if failure := read_attribute(BUILD_RECORDS / running_release()):
        return [Finding(False, failure)]
    cure = "run 'sudo rnvmectl build', or without the package 'make modules' and 'make install'"
    return [Finding(False, f"rnvme is not installed for this kernel: {cure}.")]


def _installed_module(path: str) -> list[Finding]:
    found = [Finding(True, f"rnvme is installed: {path}")]
    if (built_for := module_field("uts_version")) and built_for != os.uname().version:
        found.append(
            Finding(
                False,
                f"It is for the build {built_for!r} of this kernel, but {os.uname().version!r} is "
                "running: reboot if the kernel was upgraded, or else build rnvme again.",
            )
        )
    wants_signature = read_attribute(Path("/sys/module/module/parameters/sig_enforce")) == "Y"
    lockdown = read_attribute(Path("/sys/kernel/security/lockdown"))
    is_locked_down = bool(lockdown) and "[none]" not in lockdown
    if (wants_signature or is_locked_down) and not is_built_in(RNVME):
        signer = module_field("signer")
        state = f"signed by {signer}, whom it must trust" if signer else "not signed"
        found.append(Finding(bool(signer), f"The kernel wants signatures, and rnvme is {state}."))
    for word in read_attribute(Path("/proc/cmdline")).split():
        name, _, value = word.partition("=")
        if name == "module_blacklist" and RNVME in value.split(","):
            found.append(Finding(False, "The kernel's command line forbids it: module_blacklist."))
    if is_built_in("nvme_core"):
        found.append(Finding(True, "The C driver is built in, so rnvme can only run beside it."))
    return found


def _loaded_module() -> Finding:
    drives = [function.name for function in listing.drives() if driver_of(function) == RNVME]
    return Finding(True, f"rnvme is loaded, and has {', '.join(drives) or 'no drive'}.")


def _installed_path() -> str | None:
    # modinfo takes the filename from depmod's index, even if the file is gone. Asking for the
    # license makes it read the file.
    return module_field("license") and module_field("filename")


def requirements() -> list[Finding]:
    """Return the findings that must all be ok for modprobe to load rnvme."""
    path = _installed_path()
    return [*_kernel(), *(_installed_module(path) if path else _missing_module())]


def require_loadable() -> None:
    """Raise the first requirement that is not met."""
    for finding in requirements():
        if not finding.is_ok:
            raise ToolError(finding.text.removesuffix("."))


def findings() -> list[Finding]:
    """Return the findings that must all be ok for rnvme to run. It may already be loaded."""
    if not RNVME_MODULE.exists():
        return requirements()
    if _installed_path():
        return [*requirements(), _loaded_module()]
    source = Finding(True, "It is not installed: 'make install' would keep it for the next boot.")
    return [*_kernel(), _loaded_module(), source]
