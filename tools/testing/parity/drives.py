# SPDX-License-Identifier: GPL-2.0
"""The machine on which the drivers are compared.

The controllers are bound in this order, so the first is nvme0.
"""

import errno

from lab.machine import MIB, PLACEMENT, Controller, Machine, Namespace

#: Reads and writes of this sector fail on nvme0's NSID 7. udev does not probe it for signatures.
BAD_SECTOR = 21504
#: A variable that one drive tries to inject into uevents, with newlines in its strings.
FORGED = "FORGED"

_UUID = "11111111-2222-4333-8444-555555555555"
_NGUID = "0102030405060708090a0b0c0d0e0f10"
_FAULTS = [
    {"event": "read_aio", "iotype": kind, "errno": errno.EIO, "sector": BAD_SECTOR}
    for kind in ("read", "write")
]


def _namespace(nsid: int, block_size: int = 512, **options: object) -> Namespace:
    return Namespace(nsid, 16 * MIB, block_size, {"shared": False, **options})


_ZONES = {"zoned.zone_size": 2 * MIB, "zoned.max_open": 2, "zoned.max_active": 3}
_TWIN = {"serial": "twin", "subsys": "twins"}
_CONTROLLERS = [
    Controller(
        "plain",
        [
            _namespace(1, uuid=_UUID, nguid="f" + _NGUID[1:], eui64=0x1122334455667788),
            _namespace(2, 4096, nguid=_NGUID),
            Namespace(7, 16 * MIB, options={"eui64": 0x0A0B0C0D}, faults=_FAULTS),
            # Extended LBAs, for which both drivers make a disk of size 0.
            _namespace(9, ms=16, mset=1),
        ],
    ),
    # A private namespace with the UUID of another drive's. The driver clears the identifier.
    Controller("copy", [_namespace(1, uuid=_UUID)], {"cmb_size_mb": 16, "mdts": 5}),
    # Two controllers of one NVM subsystem.
    Controller(
        "twin0",
        [
            _namespace(1, shared=True, uuid="9" + _UUID[1:]),
            # A Format with larger blocks loses the last sector, and so changes the disk's size.
            Namespace(2, 16 * MIB + 512, options={"shared": False}),
            # A shared namespace with the NGUID of another drive's. The driver ignores it.
            _namespace(4, shared=True, nguid=_NGUID),
            _namespace(5, shared=True, detached=True),
        ],
        _TWIN,
    ),
    Controller("twin1", [_namespace(3)], _TWIN),
    Controller(
        "hostile",
        [_namespace(1)],
        {"serial": f"é\n{FORGED}=1", "model": f' "/ÿ\n{FORGED}=2\n', "firmware-version": "1\n2"},
    ),
    # Metadata, zones and protection information.
    Controller(
        "special",
        [
            _namespace(1, ms=8),
            _namespace(2, 512, zoned=True, **_ZONES),
            _namespace(3, ms=8, pi=1),
            _namespace(4, 4096, ms=64, pi=3, pif=2),
            _namespace(5, ms=8, pi=2, mset=1),
            _namespace(6, ms=16, pi=1, pil=1, **{"atomic.nawupf": 7}),
        ],
    ),
    Controller("empty", []),
    # Flexible Data Placement.
    Controller("placing", [_namespace(1, 512, **{"fdp.ruhs": "0;2;3"})], {"subsys": "streams"}),
]

MACHINE = Machine(_CONTROLLERS, subsystems={"twins": {}, "streams": PLACEMENT})
ADDRESSES = [f"0000:{bus:02x}:00.0" for bus in range(1, len(_CONTROLLERS) + 1)]

#: The warnings that either driver may log for these drives.
WARNINGS = (
    *("[Dd]uplicate IDs", "may cause data corruption", "VID:.* model:", "[Ss]hared namespace"),
    *("No UUID available", "deprecated NVME_IOCTL_IO_CMD", "resetting controller"),
    *("unsupported format", r"\(sct 0x", r"error, dev nvme0n", "multiple namespaces present"),
    *("failed to register the CMB", "capability attribute has been deprecated"),
    *("another drive's identifiers", "one disk for each path"),
)
