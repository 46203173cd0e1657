# SPDX-License-Identifier: GPL-2.0
"""Descriptions of a guest's hardware. These are plain values, which `Guest` boots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab.kernel import FLAVOURS
from lab.model import Drive

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

Properties = Mapping[str, object]

#: For a subsystem with Flexible Data Placement. Its namespaces pick handles with "fdp.ruhs".
PLACEMENT: Properties = {"fdp": True, "fdp.nruh": 8, "fdp.nrg": 1, "fdp.runs": 16 * MIB}


@dataclass(frozen=True)
class Namespace:
    """An NVMe namespace, backed by a sparse file."""

    nsid: int = 1
    size: int = 256 * MIB
    block_size: int = 512
    #: Further properties of QEMU's nvme-ns device, such as {"ms": 8}.
    options: Properties = field(default_factory=dict)
    #: Keep no data: QEMU's null-co backend.
    null: bool = False
    #: The inject-error rules of QEMU's blkdebug backend.
    faults: Sequence[Properties] = ()
    #: A file that has its contents, in place of a new one.
    image: Path | None = None


@dataclass(frozen=True)
class Controller:
    """An NVMe controller behind a root port of its own. Its QEMU id is its serial number."""

    serial: str = "lab0"
    namespaces: Sequence[Namespace] = (Namespace(),)
    #: Further properties of QEMU's nvme device, such as {"mqes": 1, "dbcs": False}.
    options: Properties = field(default_factory=dict)
    #: Put the namespaces in a subsystem, which keeps them while the controller is unplugged.
    is_replugged: bool = False


@dataclass(frozen=True)
class Machine:
    """A q35 machine, a virt for arm64 or User-Mode Linux, and the kernel it boots."""

    controllers: Sequence[Controller] = (Controller(),)
    kernel: str = "fast"
    cpus: int = 2
    memory: int = GIB
    #: CPUs and memory are split evenly, and in order, between the nodes.
    numa_nodes: int = 1
    #: A VT-d IOMMU that also remaps interrupts.
    iommu: bool = False
    #: Flush its TLB some time after each unmapping, as distributions do, and not at once.
    is_iommu_lazy: bool = False
    #: Leave kmemleak on, for `leaks.check`, if the kernel has it. It makes a guest much slower.
    kmemleak: bool = False
    cmdline: Sequence[str] = ()
    qemu_args: Sequence[str] = ()
    #: Use QEMU's -icount: emulate even where KVM works, and advance the clock by the instruction.
    icount: bool = False
    #: With `icount`, an instruction takes 2 to this power nanoseconds.
    icount_shift: int = 0
    #: The properties of NVM subsystems, by id. A controller joins one with the option "subsys".
    subsystems: Mapping[str, Properties] = field(default_factory=dict)
    #: Drives that the controller model implements, over vfio-user.
    models: Sequence[Drive] = ()
    #: Read-only file systems, which the guest finds as /dev/vdc or /dev/ubdc, and on.
    images: Sequence[Path] = ()
    #: QEMU's arguments for firmware that boots a system by itself, in place of `kernel`.
    firmware: Sequence[str] = ()

    @property
    def architecture(self) -> str:
        """The kernel's name for the architecture."""
        return FLAVOURS[self.kernel].architecture


def modelled(*drives: Drive, **options: Any) -> Machine:
    """Return a machine that has only modelled drives: these, or one with the default fields."""
    return Machine(controllers=(), models=drives or (Drive(),), **options)
