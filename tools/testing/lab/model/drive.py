# SPDX-License-Identifier: GPL-2.0
"""What a modelled drive is like. These are plain values; `Model` runs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from lab.model.faults import Fault

#: Fields of an Identify data structure, under their names in the specification: {"mdts": 0}.
#: The model enforces what they say. model/src/fields.rs lists them.
Fields = Mapping[str, int | str | bytes]

#: A delay that does not end.
NEVER = 2**32 - 1


@dataclass(frozen=True)
class Pci:
    """The PCI function. Only its ids and its class can change while the guest runs."""

    # No driver has a quirk for this.
    vendor: int = 0x1B36
    device: int = 0x0F10
    subsystem_vendor: int = 0x1B36
    subsystem_device: int = 0x1100
    class_code: int = 0x010802
    #: A controller memory buffer for submission queues, which fills BAR 2.
    cmb_size: int = 0
    #: The number of vectors, or 0 for no such capability.
    msix: int = 65
    msi: int = 0
    intx: bool = True
    flr: bool = True
    #: All drives behind "bridge" share one conventional PCI bus, and one interrupt line.
    behind: Literal["port", "switch", "bridge"] = "port"
    #: The model sees a posted write a little late. Without them its times are exact, and I/O slow.
    posted_writes: bool = True


@dataclass(frozen=True)
class Cap:
    """The fields of CAP, as the register has them."""

    mqes: int = 1023
    #: The lower bit of AMS.
    weighted_round_robin: bool = False
    to: int = 60
    dstrd: int = 0
    nssrs: bool = False
    css: int = 1
    mpsmin: int = 0
    cmbs: bool = False
    crms: int = 0


@dataclass(frozen=True)
class Namespace:
    """A namespace, backed by a sparse file. It can be formatted to blocks of 512 or 4096."""

    nsid: int = 1
    size: int = 256 << 20
    block_size: int = 512
    identify: Fields = field(default_factory=dict)
    uuid: bytes | None = None
    attached: bool = True
    #: Opts out of the volatile write cache, which takes NVMe 2.0.
    no_write_cache: bool = False
    #: This too shows only from NVMe 2.0 on.
    rotational: bool = False
    #: Until it is, NSTAT says so, Identify Namespace is all zeroes and I/O fails.
    ready: bool = True
    #: The CSI, which shows with bit 6 of CAP.CSS. With 2 it has zones, which stay empty.
    command_set: int = 0


@dataclass(frozen=True)
class PowerState:
    """A power state descriptor."""

    operational: bool = True
    entry_us: int = 0
    exit_us: int = 0


@dataclass(frozen=True)
class Delays:
    """How long the drive takes. None is zero, so that a driver which does not wait is caught."""

    ready_ms: int = 10
    disable_ms: int = 10
    shutdown_ms: int = 10
    #: CSTS.PP is set for this long, and no I/O is fetched.
    activation_ms: int = 500


@dataclass(frozen=True)
class Quirks:
    """What a drive with quirks needs. A driver that does otherwise breaks a rule."""

    io_sqe_size: int = 64
    single_vector: bool = False
    #: One I/O queue, whose ids are not those of the admin queue.
    shared_tags: bool = False
    #: The top four bits of each command id are zero.
    skip_cid_gen: bool = False
    #: No read of CSTS for this long after CC.EN is cleared. See Pci.posted_writes.
    delay_before_chk_rdy_ms: int = 0
    medium_prio_sq: bool = False
    #: I/O rings have two slots.
    qdepth_one: bool = False
    address_bits: int = 64
    #: PRP lists and SGL segments are fetched in steps of this size, and must be aligned to it.
    list_alignment: int = 8
    forbidden_cns: Sequence[int] = ()
    #: No read or write crosses a multiple of this many bytes.
    stripe_size: int = 0
    no_write_zeroes: bool = False
    #: Deallocating writes zeroes, and is the only way to.
    deallocate_zeroes: bool = False
    #: The limit that holds, whatever CAP.MQES says.
    real_mqes: int | None = None
    no_apst: bool = False
    no_deepest_ps: bool = False
    #: The thresholds of this sensor and all after it are never set. The composite one is 0.
    fixed_thresholds_from: int | None = None


@dataclass(frozen=True)
class RandomFaults:
    """Seeded lies, each with its probability. A drive that lies reports no violations."""

    seed: int
    #: For each Identify data structure and log page.
    data: float = 0.0
    #: For each command: its completion is late, repeated, an error, or follows a wrong id.
    completions: float = 0.0
    #: For each read of a register.
    registers: float = 0.0


@dataclass(frozen=True)
class Drive:
    """A modelled controller. By default it is a consumer drive: no SGLs, no shadow doorbells."""

    serial: str = "lab0"
    namespaces: Sequence[Namespace] = (Namespace(),)
    pci: Pci = Pci()
    version: tuple[int, int] = (1, 4)
    cap: Cap = Cap()
    crto: int = 0
    #: Identify Controller. model/src/admin/identify.rs has the defaults.
    identify: Fields = field(default_factory=dict)
    #: Identify CNS 6. With None, a drive before NVMe 2.0 refuses it.
    nvm_identify: Fields | None = None
    #: These also set NPSS.
    power_states: Sequence[PowerState] = (PowerState(),)
    #: Admin opcodes and their entries in the effects log. An unknown one succeeds, doing nothing.
    effects: Sequence[tuple[int, int]] = ()
    #: What Number of Queues grants.
    submission_queues: int = 64
    completion_queues: int = 64
    #: The vendor's I/O opcodes that make a call and fetch its reply. See Documentation/model.rst.
    call_opcodes: tuple[int, int] | None = None
    #: Host identifiers have 128 bits and not 64, which decides the form of a Reservation Report.
    extended_host_ids: bool = True
    #: With a password, an Opal drive locks itself at each shutdown. It is plugged in unlocked.
    opal_password: str | None = None
    #: In kelvin: the composite temperature, then each sensor's.
    temperatures: Sequence[int] = (310,)
    #: The Keep Alive Timeout after each reset, for a drive with a "kas". Its expiry is fatal.
    saved_keep_alive_ms: int = 0
    #: Keep track of what is not flushed, so that `Model.cut_power` can lose it.
    track_write_cache: bool = False
    #: Abort ends a held command. Otherwise it does nothing.
    obeys_abort: bool = False
    #: Plain MSI never fires.
    broken_msi: bool = False
    #: How the driver finds it. "stuck" is enabled, and only a function level reset clears RDY.
    #: The other two stuck states ignore that reset too.
    start: Literal[
        "disabled",
        "enabled",
        "stuck",
        "stuck_through_flr",
        "stuck_until_bus_master",
        "after_subsystem_reset",
    ] = "disabled"
    #: It falls off the bus when CC.EN next changes in this way.
    removed_at: Literal["enable", "disable"] | None = None
    delays: Delays = Delays()
    quirks: Quirks = Quirks()
    faults: Sequence[Fault] = ()
    random_faults: RandomFaults | None = None
