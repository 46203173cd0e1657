# SPDX-License-Identifier: GPL-2.0
"""The facts that take an action. Each function leaves the drives as it found them."""

import errno
import json
import re
from collections.abc import Callable
from functools import partial

from lab import klog
from lab.guest import Guest
from lab.udev import Listener
from parity import Facts
from parity.drives import BAD_SECTOR
from parity.numbering import Numbering

_CONTROLLER = "/sys/class/nvme/nvme0"


def _outcome(action: Callable[[], object]) -> str:
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    return "ok"


def ioctls(guest: Guest, numbering: Numbering) -> Facts:
    """Return the result of each ioctl on each kind of node."""
    # Controllers with several namespaces, with one and with none.
    targets = ["nvme0:1", "nvme1:1", "nvme6:1", f"{numbering.disk(0, 1)}p1:1"]
    for nsid in (1, 2, 9):
        disk = numbering.disk(0, nsid)
        targets += [f"{disk}:{nsid}", f"{disk.replace('nvme', 'ng')}:{nsid}"]
    script = ("python3", "-I", "-S", "/opt/lab/ioctl_survey.py")
    nodes = json.loads(guest.run(*script, *(f"/dev/{target}" for target in targets)).stdout)
    return {f"ioctl {node} {call}": text for node in nodes for call, text in nodes[node].items()}


def stores(guest: Guest, numbering: Numbering) -> Facts:
    """Return what writing to each attribute that holds a value does."""
    disk = f"/sys/block/{numbering.disk(0, 1)}"
    switch, counter = ("1", "n", "on", "maybe"), ("7", "0x10", "-1")
    values = {
        f"{_CONTROLLER}/admin_timeout": ("12000\n", "0", "soon"),
        f"{_CONTROLLER}/io_timeout": ("12000\n", "0", "soon"),
        f"{_CONTROLLER}/passthru_err_log_enabled": switch,
        f"{_CONTROLLER}/diag/command_error_count": counter,
        f"{_CONTROLLER}/diag/reset_count": counter,
        f"{_CONTROLLER}/hwmon0/temp1_max": ("80499", "80700", "99999999", "hot"),
        f"{_CONTROLLER}/hwmon0/temp1_min": ("-5000", "-999999"),
        "/sys/class/nvme-subsystem/nvme-subsys0/iopolicy": ("round-robin\n", "queue-depth", "num"),
        f"{disk}/passthru_err_log_enabled": switch,
        f"{disk}/diag/command_error_count": counter,
        f"{disk}/diag/command_retries_count": counter,
    }
    facts = {}
    for path, texts in values.items():
        before = guest.read(path)
        for text in texts:
            outcome = _outcome(partial(guest.write, path, text))
            shown = f"{guest.read(path)}, disk timeout {guest.read(f'{disk}/queue/io_timeout')}"
            facts[f"store {path} {text!r}"] = f"{outcome}, reads {shown}"
        guest.write(path, before)
    return facts


def failures(guest: Guest, numbering: Numbering) -> Facts:
    """Return what failed commands log, with its level, and what they count."""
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
    facts = {}
    for step, action in steps.items():
        guest.log()
        start = len(guest.vm.console)
        facts[f"failure {step}"] = _outcome(action)
        guest.log()
        records = [r for r in klog.parse(guest.vm.console[start:]) if re.search("nvme", r.text)]
        facts[f"failure {step} log"] = "\n".join(f"<{r.level}>{r.text}" for r in records)
        counts = guest.read_all(f"{_CONTROLLER}/diag/*", f"{disk}/diag/command_*")
        facts |= {f"failure {step} {path}": count for path, count in counts.items()}
    return facts


def changes(guest: Guest, numbering: Numbering, listener: Listener) -> Facts:
    """Reset, format, attach, detach and overheat. The uevents are the caller's to take."""
    guest.write(f"{_CONTROLLER}/reset_controller", "1")
    guest.run("nvme", "reset", "/dev/nvme0")
    facts = {"reset count": guest.read(f"{_CONTROLLER}/diag/reset_count")}

    disk = numbering.disk(2, 2)
    for lbaf in (4, 0):
        # Not 'nvme format', which goes on to make up for a driver that does nothing.
        guest.run("nvme", "admin-passthru", f"/dev/{disk}", "-O128", "-n2", f"--cdw10={lbaf}")
        shown = guest.read_all(f"/sys/block/{disk}/size", f"/sys/block/{disk}/queue/*block_size")
        facts |= {f"format {lbaf} {path}": text for path, text in shown.items()}

    # Sent through the other twin, so that only an event can tell this one.
    twin = guest.read("/sys/class/nvme/nvme3/cntlid")
    for verb, action, last in (("attach", "add", "nvme-generic"), ("detach", "remove", "block")):
        nodes = guest.glob("/dev/n[vg]*3n*")
        guest.run("nvme", f"{verb}-ns", "/dev/nvme2", "-n5", f"-c{twin}")
        listener.wait_for(ACTION=action, SUBSYSTEM=last, DEVNAME=_newcomer(numbering, last))
        facts[f"{verb} nodes"] = str(len(guest.glob("/dev/n[vg]*3n*")) - len(nodes))

    guest.run("nvme", "set-feature", "/dev/nvme1", "-f11", "-V0x1ff")
    limit = "/sys/class/nvme/nvme1/hwmon1/temp1_max"
    before = guest.read(limit)
    guest.write(limit, "7000")
    listener.wait_for(NVME_AEN="0x020101")
    facts["alarm"] = guest.read(limit.replace("max", "alarm"))
    guest.write(limit, before)
    # Until its log is read, the drive sends no more events of a kind.
    guest.run("nvme", "get-log", "/dev/nvme1", "-i2", "-l512")
    guest.run("nvme", "set-feature", "/dev/nvme1", "-f11", "-V0")
    # Now the driver must choose its events again, and the ioctls will show which.
    guest.write("/sys/class/nvme/nvme1/reset_controller", "1")
    return facts


def _newcomer(numbering: Numbering, subsystem: str) -> str:
    """Return the name that the twins' next namespace gets on the second of them."""
    used = {nsid for name, nsid in numbering.nsids.items() if name.startswith(("nvme2n", "nvme3n"))}
    return f"{'nvme' if subsystem == 'block' else 'ng'}3n{len(used) + 1}"
