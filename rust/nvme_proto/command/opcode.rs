// SPDX-License-Identifier: GPL-2.0

//! Opcodes and their names. Admin commands and I/O commands have separate sets of opcodes.
//!
//! An opcode can have two names. The driver's own messages use the specification's. The verbose
//! error lines of [`crate::failure`] use the C driver's, because tools match on those lines.

/// What the driver's own messages call an opcode that they have no name for.
const OTHER: &str = "Other";
/// What the verbose error lines call an opcode that they have no name for.
const UNKNOWN: &str = "Unknown";

/// Defines a constant for each opcode of a command set, and the functions that look up its names.
///
/// A row has the constant, its value, its name and, only where that differs, its verbose name.
macro_rules! opcodes {
    ($($constant:ident = $value:literal, $name:expr $(, $verbose:expr)?;)*) => {
        $(
            #[doc = concat!("Opcode ", stringify!($value), ".")]
            pub const $constant: u8 = $value;
        )*

        /// Returns the name of `opcode` in the driver's own messages.
        pub const fn name(opcode: u8) -> &'static str {
            match opcode {
                $($constant => $name,)*
                _ => OTHER,
            }
        }

        /// Returns the name of `opcode` in the verbose error lines.
        pub(crate) const fn verbose_name(opcode: u8) -> &'static str {
            match opcode {
                $($constant => {
                    let [.., last] = [$name $(, $verbose)?];
                    last
                })*
                _ => UNKNOWN,
            }
        }
    };
}

/// The Admin Command Set.
pub mod admin {
    use super::*;

    opcodes! {
        DELETE_SQ = 0x00, "Delete I/O Submission Queue", "Delete SQ";
        CREATE_SQ = 0x01, "Create I/O Submission Queue", "Create SQ";
        GET_LOG_PAGE = 0x02, "Get Log Page";
        DELETE_CQ = 0x04, "Delete I/O Completion Queue", "Delete CQ";
        CREATE_CQ = 0x05, "Create I/O Completion Queue", "Create CQ";
        IDENTIFY = 0x06, "Identify";
        ABORT = 0x08, "Abort", "Abort Command";
        SET_FEATURES = 0x09, "Set Features";
        GET_FEATURES = 0x0a, "Get Features";
        ASYNC_EVENT_REQUEST = 0x0c, "Asynchronous Event Request", "Async Event";
        NAMESPACE_MANAGEMENT = 0x0d, "Namespace Management";
        FIRMWARE_COMMIT = 0x10, OTHER, "Activate Firmware";
        FIRMWARE_DOWNLOAD = 0x11, "Firmware Image Download", "Download Firmware";
        DEVICE_SELF_TEST = 0x14, OTHER, "Device Self Test";
        NAMESPACE_ATTACHMENT = 0x15, "Namespace Attachment", "Namespace Attach";
        KEEP_ALIVE = 0x18, "Keep Alive";
        DIRECTIVE_SEND = 0x19, OTHER, "Directive Send";
        DIRECTIVE_RECEIVE = 0x1a, "Directive Receive";
        VIRTUALIZATION_MANAGEMENT = 0x1c, OTHER, "Virtual Management";
        NVME_MI_SEND = 0x1d, OTHER, "NVMe Send MI";
        NVME_MI_RECEIVE = 0x1e, OTHER, "NVMe Receive MI";
        DOORBELL_BUFFER_CONFIG = 0x7c, "Doorbell Buffer Config";
        FORMAT_NVM = 0x80, "Format NVM";
        SECURITY_SEND = 0x81, "Security Send";
        SECURITY_RECEIVE = 0x82, "Security Receive";
        SANITIZE = 0x84, "Sanitize", "Sanitize NVM";
        GET_LBA_STATUS = 0x86, "Get LBA Status";
    }
}

/// The NVM Command Set, and the Zoned Namespace Command Set that extends it.
pub mod io {
    use super::*;

    opcodes! {
        FLUSH = 0x00, "Flush";
        WRITE = 0x01, "Write";
        READ = 0x02, "Read";
        WRITE_UNCORRECTABLE = 0x04, "Write Uncorrectable";
        COMPARE = 0x05, "Compare";
        WRITE_ZEROES = 0x08, "Write Zeroes";
        DATASET_MANAGEMENT = 0x09, "Dataset Management";
        VERIFY = 0x0c, OTHER, "Verify";
        RESERVATION_REGISTER = 0x0d, "Reservation Register";
        RESERVATION_REPORT = 0x0e, "Reservation Report";
        RESERVATION_ACQUIRE = 0x11, "Reservation Acquire";
        IO_MANAGEMENT_RECEIVE = 0x12, "I/O Management Receive", UNKNOWN;
        RESERVATION_RELEASE = 0x15, "Reservation Release";
        COPY = 0x19, "Copy", UNKNOWN;
        IO_MANAGEMENT_SEND = 0x1d, "I/O Management Send", UNKNOWN;
        ZONE_MANAGEMENT_SEND = 0x79, "Zone Management Send";
        ZONE_MANAGEMENT_RECEIVE = 0x7a, "Zone Management Receive";
        ZONE_APPEND = 0x7d, "Zone Append";
    }

    /// Returns whether `opcode` is in the range that is reserved for vendor-specific I/O commands.
    pub const fn is_vendor_specific(opcode: u8) -> bool {
        opcode >= 0x80
    }
}

/// Returns the name that `opcode` has on queue number `queue`. The admin queue is number 0.
pub const fn name(queue: u16, opcode: u8) -> &'static str {
    match queue {
        0 => admin::name(opcode),
        _ => io::name(opcode),
    }
}
