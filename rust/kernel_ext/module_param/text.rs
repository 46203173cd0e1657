// SPDX-License-Identifier: GPL-2.0

//! String parameters.

use super::{
    describe,
    Access,
    Description,
    Name, //
};
use crate::bindings;
use core::ptr;
use kernel::{
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Relaxed,
        Release, //
    },
};

/// A string parameter that is empty unless it is set at load time.
///
/// # Invariants
///
/// `current` points to a C string that is not freed until the module has exited. `values` is null
/// or comes from `KBox::into_raw`.
#[repr(C)]
pub struct Text {
    /// First, because the C helpers take the parameter's address for that of a `char *`.
    current: Atomic<*const c_char>,
    /// Each string that has been set. A stand-in may set another while one is borrowed.
    values: Atomic<*mut Value>,
}

struct Value {
    /// Allocated by `param_set_charp`.
    text: *const c_char,
    /// Null, or from `KBox::into_raw`.
    older: *mut Value,
}

impl Text {
    const OPS: &'static bindings::kernel_param_ops = &bindings::kernel_param_ops {
        flags: 0,
        set: Some(Self::set_callback),
        get: Some(bindings::param_get_charp),
        free: Some(Self::free_callback),
    };

    #[doc(hidden)]
    pub const fn empty() -> Self {
        Self {
            current: Atomic::new(kernel::str::as_char_ptr_in_const_context(c"")),
            values: Atomic::new(ptr::null_mut()),
        }
    }

    #[doc(hidden)]
    #[inline]
    pub const fn describe(&'static self, name: Name, access: Access) -> Description {
        assert!(
            matches!(access, Access::Fixed),
            "a write would free the string under its readers, or keep it for good"
        );
        // Built in, it is set only before its readers run, and maybe before there is a heap.
        let ops = if cfg!(MODULE) {
            Self::OPS
        } else {
            &raw const bindings::param_ops_charp
        };
        describe(name, ops, access, self)
    }

    /// Returns the value.
    pub fn get(&self) -> &CStr {
        // SAFETY: By the type invariant, the string outlasts all of the module's code.
        unsafe { CStr::from_char_ptr(self.current.load(Acquire)) }
    }

    /// # Safety
    ///
    /// `param` must come from [`Self::describe`], and `text` must be a C string.
    unsafe extern "C" fn set_callback(
        text: *const c_char,
        param: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: The caller passes a valid parameter.
        let mut param = unsafe { *param };
        // SAFETY: `describe` stored a `&'static Self` there.
        let this = unsafe { &*param.__bindgen_anon_1.arg.cast::<Self>() };
        // SAFETY: Both are C strings.
        if unsafe { bindings::strcmp(text, this.current.load(Acquire)) } == 0 {
            return 0;
        }

        let empty = Value {
            text: ptr::null(),
            older: ptr::null_mut(),
        };
        let Ok(mut value) = KBox::new(empty, GFP_KERNEL) else {
            return ENOMEM.to_errno();
        };
        param.__bindgen_anon_1.arg = (&raw mut value.text).cast();
        // SAFETY: `text` is a C string, and the argument points to a null `char *`.
        let error = unsafe { bindings::param_set_charp(text, &param) };
        if error != 0 {
            return error;
        }
        // INVARIANT: Only `free_callback` frees the copy, and the pointer is a box's.
        this.current.store(value.text, Release);
        value.older = this.values.xchg(ptr::null_mut(), Acquire);
        this.values.store(KBox::into_raw(value), Release);
        0
    }

    /// # Safety
    ///
    /// `argument` must come from [`Self::describe`], and the module's code must have finished.
    unsafe extern "C" fn free_callback(argument: *mut c_void) {
        // SAFETY: `describe` made it of a `&'static Self`.
        let this = unsafe { &*argument.cast::<Self>() };
        let mut next = this.values.xchg(ptr::null_mut(), Relaxed);
        while !next.is_null() {
            // SAFETY: Each link comes from `KBox::into_raw`, and the list is now ours alone.
            let mut value = unsafe { KBox::from_raw(next) };
            // SAFETY: `param_set_charp` allocated the string, and nothing reads it any more.
            unsafe { bindings::param_free_charp((&raw mut value.text).cast()) };
            next = value.older;
        }
    }
}
