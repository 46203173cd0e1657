// SPDX-License-Identifier: GPL-2.0

//! Opcodes and their names. Admin and I/O commands are numbered apart.

/// Defines the opcodes of one kind of queue, and a function that names them.
macro_rules! opcodes {
    ($($constant:ident = $value:literal, $name:literal;)*) => {
        $(
            #[doc = concat!($name, ".")]
            pub const $constant: u8 = $value;
        )*

        /// Returns the name of `opcode`, for the log.
        pub const fn name(opcode: u8) -> &'static str {
            match opcode {
                $($constant => $name,)*
                _ => "Other",
            }
        }
    };
}

/// The Admin Command Set.
pub mod admin {
    opcodes! {
        DELETE_SQ = 0x00, "Delete I/O Submission Queue";
        CREATE_SQ = 0x01, "Create I/O Submission Queue";
        GET_LOG_PAGE = 0x02, "Get Log Page";
        DELETE_CQ = 0x04, "Delete I/O Completion Queue";
        CREATE_CQ = 0x05, "Create I/O Completion Queue";
        IDENTIFY = 0x06, "Identify";
        ABORT = 0x08, "Abort";
        SET_FEATURES = 0x09, "Set Features";
        GET_FEATURES = 0x0a, "Get Features";
        EVENT_REQUEST = 0x0c, "Asynchronous Event Request";
        NAMESPACE_MANAGEMENT = 0x0d, "Namespace Management";
        FIRMWARE_DOWNLOAD = 0x11, "Firmware Image Download";
        NAMESPACE_ATTACHMENT = 0x15, "Namespace Attachment";
        KEEP_ALIVE = 0x18, "Keep Alive";
        DIRECTIVE_RECEIVE = 0x1a, "Directive Receive";
        DOORBELL_BUFFER_CONFIG = 0x7c, "Doorbell Buffer Config";
        FORMAT_NVM = 0x80, "Format NVM";
        SECURITY_SEND = 0x81, "Security Send";
        SECURITY_RECEIVE = 0x82, "Security Receive";
        SANITIZE = 0x84, "Sanitize";
        GET_LBA_STATUS = 0x86, "Get LBA Status";
    }
}

/// The NVM Command Set, and the Zoned Namespace Command Set on top of it.
pub mod io {
    opcodes! {
        FLUSH = 0x00, "Flush";
        WRITE = 0x01, "Write";
        READ = 0x02, "Read";
        WRITE_UNCORRECTABLE = 0x04, "Write Uncorrectable";
        COMPARE = 0x05, "Compare";
        WRITE_ZEROES = 0x08, "Write Zeroes";
        DATASET_MANAGEMENT = 0x09, "Dataset Management";
        RESERVATION_REGISTER = 0x0d, "Reservation Register";
        RESERVATION_REPORT = 0x0e, "Reservation Report";
        RESERVATION_ACQUIRE = 0x11, "Reservation Acquire";
        IO_MANAGEMENT_RECEIVE = 0x12, "I/O Management Receive";
        RESERVATION_RELEASE = 0x15, "Reservation Release";
        COPY = 0x19, "Copy";
        IO_MANAGEMENT_SEND = 0x1d, "I/O Management Send";
        ZONE_MANAGEMENT_SEND = 0x79, "Zone Management Send";
        ZONE_MANAGEMENT_RECEIVE = 0x7a, "Zone Management Receive";
        ZONE_APPEND = 0x7d, "Zone Append";
    }

    /// Tells whether it is up to the vendor what `opcode` does.
    pub const fn is_vendor_specific(opcode: u8) -> bool {
        opcode >= 0x80
    }
}

/// Returns the name that `opcode` has on `queue`. The admin queue is number 0.
pub const fn name(queue: u16, opcode: u8) -> &'static str {
    match queue {
        0 => admin::name(opcode),
        _ => io::name(opcode),
    }
}
