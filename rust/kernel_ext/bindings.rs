// SPDX-License-Identifier: GPL-2.0

//! The kernel's C bindings, together with those that bindgen generates for `shims/`.

#![allow(
    clippy::all,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub
)]

// The generated bindings below shadow this glob import. A function that is inline in some kernel
// configurations is therefore always called through its shim.
pub(crate) use kernel::bindings::*;

include!(env!("KERNEL_EXT_SHIMS"));

/// An opaque io_uring request. The generated bindings only hold pointers to it.
#[repr(C)]
pub struct io_kiocb([u8; 0]);

/// An opaque submission entry of io_uring.
#[repr(C)]
pub struct io_uring_sqe([u8; 0]);

/// `enum pr_type`, for the generated `pr_ops`. It has the enum's name for the reason that [`cfi`]
/// gives, and is a struct because user space supplies the value, which may be out of range.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct pr_type(pub u32);

/// C enums that appear in the prototypes of callbacks.
///
/// The kernel's bindings turn C enums into integers, but control-flow integrity (CFI) compares the
/// type names in a prototype. A callback must therefore use a `repr(C)` type with the enum's name,
/// and be transmuted to the type that the bindings expect.
pub(crate) mod cfi {
    #[repr(C)]
    pub(crate) enum blk_eh_timer_return {
        ResetTimer = super::blk_eh_timer_return_BLK_EH_RESET_TIMER as isize,
    }

    #[repr(C)]
    pub(crate) enum rq_end_io_ret {
        Free = super::rq_end_io_ret_RQ_END_IO_FREE as isize,
    }

    #[repr(C)]
    pub(crate) enum irqreturn {
        None = super::IRQ_NONE as isize,
        Handled = super::IRQ_HANDLED as isize,
    }

    #[repr(C)]
    pub(crate) enum blk_unique_id {
        T10 = super::blk_unique_id_BLK_UID_T10 as isize,
        Eui64 = super::blk_unique_id_BLK_UID_EUI64 as isize,
        Naa = super::blk_unique_id_BLK_UID_NAA as isize,
    }

    /// The hwmon core only passes the types of the channels that the device has registered.
    #[repr(C)]
    pub(crate) enum hwmon_sensor_types {
        Chip = super::hwmon_sensor_types_hwmon_chip as isize,
        Temp = super::hwmon_sensor_types_hwmon_temp as isize,
    }

    pub(crate) type EndIo = unsafe extern "C" fn(
        *mut super::request,
        super::blk_status_t,
        *const super::io_comp_batch,
    ) -> rq_end_io_ret;

    /// Converts `callback` to the type of a request's `end_io` field.
    #[inline(always)]
    pub(crate) fn end_io(callback: EndIo) -> super::rq_end_io_fn {
        // SAFETY: Only C calls the result, and `EndIo` is the C prototype. The two Rust types
        // differ only in how they spell the enum that is returned.
        unsafe { core::mem::transmute::<EndIo, super::rq_end_io_fn>(callback) }
    }

    type UringCmd<Command> = unsafe extern "C" fn(*mut Command, u32) -> i32;
    type UringPoll<Command> =
        unsafe extern "C" fn(*mut Command, *mut super::io_comp_batch, u32) -> i32;

    /// Converts `callback` for `file_operations`, in whose bindings the command is opaque.
    pub(crate) const fn uring_cmd(
        callback: UringCmd<super::io_uring_cmd>,
    ) -> UringCmd<kernel::bindings::io_uring_cmd> {
        // SAFETY: Both types are the C prototype, and the pointers are to the same C structure.
        unsafe { core::mem::transmute(callback) }
    }

    /// As [`uring_cmd`], for `uring_cmd_iopoll`.
    pub(crate) const fn uring_poll(
        callback: UringPoll<super::io_uring_cmd>,
    ) -> UringPoll<kernel::bindings::io_uring_cmd> {
        // SAFETY: Both types are the C prototype, and the pointers are to the same C structure.
        unsafe { core::mem::transmute(callback) }
    }

    type IrqHandler =
        unsafe extern "C" fn(kernel::ffi::c_int, *mut kernel::ffi::c_void) -> irqreturn;

    /// Converts `callback` to the type that the functions for requesting an interrupt take.
    pub(crate) fn irq_handler(callback: IrqHandler) -> super::irq_handler_t {
        // SAFETY: Only C calls the result, and `IrqHandler` is the C prototype. The two Rust types
        // differ only in how they spell the enum that is returned.
        unsafe { core::mem::transmute::<IrqHandler, super::irq_handler_t>(callback) }
    }
}
