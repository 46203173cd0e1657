# SPDX-License-Identifier: GPL-2.0
"""Why the running kernel can or cannot run rnvme."""

import gzip
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from check_drive.drive import RNVME, RefusalError, attribute, driver_of
from rnvmectl import listing, programs

MODULES = Path("/lib/modules")
HOME = Path(__file__).parents[2]

_SERIES = "7.3"
_OPTIONS = ("RUST", "BLOCK", "PCI")


@dataclass(frozen=True)
class Finding:
    """One thing that rnvme needs."""

    is_fine: bool
    text: str

    def __str__(self) -> str:
        return f"{'ok' if self.is_fine else 'NO':4}{self.text}"


def release() -> str:
    """Return the running kernel's."""
    return os.uname().release


def module_field(field: str, module: str = RNVME, kernel: str | None = None) -> str | None:
    """Return a fact about a kernel's module, or None if it has no such module."""
    with suppress(RefusalError):
        return programs.run("modinfo", "-k", kernel or release(), f"--field={field}", module)
    return None


def is_built_in(module: str) -> bool:
    """Whether a module is part of the running kernel."""
    return module_field("filename", module) == "(builtin)"


def _configuration() -> list[str]:
    with suppress(OSError):
        return gzip.decompress(Path("/proc/config.gz").read_bytes()).decode().splitlines()
    return attribute(Path(f"/boot/config-{release()}")).splitlines()


def _kernel() -> list[Finding]:
    fits = release().startswith(f"{_SERIES}.")
    found = [Finding(fits, f"This is Linux {release()}. rnvme is written for {_SERIES}.")]
    configuration = _configuration()
    for option in _OPTIONS if configuration else ():
        is_on = f"CONFIG_{option}=y" in configuration
        found.append(Finding(is_on, f"CONFIG_{option} is {'on' if is_on else 'off'}."))
    return found


def _missing_module() -> list[Finding]:
    check = [HOME / "scripts/check-kdir.sh", MODULES / release() / "build"]
    result = subprocess.run(check, capture_output=True, text=True, check=False)
    return [
        Finding(False, "rnvme is not installed for this kernel."),
        Finding(not result.returncode, result.stderr.strip() or "It can be built for it."),
    ]


def _installed_module(path: str) -> list[Finding]:
    found = [Finding(True, f"rnvme is installed: {path}")]
    wants_signature = attribute(Path("/sys/module/module/parameters/sig_enforce")) == "Y"
    lockdown = attribute(Path("/sys/kernel/security/lockdown"))
    is_locked_down = bool(lockdown) and "[none]" not in lockdown
    if (wants_signature or is_locked_down) and not is_built_in(RNVME):
        signer = module_field("signer")
        state = f"signed by {signer}, whom it must trust" if signer else "not signed"
        found.append(Finding(bool(signer), f"The kernel wants signatures, and rnvme is {state}."))
    for word in attribute(Path("/proc/cmdline")).split():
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
    # The index alone gives a name, even for a file that is gone.
    return module_field("license") and module_field("filename")


def requirements() -> list[Finding]:
    """Return all that was looked at. modprobe can load rnvme if all of it is fine."""
    path = _installed_path()
    return [*_kernel(), *(_installed_module(path) if path else _missing_module())]


def findings() -> list[Finding]:
    """Return all that was looked at. rnvme runs or can run if all of it is fine."""
    if not Path("/sys/module", RNVME).exists():
        return requirements()
    if _installed_path():
        return [*requirements(), _loaded_module()]
    source = Finding(True, "It is not installed: 'make install' would keep it for the next boot.")
    return [*_kernel(), _loaded_module(), source]
