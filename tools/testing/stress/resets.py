# SPDX-License-Identifier: GPL-2.0
"""Resets that a user or the PCI core asks for."""

from stress.rig import Rig

# The bits of PCIe's Uncorrectable Error Status, with the severities that they have by default.
_POISONED_TLP = 1 << 12
_DATA_LINK_PROTOCOL = 1 << 4


def reset(rig: Rig) -> None:
    """Reset every controller through sysfs, all at once."""
    first, *others = (f"{rig.driver.controller(s)}/reset_controller" for s in rig.serials)
    with rig.unnoticed(), rig.resets("requested", len(rig.serials)):
        jobs = [rig.guest.start("sh", "-c", 'echo 1 >"$0"', path) for path in others]
        rig.guest.write(first, "1")
        for job in jobs:
            job.wait()


def flr(rig: Rig) -> None:
    """Have the PCI core reset the function."""
    rig.guest.write(f"{rig.function}/reset_method", "flr")
    with rig.unnoticed(), rig.resets("PCI reset"):
        rig.guest.write(f"{rig.function}/reset", "1")


def _aer(rig: Rig, error: int, severity: str) -> None:
    """QEMU's controller has no AER capability, so its root port reports the error."""
    rig.guest.expect_log(f"pcieport {rig.port}", "reset: PCI error", "error detected")
    with rig.until_logged(rf"(?s)severity=Uncorrectable \({severity}\).*device recovery \w+\s"):
        answer = rig.guest.vm.human_monitor(f"pcie_aer_inject_error port0 {error}")
        assert answer.startswith("OK"), answer
    assert not any("recovery failed" in line for line in rig.guest.log())


def aer_nonfatal(rig: Rig) -> None:
    """Report a PCIe error that leaves the link working."""
    with rig.unnoticed(), rig.resets("", 0):
        _aer(rig, _POISONED_TLP, "Non-Fatal")


def aer_fatal(rig: Rig) -> None:
    """Report a PCIe error that takes a reset of the link."""
    with rig.unnoticed(), rig.resets("PCI error"):
        _aer(rig, _DATA_LINK_PROTOCOL, "Fatal")
