# SPDX-License-Identifier: GPL-2.0
"""Numbers from the NVMe specification."""

from enum import IntEnum

#: Do Not Retry. This and the next two are bits of a completion's Status field.
DNR = 1 << 14
MORE = 1 << 13
#: The lowest bit of Command Retry Delay. Multiply it by 1, 2 or 3 to select a CRDT.
CRD = 1 << 11

# Status codes, with the code's type in bits 10:8.
INVALID_FIELD = 0x02
INTERNAL_ERROR = 0x06
HOST_ID_INCONSISTENT = 0x18
SANITIZE_IN_PROGRESS = 0x1D
WRITE_PROTECTED = 0x20
NAMESPACE_NOT_READY = 0x82
RESERVATION_CONFLICT = 0x83
UNRECOVERED_READ = 0x281
INTERNAL_PATH_ERROR = 0x300
ANA_PERSISTENT_LOSS = 0x301
ANA_INACCESSIBLE = 0x302
ANA_TRANSITION = 0x303

#: The identifier of the Asymmetric Namespace Access log page.
ANA_LOG = 0x0C
#: Dword 0 of the Asymmetric Namespace Access Change notice.
ANA_NOTICE = 0x0C_03_02

#: CAP.CSS of a controller that supports the NVM command set and other I/O command sets.
COMMAND_SETS = 0x41
#: Command Set Identifiers.
KEY_VALUE, ZONED = 1, 2

#: The usual values of `Drive.call_opcodes`.
CALL, FETCH_REPLY = 0x99, 0x9A

#: Force Unit Access, in dword 12 of a Write.
FUA = 1 << 30


class Admin(IntEnum):
    """Admin opcodes."""

    DELETE_SQ = 0x00
    CREATE_SQ = 0x01
    GET_LOG_PAGE = 0x02
    DELETE_CQ = 0x04
    CREATE_CQ = 0x05
    IDENTIFY = 0x06
    ABORT = 0x08
    SET_FEATURES = 0x09
    ASYNC_EVENT_REQUEST = 0x0C
    FIRMWARE_DOWNLOAD = 0x11
    NAMESPACE_ATTACHMENT = 0x15
    KEEP_ALIVE = 0x18
    DOORBELL_BUFFER_CONFIG = 0x7C
    FORMAT = 0x80
    SECURITY_SEND = 0x81
    SECURITY_RECEIVE = 0x82
    SANITIZE = 0x84


class Io(IntEnum):
    """Opcodes of the NVM command set."""

    FLUSH = 0x00
    WRITE = 0x01
    READ = 0x02
    WRITE_ZEROES = 0x08
    DATASET_MANAGEMENT = 0x09
    RESERVATION_REGISTER = 0x0D
    RESERVATION_REPORT = 0x0E
    RESERVATION_ACQUIRE = 0x11
    RESERVATION_RELEASE = 0x15


class Ana(IntEnum):
    """Asymmetric Namespace Access states."""

    OPTIMIZED = 0x1
    NON_OPTIMIZED = 0x2
    INACCESSIBLE = 0x3
    PERSISTENT_LOSS = 0x4
    CHANGE = 0xF

    @property
    def is_usable(self) -> bool:
        """Whether a controller executes I/O in this state."""
        return self in (Ana.OPTIMIZED, Ana.NON_OPTIMIZED)


class Procedure(IntEnum):
    """The procedures that the model's vendor-specific command can run."""

    ECHO = 0
    CHECKSUM = 1
    FAIL = 2
    HANG = 3


class Priority(IntEnum):
    """The priority classes of submission queues."""

    URGENT = 0
    HIGH = 1
    MEDIUM = 2
    LOW = 3


class Reservation(IntEnum):
    """The types of reservations."""

    WRITE_EXCLUSIVE = 1
    EXCLUSIVE_ACCESS = 2
    WRITE_EXCLUSIVE_REG_ONLY = 3
    EXCLUSIVE_ACCESS_REG_ONLY = 4
    WRITE_EXCLUSIVE_ALL_REGS = 5
    EXCLUSIVE_ACCESS_ALL_REGS = 6


class Feature(IntEnum):
    """Feature identifiers."""

    ARBITRATION = 0x01
    POWER_MANAGEMENT = 0x02
    TEMPERATURE_THRESHOLD = 0x04
    NUMBER_OF_QUEUES = 0x07
    EVENT_CONFIGURATION = 0x0B
    APST = 0x0C
    HOST_MEMORY_BUFFER = 0x0D
    KEEP_ALIVE_TIMER = 0x0F


class Register(IntEnum):
    """Offsets in BAR 0. The high half of a 64-bit register is at its offset plus 4."""

    CAP = 0x00
    VS = 0x08
    CC = 0x14
    CSTS = 0x1C
    NSSR = 0x20
    AQA = 0x24
    ASQ = 0x28
    ACQ = 0x30
    CMBLOC = 0x38
    CMBSZ = 0x3C
    CMBMSC = 0x50
    CRTO = 0x68
    DOORBELLS = 0x1000
