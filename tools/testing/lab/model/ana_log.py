# SPDX-License-Identifier: GPL-2.0
"""The layout of the Asymmetric Namespace Access log page."""

import struct
from dataclasses import dataclass, field

_HEADER = struct.Struct("<QH6x")
_DESCRIPTOR = struct.Struct("<IIQB15x")


@dataclass(frozen=True)
class Group:
    """An ANA Group Descriptor."""

    id: int
    state: int
    nsids: list[int] = field(default_factory=list)
    change_count: int = 1
    #: A Number of NSID Values to state in place of the true one.
    claimed_nsids: int | None = None


def pack(*groups: Group, claimed_groups: int | None = None) -> bytes:
    """Return a log for `Model.force_ana_log`. `claimed_groups` replaces the number of groups."""
    log = _HEADER.pack(0, len(groups) if claimed_groups is None else claimed_groups)
    for group in groups:
        count = len(group.nsids) if group.claimed_nsids is None else group.claimed_nsids
        log += _DESCRIPTOR.pack(group.id, count, group.change_count, group.state)
        log += struct.pack(f"<{len(group.nsids)}I", *group.nsids)
    return log


def unpack(log: bytes) -> tuple[int, list[Group]]:
    """Return the change count and the descriptors of a valid log."""
    change_count, group_count = _HEADER.unpack_from(log)
    groups, offset = [], _HEADER.size
    for _ in range(group_count):
        group, count, changes, state = _DESCRIPTOR.unpack_from(log, offset)
        nsids = struct.unpack_from(f"<{count}I", log, offset + _DESCRIPTOR.size)
        groups.append(Group(group, state, list(nsids), changes))
        offset += _DESCRIPTOR.size + 4 * count
    return change_count, groups
