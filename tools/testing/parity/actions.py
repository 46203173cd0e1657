# SPDX-License-Identifier: GPL-2.0
"""Observes how a driver responds to ioctls, sysfs writes, failed commands and changes.

Each function leaves the drives as it found them.
"""

import errno
import json
import re
from collections.abc import Callable
from functools import partial

from lab import klog
from lab.guest import Guest
from lab.in_guest.passthrough import PYTHON
from lab.udev import Listener
from parity import Observations
from parity.drives import BAD_SECTOR
from parity.numbering import Numbering

_CONTROLLER = "/sys/class/nvme/nvme0"


def _outcome(action: Callable[[], object]) -> str:
    """Return "ok", or the name of the errno with which an action fails."""
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    return "ok"


def ioctls(guest: Guest, numbering: Numbering) -> Observations:
    """Return the result of each ioctl on each kind of node."""
    # A target is NODE:NSID. These controllers have several namespaces, one and none.
    targets = ["nvme0:1", "nvme1:1", "nvme6:1", f"{numbering.disk(0, 1)}p1:1"]
    # The last two are shared by two controllers, and attached to a subsystem's only one.
    for controller, nsid in ((0, 1), (0, 2), (0, 9), (2, 1), (7, 1)):
        disk = numbering.disk(controller, nsid)
        targets += [f"{disk}:{nsid}", f"{disk.replace('nvme', 'ng')}:{nsid}"]
    script = (*PYTHON, "passthrough.survey")
    nodes = json.loads(guest.run(*script, *(f"/dev/{target}" for target in targets)).stdout)
    return {f"ioctl {node} {call}": text for node in nodes for call, text in nodes[node].items()}


def sysfs_writes(guest: Guest, numbering: Numbering) -> Observations:
    """Write valid and invalid values to sysfs attributes, and return the effect of each write."""
    disk = f"/sys/block/{numbering.disk(0, 1)}"
    booleans, numbers = ("1", "n", "on", "maybe"), ("7", "0x10", "-1")
    values = {
        f"{_CONTROLLER}/admin_timeout": ("12000\n", "0", "soon"),
        f"{_CONTROLLER}/io_timeout": ("12000\n", "0", "soon"),
        f"{_CONTROLLER}/passthru_err_log_enabled": booleans,
        f"{_CONTROLLER}/diag/command_error_count": numbers,
        f"{_CONTROLLER}/diag/reset_count": numbers,
        f"{_CONTROLLER}/hwmon0/temp1_max": ("80499", "80700", "99999999", "hot"),
        f"{_CONTROLLER}/hwmon0/temp1_min": ("-5000", "-999999"),
        "/sys/class/nvme-subsystem/nvme-subsys0/iopolicy": ("round-robin\n", "queue-depth", "num"),
        f"{disk}/passthru_err_log_enabled": booleans,
        f"{disk}/diag/command_error_count": numbers,
        f"{disk}/diag/command_retries_count": numbers,
    }
    shared = f"/sys/block/{numbering.disk(2, 1)}"
    for pattern in ("delayed_removal_secs", "diag/io_*", "multipath/*/diag/multipath_*"):
        values |= dict.fromkeys(guest.glob(f"{shared}/{pattern}"), numbers)
    values[f"{shared}/passthru_err_log_enabled"] = booleans
    seen = {}
    for path, texts in values.items():
        before = guest.read(path)
        for text in texts:
            outcome = _outcome(partial(guest.write, path, text))
            shown = f"{guest.read(path)}, disk timeout {guest.read(f'{disk}/queue/io_timeout')}"
            seen[f"store {path} {text!r}"] = f"{outcome}, reads {shown}"
        guest.write(path, before)
    return seen


def failures(guest: Guest, numbering: Numbering) -> Observations:
    """Make commands fail, and return the log messages, their levels and the error counters."""
    name = numbering.disk(0, 7)
    node, disk = f"/dev/{name}", f"/sys/block/{name}"

    def passthrough() -> None:
        words = [f"--cdw{n}={n}" for n in range(11, 16)]
        identify = ("-O6", "--cdw10=238", "--read", "--data-len=4096")
        guest.run("nvme", "admin-passthru", "/dev/nvme0", *identify, *words, check=False)
        guest.run("nvme", "io-passthru", node, "-n7", "-O126", "--cdw10=10", *words, check=False)

    def logged_passthrough() -> None:
        for folder in (_CONTROLLER, disk):
            guest.write(f"{folder}/passthru_err_log_enabled", "1")
        passthrough()
        for folder in (_CONTROLLER, disk):
            guest.write(f"{folder}/passthru_err_log_enabled", "0")

    steps: dict[str, Callable[[], object]] = {
        "read": lambda: guest.read_direct(node, BAD_SECTOR * 512, 4096),
        "write": lambda: guest.write_direct(node, BAD_SECTOR * 512, bytes(1024)),
        "quiet passthrough": passthrough,
        "logged passthrough": logged_passthrough,
    }
    seen = {}
    for step, action in steps.items():
        guest.log()
        start = len(guest.vm.console)
        seen[f"failure {step}"] = _outcome(action)
        guest.log()
        records = [r for r in klog.parse(guest.vm.console[start:]) if re.search("nvme", r.text)]
        seen[f"failure {step} log"] = "\n".join(f"<{r.level}>{r.text}" for r in records)
        counts = guest.read_all(f"{_CONTROLLER}/diag/*", f"{disk}/diag/command_*")
        seen |= {f"failure {step} {path}": count for path, count in counts.items()}
    return seen


def changes(guest: Guest, numbering: Numbering, listener: Listener) -> Observations:
    """Reset, format, attach and detach, and raise a temperature alarm.

    The uevents that this causes stay in the listener, for the caller to record.
    """
    guest.write(f"{_CONTROLLER}/reset_controller", "1")
    guest.run("nvme", "reset", "/dev/nvme0")
    guest.run("nvme", "reset", "/dev/nvme7")
    seen = {"reset count": guest.read(f"{_CONTROLLER}/diag/reset_count")}

    disk = numbering.disk(2, 2)
    for lbaf in (4, 0):
        # Send a raw Format NVM. 'nvme format' would update the block size itself afterwards, and
        # so hide a driver that does not.
        guest.run("nvme", "admin-passthru", f"/dev/{disk}", "-O128", "-n2", f"--cdw10={lbaf}")
        shown = guest.read_all(f"/sys/block/{disk}/size", f"/sys/block/{disk}/queue/*block_size")
        seen |= {f"format {lbaf} {path}": text for path, text in shown.items()}

    # nvme2 and nvme3 share a subsystem. The commands go to nvme2, so that the driver can learn of
    # the change to nvme3 only from an asynchronous event.
    cntlid = guest.read("/sys/class/nvme/nvme3/cntlid")
    number = 2 if guest.glob("/sys/block/nvme2c3n*") else 3
    for verb, action, last in (("attach", "add", "nvme-generic"), ("detach", "remove", "block")):
        nodes = guest.glob(f"/dev/n[vg]*{number}n*")
        guest.run("nvme", f"{verb}-ns", "/dev/nvme2", "-n5", f"-c{cntlid}")
        listener.wait_for(
            ACTION=action, SUBSYSTEM=last, DEVNAME=_next_node(numbering, number, last)
        )
        seen[f"{verb} nodes"] = str(len(guest.glob(f"/dev/n[vg]*{number}n*")) - len(nodes))

    # Enable temperature events, and set the threshold below the current temperature.
    guest.run("nvme", "set-feature", "/dev/nvme1", "-f11", "-V0x1ff")
    limit = "/sys/class/nvme/nvme1/hwmon1/temp1_max"
    before = guest.read(limit)
    guest.write(limit, "7000")
    listener.wait_for(NVME_AEN="0x020101")
    seen["alarm"] = guest.read(limit.replace("max", "alarm"))
    guest.write(limit, before)
    # The drive masks events of this type until the SMART log page has been read.
    guest.run("nvme", "get-log", "/dev/nvme1", "-i2", "-l512")
    guest.run("nvme", "set-feature", "/dev/nvme1", "-f11", "-V0")
    # After a reset the driver must enable its own choice of events, which ioctls() reads back.
    guest.write("/sys/class/nvme/nvme1/reset_controller", "1")
    return seen


def _next_node(numbering: Numbering, number: int, subsystem: str) -> str:
    """Return the name, with this first number, of the next namespace of nvme2 and nvme3."""
    used = {nsid for name, nsid in numbering.nsids.items() if name.startswith(("nvme2n", "nvme3n"))}
    return f"{'nvme' if subsystem == 'block' else 'ng'}{number}n{len(used) + 1}"
