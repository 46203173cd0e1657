// SPDX-License-Identifier: GPL-2.0

//! Module parameters. Those that the C driver has too have its defaults and meanings.

use kernel::time::Msecs;
use kernel_ext::{
    cpu,
    module_param::Uint,
    module_params, //
};
use nvme_proto::quirks::Parameter;

module_params! {
    module: "rnvme",
    IO_QUEUE_DEPTH: "io_queue_depth" = uint(1024, 2..=4095),
        "Entries in each I/O queue, from 2 to 4095";
    WRITE_QUEUES: "write_queues" = uint(0, 0..=cpu::num_possible()),
        "Queues set aside for writes; with 0, reads and writes share theirs";
    POLL_QUEUES: "poll_queues" = uint(0, 0..=cpu::num_possible()),
        "Queues without an interrupt, for polled I/O";
    SGL_THRESHOLD: "sgl_threshold" = uint(32768, 0..=u32::MAX),
        "Average segment size in bytes from which SGLs are preferred; 0 for never";
    IO_TIMEOUT: "io_timeout" = uint(30, 0..=u32::MAX),
        "Seconds that an I/O command may take";
    ADMIN_TIMEOUT: "admin_timeout" = uint(60, 0..=u32::MAX),
        "Seconds that an admin command may take";
    SHUTDOWN_TIMEOUT: "shutdown_timeout" = uint(5, 0..=u32::MAX),
        "Seconds that a shutdown may take, unless the drive asks for more";
    MAX_RETRIES: "max_retries" = uint(5, 0..=u32::MAX),
        "How often a failed command is sent again";
    QUIRKS: "quirks" = charp(),
        "Quirks to set or clear, as VID:DID:name,^name with a - between devices";
    BESIDE: "beside" = bool(),
        "Leave the usual names to nvme-core, and take only drives named by driver_override";
}

/// What a timeout of zero stands for, as it does in blk-mq.
const DEFAULT_TIMEOUT: Msecs = 30_000;

fn timeout(seconds: &Uint) -> Msecs {
    match seconds.get() {
        0 => DEFAULT_TIMEOUT,
        seconds => seconds.saturating_mul(1000),
    }
}

pub(crate) fn io_timeout() -> Msecs {
    timeout(&IO_TIMEOUT)
}

pub(crate) fn admin_timeout() -> Msecs {
    timeout(&ADMIN_TIMEOUT)
}

pub(crate) fn max_retries() -> u8 {
    MAX_RETRIES.get().try_into().unwrap_or(u8::MAX)
}

pub(crate) fn quirks() -> Parameter<'static> {
    Parameter(QUIRKS.get().to_bytes())
}
