# SPDX-License-Identifier: GPL-2.0
"""Descriptions of a subsystem with several controllers, and of its namespaces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lab.model.drive import Drive, Fields, Namespace

# CMIC says that the subsystem has several ports and several controllers.
_SYMMETRIC: Fields = {"cmic": 0b0011}
_ASYMMETRIC: Fields = {
    "cmic": 0b1011,
    # The ANA change notice, besides the model's usual two.
    "oaes": 0xB00,
    "anatt": 60,
    # All five states are reported, and an attached namespace can change its group.
    "anacap": 0x1F,
    "anagrpmax": 8,
    "nanagrpid": 4,
    "mnan": 8,
}


def _namespace(nsid: int, identify: Fields, fields: dict[str, Any]) -> Namespace:
    # A host needs an identifier to recognize one namespace behind two controllers.
    identify = {"nguid": b"model" + nsid.to_bytes(11), **identify, **fields.pop("identify", {})}
    return Namespace(nsid, identify=identify, **fields)


def shared(nsid: int = 1, group: int = 1, **fields: Any) -> Namespace:
    """Return a namespace in an ANA group, attached to every controller. Without ANA, pass 0."""
    return _namespace(nsid, {"nmic": 1, "anagrpid": group}, fields)


def private(nsid: int, cntlid: int, group: int = 1, **fields: Any) -> Namespace:
    """Return a namespace that can be attached to only one controller at a time."""
    return _namespace(nsid, {"anagrpid": group}, {"private_to": cntlid, **fields})


def subsystem(
    count: int = 2, *, ana: bool = True, namespaces: Sequence[Namespace] = (), **fields: Any
) -> list[Drive]:
    """Return the controllers lab0, lab1 and on of one subsystem, with CNTLIDs from 1.

    Each has these fields of `Drive`. By default they share one namespace.
    """
    first = Drive(namespaces=namespaces or (shared(group=int(ana)),), **fields)
    identify = {**(_ASYMMETRIC if ana else _SYMMETRIC), **first.identify}
    return [
        replace(
            first,
            serial=f"lab{index}",
            joins="lab0" if index else None,
            identify={"cntlid": index + 1, **identify},
        )
        for index in range(count)
    ]
