// SPDX-License-Identifier: GPL-2.0

//! Module parameters. Those that the C driver also has keep its defaults and meanings.

use kernel::time::Msecs;
use kernel_ext::{
    cpu,
    module_param::Uint,
    module_params, //
};
use nvme_proto::{
    arbitration::{
        ArbitrationWeights,
        SqsPerCq, //
    },
    multipath::IoPolicy,
    power::{
        ApstPolicy,
        ApstTier, //
    },
    queue_count::WantedQueues,
    quirks::{
        Parameter,
        Quirks, //
    },
};

module_params! {
    module: "rnvme",
    inherits: ["nvme", "nvme_core"],
    IO_QUEUE_DEPTH: "io_queue_depth" = uint(1024, 2..=4095), Writable,
        "Entries in each I/O queue, from 2 to 4095";
    MAX_QUEUES: "max_queues" = uint(0, 0..=u32::MAX), Writable,
        "The most I/O queues, not counting write and poll queues; 0 for one per CPU";
    WRITE_QUEUES: "write_queues" = uint(0, 0..=cpu::num_possible()), Writable,
        "Queues set aside for writes; with 0, reads and writes share theirs";
    POLL_QUEUES: "poll_queues" = uint(0, 0..=cpu::num_possible()), Writable,
        "Queues without an interrupt, for polled I/O";
    SGL_THRESHOLD: "sgl_threshold" = uint(32768, 0..=u32::MAX), Writable,
        "Average segment size in bytes from which SGLs are preferred; 0 for never";
    IO_TIMEOUT: "io_timeout" = uint(30, 0..=u32::MAX), Writable,
        "Seconds that an I/O command may take";
    ADMIN_TIMEOUT: "admin_timeout" = uint(60, 0..=u32::MAX), Writable,
        "Seconds that an admin command may take";
    SHUTDOWN_TIMEOUT: "shutdown_timeout" = uint(5, 0..=u32::MAX), Writable,
        "Seconds that a shutdown may take, unless the drive asks for more";
    MAX_RETRIES: "max_retries" = uint(5, 0..=u32::MAX), Writable,
        "How often a failed command is sent again";
    USE_THREADED_INTERRUPTS: "use_threaded_interrupts" = int(0), ReadOnly,
        "Complete commands in a thread and not in the interrupt, unless this is 0";
    USE_CMB_SQES: "use_cmb_sqes" = bool(true), ReadOnly,
        "Put submission queues in the drive's own memory, if it offers that";
    MAX_HOST_MEM_SIZE_MB: "max_host_mem_size_mb" = uint(128, 0..=u32::MAX), ReadOnly,
        "MiB of memory that a drive may borrow";
    DEFAULT_PS_MAX_LATENCY_US: "default_ps_max_latency_us" = ulong(100_000), Writable,
        "Microseconds that a new drive may take to wake from idleness; 0 turns APST off";
    FORCE_APST: "force_apst" = bool(false), Writable,
        "Use APST even on a new drive that is known to fail with it";
    APST_PRIMARY_TIMEOUT_MS: "apst_primary_timeout_ms" = ulong(100), Writable,
        "Milliseconds of idleness before the first step down";
    APST_PRIMARY_LATENCY_TOL_US: "apst_primary_latency_tol_us" = ulong(15_000), Writable,
        "Microseconds that entering and leaving the state of the first step may take";
    APST_SECONDARY_TIMEOUT_MS: "apst_secondary_timeout_ms" = ulong(2000), Writable,
        "Milliseconds of idleness before the second step down";
    APST_SECONDARY_LATENCY_TOL_US: "apst_secondary_latency_tol_us" = ulong(100_000), Writable,
        "Microseconds that entering and leaving the state of the second step may take";
    PRIORITIES: "priorities" = bool(false), ReadOnly,
        "Give each ionice class its own submission queues, and mark metadata and swap I/O";
    HIGH_WEIGHT: "high_weight" = uint(16, 1..=256), Writable,
        "Real-time commands that a drive with priorities takes in a round, from 1 to 256";
    MEDIUM_WEIGHT: "medium_weight" = uint(4, 1..=256), Writable,
        "Best-effort commands that it takes in a round, from 1 to 256";
    LOW_WEIGHT: "low_weight" = uint(1, 1..=256), Writable,
        "Idle-class and vendor commands that it takes in a round, from 1 to 256";
    DISABLE_PI_OFFSETS: "disable_pi_offsets" = bool(false), ReadOnly,
        "Ignore protection information that a format puts last in the metadata";
    NOACPI: "noacpi" = bool(false), ReadOnly,
        "Ignore ACPI's wish that drives be shut down for every kind of sleep";
    QUIRKS: "quirks" = charp(), ReadOnly,
        "Quirks to set or clear, as VID:DID:name,^name with a - between devices";
    MULTIPATH: "multipath" = bool(true), ReadOnly,
        "Give a namespace one disk however many controllers it has";
    MULTIPATH_ALWAYS_ON: "multipath_always_on" = bool(false), ReadOnly,
        "Use multipath, and do so even for a drive that has only one controller";
    IOPOLICY: "iopolicy" = choice("numa", IoPolicy::NAMES), Writable,
        "How a new subsystem chooses paths: numa, round-robin or queue-depth";
    BESIDE: "beside" = bool(false), ReadOnly,
        "Leave the usual names to nvme-core; without as_nvme, take drives only by driver_override";
    AS_NVME: "as_nvme" = bool(false), ReadOnly,
        "Take drives only while the stand-in for nvme is loaded, and under its name";
}

/// The timeout that applies if a parameter is zero, as in blk-mq.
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

/// Returns the I/O queues that the parameters ask for, for a controller with `quirks`.
pub(crate) fn wanted_queues(quirks: Quirks) -> WantedQueues {
    WantedQueues {
        cpus: match MAX_QUEUES.get() {
            0 => cpu::num_possible(),
            limit => limit.min(cpu::num_possible()),
        },
        write_queues: WRITE_QUEUES.get(),
        poll_queues: POLL_QUEUES.get(),
        quirks,
    }
}

/// Returns the most I/O queues that the parameters can ask for: a default, a write and a poll queue
/// for each CPU.
pub(crate) fn max_io_queues() -> u32 {
    cpu::num_possible().saturating_mul(3)
}

pub(crate) fn max_retries() -> u8 {
    MAX_RETRIES.get().try_into().unwrap_or(u8::MAX)
}

/// Returns how many submission queues each completion queue should have, given `quirks`.
pub(crate) fn sqs_per_cq(quirks: Quirks) -> SqsPerCq {
    if PRIORITIES.get() && !quirks.contains(Quirks::SHARED_TAGS) {
        SqsPerCq::OnePerPriority
    } else {
        SqsPerCq::One
    }
}

pub(crate) fn weights() -> ArbitrationWeights {
    ArbitrationWeights {
        high: HIGH_WEIGHT.get(),
        medium: MEDIUM_WEIGHT.get(),
        low: LOW_WEIGHT.get(),
    }
}

/// Returns the APST settings, for a drive that may take `max_exit_latency_us` microseconds to wake.
pub(crate) fn apst_policy(max_exit_latency_us: u64) -> ApstPolicy {
    ApstPolicy {
        max_exit_latency_us,
        primary: ApstTier {
            idle_ms: APST_PRIMARY_TIMEOUT_MS.get(),
            total_latency_us: APST_PRIMARY_LATENCY_TOL_US.get(),
        },
        secondary: ApstTier {
            idle_ms: APST_SECONDARY_TIMEOUT_MS.get(),
            total_latency_us: APST_SECONDARY_LATENCY_TOL_US.get(),
        },
    }
}

pub(crate) fn quirks() -> Parameter<'static> {
    Parameter(QUIRKS.get().to_bytes())
}
