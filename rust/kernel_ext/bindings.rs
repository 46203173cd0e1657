// SPDX-License-Identifier: GPL-2.0

//! The kernel's bindings, and those generated for the shims.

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

// What is generated below shadows this, so a function that is inline in some configurations is
// always called through its shim.
pub(crate) use kernel::bindings::*;

include!(env!("KERNEL_EXT_SHIMS"));

/// Only ever pointed to.
#[repr(C)]
pub struct io_kiocb([u8; 0]);

/// Enums that callbacks take or return, which the kernel's bindings make integers of.
///
/// CFI checks the name of such a type, and knows a `repr(C)` one by its name alone.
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
    pub(crate) enum blk_unique_id {
        T10 = super::blk_unique_id_BLK_UID_T10 as isize,
        Eui64 = super::blk_unique_id_BLK_UID_EUI64 as isize,
        Naa = super::blk_unique_id_BLK_UID_NAA as isize,
    }

    /// Not an enum, as user space picks the value.
    #[repr(C)]
    pub(crate) struct pr_type(pub(crate) super::pr_type);

    /// hwmon names only the types of a device's own channels.
    #[repr(C)]
    pub(crate) enum hwmon_sensor_types {
        Chip = super::hwmon_sensor_types_hwmon_chip as isize,
        Temp = super::hwmon_sensor_types_hwmon_temp as isize,
    }

    type EndIo = unsafe extern "C" fn(
        *mut super::request,
        super::blk_status_t,
        *const super::io_comp_batch,
    ) -> rq_end_io_ret;

    /// Returns `callback` as a request's `end_io`.
    #[inline(always)]
    pub(crate) fn end_io(callback: EndIo) -> super::rq_end_io_fn {
        // SAFETY: The function has the C prototype, of which the field's type is a translation.
        unsafe { core::mem::transmute::<EndIo, super::rq_end_io_fn>(callback) }
    }
}
