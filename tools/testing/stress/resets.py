# SPDX-License-Identifier: GPL-2.0
"""Disturbances in which a user or the PCI core asks for a reset."""

from stress.harness import Harness

# Bits of AER's Uncorrectable Error Status. By default the first is non-fatal and the second fatal.
_POISONED_TLP = 1 << 12
_DATA_LINK_PROTOCOL = 1 << 4


def reset(harness: Harness) -> None:
    """Reset every controller through sysfs, all at once."""
    first, *others = (f"{harness.driver.controller(s)}/reset_controller" for s in harness.serials)
    with harness.expect_io_continues(), harness.expect_resets("requested", len(harness.serials)):
        jobs = [harness.guest.start("sh", "-c", 'echo 1 >"$0"', path) for path in others]
        harness.guest.write(first, "1")
        for job in jobs:
            job.wait()


def flr(harness: Harness) -> None:
    """Make the PCI core do a Function Level Reset."""
    harness.guest.write(f"{harness.pci_sysfs}/reset_method", "flr")
    with harness.expect_io_continues(), harness.expect_resets("PCI reset"):
        harness.guest.write(f"{harness.pci_sysfs}/reset", "1")


def _inject_aer_error(harness: Harness, error: int, severity: str) -> None:
    """Inject an error at the root port, since QEMU's controller has no AER capability."""
    harness.guest.allow_warnings(
        f"pcieport {harness.root_port}", "reset: PCI error", "error detected"
    )
    with harness.expect_message(
        rf"(?s)severity=Uncorrectable \({severity}\).*device recovery \w+\s"
    ):
        answer = harness.guest.vm.human_monitor(f"pcie_aer_inject_error port0 {error}")
        assert answer.startswith("OK"), answer
    assert not any("recovery failed" in line for line in harness.guest.log())


def aer_nonfatal(harness: Harness) -> None:
    """Report a PCIe error that leaves the link working."""
    with harness.expect_io_continues(), harness.expect_no_reset():
        _inject_aer_error(harness, _POISONED_TLP, "Non-Fatal")


def aer_fatal(harness: Harness) -> None:
    """Report a PCIe error whose recovery resets the link."""
    with harness.expect_io_continues(), harness.expect_resets("PCI error"):
        _inject_aer_error(harness, _DATA_LINK_PROTOCOL, "Fatal")
