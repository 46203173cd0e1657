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
pub struct Charp {
    /// This comes first, because the C helpers treat the argument as a `char **`.
    current: Atomic<*const c_char>,
    /// A list of every string that has been set. None is freed before the module exits, because a
    /// stand-in may set a new one while the old one is borrowed.
    values: Atomic<*mut Value>,
}

/// One string in the list of [`Charp::values`].
struct Value {
    /// Allocated by `param_set_charp`.
    text: *const c_char,
    /// The string that was set before this one. It is null, or comes from `KBox::into_raw`.
    older: *mut Value,
}

impl Charp {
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
            matches!(access, Access::ReadOnly),
            "a write would free the string under its readers, or keep it for good"
        );
        // In a built-in module the value is set only before its readers run, and possibly before
        // there is a heap, so the kernel's own operations are the right ones.
        let ops = if cfg!(MODULE) {
            Self::OPS
        } else {
            &raw const bindings::param_ops_charp
        };
        describe(name, ops, access, self)
    }

    /// Returns the value.
    pub fn get(&self) -> &CStr {
        // SAFETY: By the type invariant `current` is a C string that is not freed before the module
        // exits.
        unsafe { CStr::from_char_ptr(self.current.load(Acquire)) }
    }

    /// # Safety
    ///
    /// `param` must come from [`Self::describe`], and `text` must be a C string.
    unsafe extern "C" fn set_callback(
        text: *const c_char,
        param: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: The kernel passes a valid `kernel_param`.
        let mut param = unsafe { *param };
        // SAFETY: `param` comes from `describe`, which stored a `&'static Self` as its argument.
        let this = unsafe { &*param.__bindgen_anon_1.arg.cast::<Self>() };
        // SAFETY: The caller passes a C string, and `current` is one by the type invariant.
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
        // INVARIANT: Only `free_callback` frees the new string, and `values` gets the pointer of a
        // box.
        this.current.store(value.text, Release);
        value.older = this.values.xchg(ptr::null_mut(), Acquire);
        this.values.store(KBox::into_raw(value), Release);
        0
    }

    /// # Safety
    ///
    /// `argument` must come from [`Self::describe`], and the module's code must have finished.
    unsafe extern "C" fn free_callback(argument: *mut c_void) {
        // SAFETY: `argument` comes from `describe`, which made it from a `&'static Self`.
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
