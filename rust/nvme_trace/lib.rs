// SPDX-License-Identifier: GPL-2.0

//! Rust wrappers for the tracepoints of the `nvme` trace system, which `events.h` defines.
//!
//! A wrapper that takes a closure calls it only while its tracepoint is enabled. A disabled
//! tracepoint costs one no-op instruction, and nothing in a kernel without tracepoints.

#![deny(clippy::multiple_unsafe_ops_per_block)]
#![cfg_attr(not(CONFIG_TRACEPOINTS), allow(dead_code, unused_variables))]

/// The `disk_name` of a `struct gendisk`.
pub type DiskName = [u8; kernel::bindings::DISK_NAME_LEN as usize];

/// The controller, disk, queue and identifier of a traced command.
pub struct CommandSource {
    /// The controller's instance number: the C in `nvmeC`.
    pub controller: u32,
    /// The disk's name, padded with NUL. It is empty if the command is not for a disk.
    pub disk: DiskName,
    /// The command's queue. The admin queue is number 0.
    pub queue: u16,
    /// The Command Identifier (CID).
    pub id: u16,
}

/// The fields of the `nvme_setup_cmd` event.
pub struct Submission {
    /// Which command this is.
    pub source: CommandSource,
    /// Whether the command has a metadata buffer.
    pub has_metadata: bool,
    /// The 64 bytes of the submission queue entry.
    pub words: [u64; 8],
}

/// The fields of the `nvme_complete_rq` event.
pub struct Completion {
    /// Which command this is.
    pub source: CommandSource,
    /// Dwords 0 and 1 of the completion queue entry.
    pub result: u64,
    /// How many times the command has been retried.
    pub retries: u8,
    /// Whether the driver cancelled the command.
    pub is_cancelled: bool,
    /// Whether it is a passthrough command from user space.
    pub is_from_user: bool,
    /// The Status field, without the phase tag.
    pub status: u16,
}

#[cfg(CONFIG_TRACEPOINTS)]
mod c {
    use kernel::bindings::tracepoint;

    #[allow(improper_ctypes)]
    extern "C" {
        pub(crate) static __tracepoint_nvme_setup_cmd: tracepoint;
        pub(crate) static __tracepoint_nvme_complete_rq: tracepoint;
        pub(crate) static __tracepoint_nvme_async_event: tracepoint;

        pub(crate) fn rust_do_trace_nvme_setup_cmd(
            ctrl_id: u32,
            disk: *const super::DiskName,
            qid: u16,
            cid: u16,
            metadata: bool,
            command: *const [u64; 8],
        );
        pub(crate) fn rust_do_trace_nvme_complete_rq(
            ctrl_id: u32,
            disk: *const super::DiskName,
            qid: u16,
            cid: u16,
            result: u64,
            retries: u8,
            flags: u8,
            status: u16,
        );
        pub(crate) fn rust_do_trace_nvme_async_event(ctrl_id: u32, result: u32);
    }
}

#[cfg(CONFIG_TRACEPOINTS)]
macro_rules! is_enabled {
    ($point:path) => {{
        #[allow(
            clippy::multiple_unsafe_ops_per_block,
            reason = "the kernel's macro has two"
        )]
        let is_enabled =
            // SAFETY: Each caller names a `struct tracepoint` that `events.c` defines, and the
            // `key` field of that structure is a static key.
            unsafe { kernel::static_branch_unlikely!($point, kernel::bindings::tracepoint, key) };
        is_enabled
    }};
}

/// Emits `nvme_setup_cmd` for a command that is being submitted.
#[inline(always)]
pub fn setup_cmd(fields: impl FnOnce() -> Submission) {
    #[cfg(CONFIG_TRACEPOINTS)]
    if is_enabled!(c::__tracepoint_nvme_setup_cmd) {
        let event = fields();
        let CommandSource {
            controller,
            disk,
            queue,
            id,
        } = event.source;
        // SAFETY: The pointers come from references to a whole name, and to 64 bytes with 8-byte
        // alignment, which is the layout of `struct nvme_common_command`. The tracepoint only reads
        // them, and only during the call.
        unsafe {
            c::rust_do_trace_nvme_setup_cmd(
                controller,
                &disk,
                queue,
                id,
                event.has_metadata,
                &event.words,
            )
        };
    }
}

/// Emits `nvme_complete_rq` for a command that has completed.
#[inline(always)]
pub fn complete_rq(fields: impl FnOnce() -> Completion) {
    #[cfg(CONFIG_TRACEPOINTS)]
    if is_enabled!(c::__tracepoint_nvme_complete_rq) {
        let event = fields();
        let CommandSource {
            controller,
            disk,
            queue,
            id,
        } = event.source;
        // The bits are those of the C driver's `NVME_REQ_CANCELLED` and `NVME_REQ_USERCMD`.
        let flags = u8::from(event.is_cancelled) | (u8::from(event.is_from_user) << 1);
        // SAFETY: `events.c` defines the function with this signature. It reads a whole name during
        // the call, and the other arguments are integers for which any value is valid.
        unsafe {
            c::rust_do_trace_nvme_complete_rq(
                controller,
                &disk,
                queue,
                id,
                event.result,
                event.retries,
                flags,
                event.status,
            )
        };
    }
}

/// Emits `nvme_async_event`. `result` is dword 0 of the completion of an Asynchronous Event
/// Request, and `controller` is the instance number.
#[inline(always)]
pub fn async_event(controller: u32, result: u32) {
    #[cfg(CONFIG_TRACEPOINTS)]
    if is_enabled!(c::__tracepoint_nvme_async_event) {
        // SAFETY: `events.c` defines the function with this signature, and both arguments are
        // integers for which any value is valid.
        unsafe { c::rust_do_trace_nvme_async_event(controller, result) };
    }
}
