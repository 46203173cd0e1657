# SPDX-License-Identifier: GPL-2.0
"""Making sure that nothing else uses a drive."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from check_drive.disk import Disk
from check_drive.drive import Drive, RefusalError, attribute

# These name the nodes of users that hold no exclusive claim and belong to no process.
_UNCLAIMED = (
    "block/loop*/loop/backing_file",
    "kernel/config/nvmet/subsystems/*/namespaces/*/device_path",
    "kernel/config/nvmet/subsystems/*/passthru/device_path",
)


def _nodes(drive: Drive) -> dict[tuple[int, int], Path]:
    """Return the controller's node and those of its disks and partitions, by type and number."""
    names = [drive.controller.name, *(each.name for each in drive.controller.glob("ng*"))]
    for disk in drive.disks:
        names += [disk.name, disk.name.replace("nvme", "ng")]
        names += [partition.name for partition in disk.glob("nvme*")]
    nodes = (Path("/dev", name) for name in names)
    return {_identity(node): node for node in nodes if node.exists()}


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return stat.S_IFMT(status.st_mode), status.st_rdev


def _refuse_if_open(drive: Drive) -> None:
    nodes = _nodes(drive)
    for process in Path("/proc").glob("[0-9]*"):
        descriptors: list[Path] = []
        # Processes and their files come and go meanwhile.
        with suppress(OSError):
            descriptors = list((process / "fd").iterdir())
        for descriptor in descriptors:
            with suppress(OSError):
                if node := nodes.get(_identity(descriptor)):
                    raise RefusalError(f"process {process.name} has {node} open")
    for file in (file for pattern in _UNCLAIMED for file in Path("/sys").glob(pattern)):
        with suppress(OSError):
            if node := nodes.get(_identity(Path(attribute(file)))):
                raise RefusalError(f"{file.parent} is set up on {node}")


@contextmanager
def claimed(drive: Drive, *, writable: bool) -> Iterator[list[Disk]]:
    """Open every disk exclusively, which also keeps it from being mounted meanwhile."""
    _refuse_if_open(drive)
    flags = (os.O_RDWR if writable else os.O_RDONLY) | os.O_DIRECT | os.O_EXCL
    with ExitStack() as undo:
        disks = []
        for folder in drive.disks:
            try:
                descriptor = os.open(Path("/dev", folder.name), flags)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                raise RefusalError(
                    f"{folder.name} is mounted, or in use for swap, RAID or device mapper"
                ) from None
            undo.callback(os.close, descriptor)
            disks.append(Disk(folder, descriptor))
        yield disks
