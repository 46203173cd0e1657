# SPDX-License-Identifier: GPL-2.0
"""Installing rnvme in a guest with `make install`, as a user would."""

import subprocess
import tempfile
from pathlib import Path

from lab import kernel, module, overlay
from lab.guest import Guest

_ARCHIVE = "/tmp/installed.tar"


def install(guest: Guest) -> None:
    """Replace the lab's own module and settings with what `make install` writes."""
    built = kernel.ensure(guest.machine.kernel)
    if guest.glob("/usr/sbin/rnvmectl"):
        return
    with tempfile.TemporaryDirectory() as root:
        module.install(built, Path(root))
        overlay.compile_python(Path(root), "usr/lib/rnvme")
        # Leave out depmod's index, which lacks the guest's other modules.
        index = "--exclude=lib/modules/*/modules.*"
        pack = ["tar", "-cC", root, "--owner=0", "--group=0", index, "usr", "lib"]
        guest.write(_ARCHIVE, subprocess.check_output(pack))
    guest.run("rm", "/etc/modprobe.d/lab.conf", f"/lib/modules/{built.release}/rnvme.ko")
    guest.run("tar", "-xf", _ARCHIVE, "-C", "/", "--keep-directory-symlink")
    guest.run("depmod")


def driver_of(guest: Guest, address: str) -> str:
    """Return the driver of a PCI function: rnvme, even if it is registered as nvme."""
    function = f"/sys/bus/pci/devices/{address}"
    if guest.glob(f"{function}/*nvme/nvme*/last_reset_cause"):
        return module.RNVME
    return guest.realpath(f"{function}/driver").rpartition("/")[2]


def loaded_modules(guest: Guest) -> list[str]:
    """Return which of rnvme and the C driver's two modules, or their stand-ins, are loaded."""
    return [name for name in ("nvme", "nvme_core", "rnvme") if guest.glob(f"/sys/module/{name}")]
