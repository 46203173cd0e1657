# SPDX-License-Identifier: GPL-2.0
"""Makes sure that nothing else uses a drive before a tool unbinds it or writes to it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from common.cli import ToolError
from common.drive import Drive, read_attribute

# Loop devices and NVMe targets use a node without O_EXCL, and no process has it open for them.
# These files under /sys hold the paths of their nodes.
_IN_KERNEL_USERS = (
    "block/loop*/loop/backing_file",
    "kernel/config/nvmet/subsystems/*/namespaces/*/device_path",
    "kernel/config/nvmet/subsystems/*/passthru/device_path",
)


class InUseError(ToolError):
    """Something else uses the drive."""


def _device_id(path: Path) -> tuple[int, int]:
    """Return a node's file type and device number, which identify it under any path."""
    status = path.stat()
    return stat.S_IFMT(status.st_mode), status.st_rdev


def _nodes(drive: Drive) -> dict[tuple[int, int], Path]:
    """Return the drive's controller, generic, disk and partition nodes, by _device_id()."""
    names = [drive.controller.name, *(each.name for each in drive.controller.glob("ng*"))]
    for disk in drive.disks:
        names += [disk.name, disk.name.replace("nvme", "ng")]
        names += [partition.name for partition in disk.glob("nvme*")]
    nodes = (Path("/dev", name) for name in names)
    return {_device_id(node): node for node in nodes if node.exists()}


def _require_no_open_node(drive: Drive) -> None:
    """Raise if the drive has a user that opening it with O_EXCL would not detect."""
    nodes = _nodes(drive)
    # Errors are ignored throughout, because processes and files may vanish during the search.
    for process in Path("/proc").glob("[0-9]*"):
        descriptors: list[Path] = []
        with suppress(OSError):
            descriptors = list((process / "fd").iterdir())
        for descriptor in descriptors:
            with suppress(OSError):
                if node := nodes.get(_device_id(descriptor)):
                    raise InUseError(f"process {process.name} has {node} open")
    for pattern in _IN_KERNEL_USERS:
        for file in Path("/sys").glob(pattern):
            with suppress(OSError):
                if node := nodes.get(_device_id(Path(read_attribute(file)))):
                    raise InUseError(f"{file.parent} is set up on {node}")


@contextmanager
def open_disks(drive: Drive, *, writable: bool) -> Iterator[dict[Path, int]]:
    """Open all of a drive's disks for direct I/O, and yield their descriptors by sysfs folder.

    This raises if the drive is in use. The disks are opened with O_EXCL, so they cannot be
    mounted until the with block ends.
    """
    _require_no_open_node(drive)
    flags = (os.O_RDWR if writable else os.O_RDONLY) | os.O_DIRECT | os.O_EXCL
    with ExitStack() as cleanup:
        descriptors = {}
        for folder in drive.disks:
            try:
                descriptors[folder] = os.open(Path("/dev", folder.name), flags)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                raise InUseError(
                    f"{folder.name} is mounted, or in use for swap, RAID or device mapper"
                ) from None
            cleanup.callback(os.close, descriptors[folder])
        yield descriptors
