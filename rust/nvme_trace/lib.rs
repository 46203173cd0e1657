// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the `nvme` system, which `events.h` defines.
//!
//! A closure is called only while someone is listening. Otherwise a tracepoint costs one
//! instruction that does nothing, or none in a kernel without tracing.

#![cfg_attr(not(CONFIG_TRACEPOINTS), allow(dead_code, unused_variables))]

/// Where a command comes from.
pub struct Origin {
    /// The C in `nvmeC`.
    pub controller: u32,
    /// The H in `nvmeCnH`, or zero if the command is for no disk.
    pub disk: u32,
    /// Its queue. The admin queue is number 0.
    pub queue: u16,
    /// Its Command Identifier.
    pub id: u16,
}

/// A command on its way to the controller.
pub struct Submission {
    /// Where it comes from.
    pub origin: Origin,
    /// Whether it has a buffer for metadata.
    pub has_metadata: bool,
    /// The command, as it lies in its ring.
    pub words: [u64; 8],
}

/// A command that has come back.
pub struct Completion {
    /// Where it came from.
    pub origin: Origin,
    /// Dwords 0 and 1 of its completion.
    pub result: u64,
    /// How often it had been sent again.
    pub retries: u8,
    /// Whether the driver has cancelled it.
    pub is_cancelled: bool,
    /// Whether user space made it.
    pub is_from_user: bool,
    /// Its status, without the phase tag.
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
            disk: u32,
            qid: u16,
            cid: u16,
            metadata: bool,
            command: *const [u64; 8],
        );
        pub(crate) fn rust_do_trace_nvme_complete_rq(
            ctrl_id: u32,
            disk: u32,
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
macro_rules! is_on {
    ($point:path) => {
        // SAFETY: `events.c` defines the tracepoint, and with it the key.
        unsafe { kernel::static_branch_unlikely!($point, kernel::bindings::tracepoint, key) }
    };
}

/// `nvme_setup_cmd`.
#[inline(always)]
pub fn submission(describe: impl FnOnce() -> Submission) {
    #[cfg(CONFIG_TRACEPOINTS)]
    if is_on!(c::__tracepoint_nvme_setup_cmd) {
        let it = describe();
        let Origin {
            controller,
            disk,
            queue,
            id,
        } = it.origin;
        // SAFETY: The words have the size and the alignment of a command, and are only read.
        unsafe {
            c::rust_do_trace_nvme_setup_cmd(controller, disk, queue, id, it.has_metadata, &it.words)
        };
    }
}

/// `nvme_complete_rq`.
#[inline(always)]
pub fn completion(describe: impl FnOnce() -> Completion) {
    #[cfg(CONFIG_TRACEPOINTS)]
    if is_on!(c::__tracepoint_nvme_complete_rq) {
        let it = describe();
        let Origin {
            controller,
            disk,
            queue,
            id,
        } = it.origin;
        let flags = u8::from(it.is_cancelled) | (u8::from(it.is_from_user) << 1);
        // SAFETY: It takes only numbers.
        unsafe {
            c::rust_do_trace_nvme_complete_rq(
                controller, disk, queue, id, it.result, it.retries, flags, it.status,
            )
        };
    }
}

/// `nvme_async_event`, for the `result` of an event request of `nvme<controller>`.
#[inline(always)]
pub fn event(controller: u32, result: u32) {
    #[cfg(CONFIG_TRACEPOINTS)]
    if is_on!(c::__tracepoint_nvme_async_event) {
        // SAFETY: It takes only numbers.
        unsafe { c::rust_do_trace_nvme_async_event(controller, result) };
    }
}
