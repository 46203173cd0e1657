# SPDX-License-Identifier: GPL-2.0
"""Fuzz ioctls, SQEs and sysfs writes while the controller is reset and unbound.

The seed fixes what each worker sends. How the workers interleave is up to the
scheduler, so a failure may need several runs to come back.
"""

import argparse
import dataclasses
import json
import random
import sys
import time
from collections import Counter
from contextlib import suppress

from lab import kernel, leaks, passthrough, progress, workloads
from lab.drivers import Driver
from lab.errors import LabError
from lab.guest import Guest
from lab.in_guest.passthrough import PYTHON
from lab.in_guest.passthrough.abi import Request
from lab.in_guest.passthrough.generate import NSIDS
from lab.machine import MIB, Controller, Machine, Namespace

MACHINE = Machine(
    [Controller(namespaces=[Namespace(nsid, 16 * MIB) for nsid in NSIDS])],
    kernel="debug",
    iommu=True,
    kmemleak=True,
)

_ROUND_SECONDS = 1800
# How many further rounds may run after the time is up, while required outcomes are missing.
_SPARE_ROUNDS = 5

_OUTCOMES = ("ok", "status", "errno")
_WAYS = ("fixed", "fixed, vectored", "polled", "32-bit", "unprivileged")
#: The outcomes that a run must have seen for each kind of ioctl or event, or else it fails.
_REQUIRED = {
    **dict.fromkeys((*(request.name for request in Request), *_WAYS), _OUTCOMES),
    **dict.fromkeys(("ID", "RESCAN"), ("ok",)),
    # Most of a worker's resets are refused, and QEMU has no subsystem reset.
    **dict.fromkeys(("RESET", "SUBSYS_RESET", "unknown", "removed node"), ("errno",)),
    # The C driver does not implement this ioctl, and must pass too.
    "SUBMIT_IO32": ("errno",),
    "sysfs": ("ok", "errno"),
    **dict.fromkeys(("pread", "reset", "unbind", "kill"), ("ok",)),
}

# The warnings that fuzzing provokes from a correct driver.
_PROVOKED = (
    r"nsid \(\d+\) in cmd does not match",
    "NVME_IOCTL_IO_CMD",
    "resetting controller",
    r"QID \d+ timeout",
    r"lost an interrupt on queue \d+: completion polled",
    r"(aborting|reset): timeout of",
    # During an unbind there is no reset to end a command that was given too little time.
    "giving up the controller: timeout of|timeout, disable controller",
    r"namespace \d+(: unsupported format| has changed| is gone)",
    "Abort status",
    # A scan or a first reading of the sensors that a reset cuts short.
    r"cannot show temperatures: Error\(125\)",
    r"Identify (namespace|NS List|Descriptors) failed",
    # Failed commands, and the block layer's view of them.
    r"nvme\d+(n\d+)?: .*\(sct 0x",
    r"error, dev nvme\d+n\d+",
    r"Buffer I/O error on dev nvme",
    "unable to read partition table",
    "callbacks suppressed",
    # A transfer beyond its PRPs. A fault at any other address is never excused.
    r"DMAR: DRHD: handling fault status",
    r"DMAR: .* fault addr 0x0 ",
)


def missing(counts: Counter[str]) -> list[str]:
    """Return the required outcomes that have not been seen."""
    wanted = (f"{kind}/{outcome}" for kind, outcomes in _REQUIRED.items() for outcome in outcomes)
    return [name for name in wanted if not counts[name]]


def table(counts: Counter[str]) -> str:
    """Return a table with a row for each kind of ioctl or event."""
    rows: list[tuple[str, ...]] = [("", *_OUTCOMES)]
    rows += [(kind, *(f"{counts[f'{kind}/{o}']:,}" for o in _OUTCOMES)) for kind in _REQUIRED]
    return "\n".join(f"{kind:16}" + "".join(f"{n:>10}" for n in cells) for kind, *cells in rows)


def _round(driver: Driver, address: str, seed: str) -> Counter[str]:
    guest = driver.guest
    guest.set_timeout(_ROUND_SECONDS)
    guest.allow_warnings(*_PROVOKED)
    passthrough.expect_resets(driver)
    with guest.vm.trace("pci_nvme_mmio_start_success") as starts:
        output = guest.run(*PYTHON, "passthrough.fuzz", driver.name, address, seed).stdout
    guest.check_log()
    counts = Counter[str](json.loads(output))
    if len(starts) < counts["reset/ok"] + counts["unbind/ok"]:
        raise LabError(f"The controller was enabled only {len(starts)} times:\n{table(counts)}")
    return counts


def _check_the_disk(driver: Driver, address: str) -> None:
    """Undo what root may legitimately have done to the drive, and use it."""
    guest = driver.guest
    guest.allow_warnings(*_PROVOKED)
    with suppress(OSError):
        driver.unbind(address)
    driver.bind(address)
    guest.vm.wait_until(
        lambda: "live" in guest.read_all("/sys/class/nvme/*/state").values(), "live"
    )
    node = f"/dev/{driver.controller().split('/')[-1]}"
    for nsid in NSIDS:
        guest.run("nvme", "attach-ns", node, f"-n{nsid}", "-c0", check=False)
        # Error Recovery: reading a block that was never written is no error.
        guest.run("nvme", "set-feature", node, f"-n{nsid}", "--feature-id=5", "--value=0")
        # Format NVM: 512-byte blocks and no metadata.
        guest.run("nvme", "admin-passthru", node, "--opcode=0x80", f"-n{nsid}")
    disks = [driver.wait_for_disk(nsid=nsid) for nsid in NSIDS]
    guest.check_log()
    workloads.exercise(guest, *disks)


def run(guest: Guest, seed: int, minutes: float) -> None:
    """Fuzz for at least one round and this long, then check what is left."""
    driver = Driver(guest)
    driver.load(poll_queues=1)
    address = driver.pci_address()
    counts, rounds, spare_rounds = Counter[str](), 0, _SPARE_ROUNDS
    end = time.monotonic() + 60 * minutes
    while True:
        if time.monotonic() >= end:
            if not missing(counts) or not spare_rounds:
                break
            spare_rounds -= 1
        rounds += 1
        progress.say(f"fuzzing {driver.name}: seed {seed}, round {rounds}")
        counts += _round(driver, address, f"{seed}/{rounds}")
    print(f"seed {seed}, {rounds} rounds", table(counts), sep="\n", flush=True)
    if missing(counts):
        raise LabError(f"The fuzzer never saw: {'; '.join(missing(counts))}.")

    guest.set_timeout(_ROUND_SECONDS)
    _check_the_disk(driver, address)
    passthrough.unload(driver)
    leaks.check(guest)


def _main() -> None:
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--kernel", choices=kernel.DISTURBABLE, default=MACHINE.kernel)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=random.getrandbits(32))
    options = parser.parse_args()
    with Guest(dataclasses.replace(MACHINE, kernel=options.kernel)) as guest:
        run(guest, options.seed, options.minutes)
    print("The disks work, the log is clean and nothing has leaked.")


if __name__ == "__main__":
    try:
        _main()
    except LabError as error:
        progress.say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
