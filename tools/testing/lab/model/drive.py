# SPDX-License-Identifier: GPL-2.0
"""The description of a modelled drive, as plain values. `Model` runs one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from lab.model.faults import Fault

#: Values for fields of an Identify data structure, by their names in the specification, such as
#: {"mdts": 0}. model/src/fields.rs lists the names. The model enforces the limits that they state.
Fields = Mapping[str, int | str | bytes]

#: A delay, in milliseconds, that outlasts any test.
NEVER = 2**32 - 1


@dataclass(frozen=True)
class Pci:
    """The PCI function. Only its ids and its class can change while the guest runs."""

    # No driver has a quirk for these ids.
    vendor: int = 0x1B36
    device: int = 0x0F10
    subsystem_vendor: int = 0x1B36
    subsystem_device: int = 0x1100
    class_code: int = 0x010802
    #: The size of a controller memory buffer for submission queues: 0, or a power of two.
    cmb_size: int = 0
    #: The numbers of MSI-X and MSI vectors. With 0, the function lacks that capability.
    msix: int = 65
    msi: int = 0
    intx: bool = True
    #: Whether the function supports a function level reset.
    flr: bool = True
    #: Where QEMU attaches the function. All drives behind "bridge" share one conventional PCI bus
    #: and one interrupt line.
    behind: Literal["port", "switch", "bridge"] = "port"
    #: QEMU does not wait for the model to handle a write, which therefore arrives a little late.
    #: Turn this off to get exact times in the record, at the price of slow I/O.
    posted_writes: bool = True


@dataclass(frozen=True)
class Cap:
    """The fields of the CAP register, in the register's encoding."""

    mqes: int = 1023
    #: The lower bit of CAP.AMS.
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
    """A namespace, backed by a sparse file. Format NVM can give it blocks of 512 or 4096 bytes."""

    nsid: int = 1
    #: In bytes.
    size: int = 256 << 20
    block_size: int = 512
    #: Overrides for Identify Namespace.
    identify: Fields = field(default_factory=dict)
    uuid: bytes | None = None
    attached: bool = True
    #: The CNTLID of the only controller that it starts attached to, or None for all of them.
    private_to: int | None = None
    #: NSFEAT.VWCNP: the namespace has no volatile write cache. A host sees this from NVMe 2.0 on.
    no_write_cache: bool = False
    #: NSFEAT.RMEDIA. A host sees this from NVMe 2.0 on.
    rotational: bool = False
    #: While this is false, NSTAT reports it, Identify Namespace is all zeroes and I/O fails.
    ready: bool = True
    #: The Command Set Identifier, which is reported if bit 6 of CAP.CSS is set. With `spec.ZONED`
    #: the namespace has zones, which stay empty.
    command_set: int = 0


@dataclass(frozen=True)
class PowerState:
    """A power state descriptor."""

    centiwatts: int = 500
    operational: bool = True
    entry_us: int = 0
    exit_us: int = 0


@dataclass(frozen=True)
class Delays:
    """How long state changes take. No default is zero, so a driver that does not wait is caught."""

    ready_ms: int = 10
    disable_ms: int = 10
    shutdown_ms: int = 10
    #: The time of a firmware activation, during which CSTS.PP is set and no I/O is fetched.
    activation_ms: int = 500


@dataclass(frozen=True)
class Quirks:
    """Restrictions beyond the specification. A driver that ignores one breaks a rule."""

    #: The size of an I/O submission queue entry, whatever CC.IOSQES says.
    io_sqe_size: int = 64
    #: All queues use interrupt vector 0.
    single_vector: bool = False
    #: There is one I/O queue, and its command ids do not collide with those of the admin queue.
    shared_tags: bool = False
    #: The top four bits of each command id are zero.
    skip_cid_gen: bool = False
    #: CSTS is not read for this long after CC.EN is cleared. Use `posted_writes=False` with it.
    delay_before_chk_rdy_ms: int = 0
    #: Every I/O submission queue is created with medium priority.
    medium_prio_sq: bool = False
    #: I/O queues have two slots, and so hold one command.
    qdepth_one: bool = False
    #: The width of DMA addresses.
    address_bits: int = 64
    #: PRP lists and SGL segments are fetched in steps of this size, and must be aligned to it.
    list_alignment: int = 8
    #: Identify is never sent with these CNS values.
    forbidden_cns: Sequence[int] = ()
    #: No read or write crosses a multiple of this many bytes.
    stripe_size: int = 0
    no_write_zeroes: bool = False
    #: Deallocated blocks read as zeroes, and Write Zeroes is never sent.
    deallocate_zeroes: bool = False
    #: The limit on queue sizes that the model enforces in place of CAP.MQES.
    real_mqes: int | None = None
    no_apst: bool = False
    #: APST never targets the deepest power state.
    no_deepest_ps: bool = False
    #: The thresholds of this sensor and of all later ones are never set. Sensor 0 is the composite.
    fixed_thresholds_from: int | None = None


@dataclass(frozen=True)
class RandomFaults:
    """The probabilities of seeded random faults. A drive that has them reports no violations."""

    seed: int
    #: That an Identify data structure or a log page is corrupted.
    data: float = 0.0
    #: That a command's completion is late, repeated, an error, or preceded by a spurious one.
    completions: float = 0.0
    #: That a register read returns a wrong value.
    registers: float = 0.0


@dataclass(frozen=True)
class Drive:
    """A modelled controller. By default it is a consumer drive: no SGLs, no shadow doorbells."""

    serial: str = "lab0"
    namespaces: Sequence[Namespace] = (Namespace(),)
    pci: Pci = Pci()
    version: tuple[int, int] = (1, 4)
    cap: Cap = Cap()
    #: The value of the CRTO register.
    crto: int = 0
    #: What CMBLOC and CMBSZ report, in place of the truth about `Pci.cmb_size`.
    cmb_registers: tuple[int, int] | None = None
    #: Overrides for Identify Controller. model/src/admin/identify.rs has the defaults.
    identify: Fields = field(default_factory=dict)
    #: The fields of Identify CNS 6. With None, a drive before NVMe 2.0 fails that command.
    nvm_identify: Fields | None = None
    #: The power state descriptors. Their number sets NPSS.
    power_states: Sequence[PowerState] = (PowerState(),)
    #: Admin opcodes, each with its entry in the effects log. A listed opcode that the model does
    #: not implement succeeds, and does nothing.
    effects: Sequence[tuple[int, int]] = ()
    #: The numbers of I/O queues that Number of Queues grants.
    submission_queues: int = 64
    completion_queues: int = 64
    #: The vendor-specific I/O opcodes that run a procedure and fetch its reply, as samples/call
    #: uses them. model/src/vendor.rs has the protocol.
    call_opcodes: tuple[int, int] | None = None
    #: Host identifiers have 128 bits rather than 64. Reservation Report must ask for that form.
    extended_host_ids: bool = True
    #: With a password, an Opal drive locks itself at each shutdown. It starts unlocked.
    opal_password: str | None = None
    #: In kelvin: the composite temperature, then each sensor's.
    temperatures: Sequence[int] = (310,)
    #: The Keep Alive Timeout after each reset, if KAS is not zero. Its expiry sets CSTS.CFS.
    saved_keep_alive_ms: int = 0
    #: Track the writes that are not flushed, so that `Model.cut_power` can lose them.
    track_write_cache: bool = False
    #: Abort ends a held command. Without this, Abort aborts nothing.
    obeys_abort: bool = False
    #: MSI interrupts are never delivered. MSI-X and INTx still work.
    broken_msi: bool = False
    #: The state in which the driver finds the controller. In the stuck states it is enabled,
    #: and clearing CC.EN does not stop it. A function level reset helps with "stuck".
    #: With "stuck_until_bus_master", clearing CC.EN works once bus mastering is on.
    #: With "stuck_enabling", it is not ready yet, and loses writes to CC until a function reset.
    start: Literal[
        "disabled",
        "enabled",
        "stuck",
        "stuck_through_flr",
        "stuck_until_bus_master",
        "stuck_enabling",
        "after_subsystem_reset",
    ] = "disabled"
    #: A surprise removal happens when the driver next sets or clears CC.EN.
    removed_at: Literal["enable", "disable"] | None = None
    delays: Delays = Delays()
    quirks: Quirks = Quirks()
    faults: Sequence[Fault] = ()
    random_faults: RandomFaults | None = None
    #: The serial of an earlier drive, whose subsystem this controller joins. It then has that
    #: drive's namespaces, and reports its serial number. `subsystem` describes such controllers.
    joins: str | None = None
