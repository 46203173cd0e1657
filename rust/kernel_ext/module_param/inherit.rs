// SPDX-License-Identifier: GPL-2.0

//! The parameters of a loadable module, which its [stand-ins](crate::stand_in) access by name.
//!
//! Each entry in the module's parameter table has `OPS` as its operations and a
//! [`InheritableParam`] as its argument. That wraps the real parameter, and records whether the
//! module was loaded with a value for it.

use crate::{
    bindings,
    module::this_module, //
};
use core::{
    ptr,
    slice, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    },
};

/// A parameter that can inherit its value from a stand-in.
///
/// # Invariants
///
/// `param` has static operations, which are for the type of its argument.
pub struct InheritableParam {
    param: bindings::kernel_param,
    /// The default value, as the text that would set it.
    default: &'static CStr,
    /// Whether the module was loaded with a value for this parameter, which overrides a stand-in's.
    is_given: AtomicFlag,
}

// SAFETY: `param` is never written, and its operations run only under the module's parameter lock.
unsafe impl Sync for InheritableParam {}

/// The operations of every entry that [`InheritableParam::entry`] makes.
static OPS: Ops = Ops(bindings::kernel_param_ops {
    flags: bindings::KERNEL_PARAM_OPS_FL_NOARG,
    set: Some(set_callback),
    get: Some(get_callback),
    free: Some(free_callback),
});

struct Ops(bindings::kernel_param_ops);

// SAFETY: The table is never written, and points only to functions.
unsafe impl Sync for Ops {}

impl InheritableParam {
    /// Wraps `param`. `default` is the text that sets the parameter to its initial value.
    pub const fn new(param: super::Description, default: &'static CStr) -> Self {
        // INVARIANT: A `Description` has static operations for the type of its argument.
        Self {
            param: param.0,
            default,
            is_given: AtomicFlag::new(false),
        }
    }

    /// Returns the entry for the module's table of parameters.
    pub const fn entry(&'static self) -> super::KernelParam {
        super::KernelParam::new(bindings::kernel_param {
            ops: &raw const OPS.0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: ptr::from_ref(self).cast_mut().cast(),
            },
            ..self.param
        })
    }

    fn ops(&self) -> &bindings::kernel_param_ops {
        // SAFETY: The operations are static by the type invariant.
        unsafe { &*self.param.ops }
    }

    /// # Safety
    ///
    /// `entry` must come from [`Self::entry`].
    unsafe fn of(entry: *const bindings::kernel_param) -> &'static Self {
        // SAFETY: The caller passes an entry from `Self::entry`, whose argument is a
        // `&'static Self`.
        unsafe { &*(*entry).__bindgen_anon_1.arg.cast() }
    }

    /// # Safety
    ///
    /// The caller must hold the module's parameter lock, and `text` must be null or a C string.
    unsafe fn store(&self, text: *const c_char) -> c_int {
        let needs_text = self.ops().flags & bindings::KERNEL_PARAM_OPS_FL_NOARG == 0;
        match self.ops().set {
            // SAFETY: By the type invariant `set` is the operation for `param`. The caller holds
            // the lock, and the guard passes null only to an operation that accepts it.
            Some(set) if !(text.is_null() && needs_text) => unsafe { set(text, &self.param) },
            _ => EINVAL.to_errno(),
        }
    }

    /// # Safety
    ///
    /// The caller must hold the module's parameter lock, and `page` must be a writable page.
    unsafe fn show(&self, page: *mut c_char) -> c_int {
        match self.ops().get {
            // SAFETY: By the type invariant `get` is the operation for `param`. The caller holds
            // the lock, and passes the page that it writes to.
            Some(get) => unsafe { get(page, &self.param) },
            None => EPERM.to_errno(),
        }
    }
}

/// # Safety
///
/// Only the kernel may call this, through [`OPS`].
unsafe extern "C" fn set_callback(
    text: *const c_char,
    entry: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: Only `InheritableParam::entry` makes entries with these operations.
    let inheritable = unsafe { InheritableParam::of(entry) };
    // SAFETY: The module is valid while its code runs, and its state is one aligned word.
    let state = unsafe { (&raw const (*this_module()).state).read_volatile() };
    if state == bindings::module_state_MODULE_STATE_COMING {
        inheritable.is_given.store(true, Relaxed);
    }
    // SAFETY: The kernel holds the parameter lock around `set`, and passes null or a C string.
    unsafe { inheritable.store(text) }
}

/// # Safety
///
/// Only the kernel may call this, through [`OPS`].
unsafe extern "C" fn get_callback(
    page: *mut c_char,
    entry: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: Only `InheritableParam::entry` makes entries with these operations.
    let inheritable = unsafe { InheritableParam::of(entry) };
    // SAFETY: The kernel holds the parameter lock around `get`, and passes a page.
    unsafe { inheritable.show(page) }
}

/// # Safety
///
/// Only the kernel may call this, through [`OPS`].
unsafe extern "C" fn free_callback(argument: *mut c_void) {
    // SAFETY: Only `InheritableParam::entry` uses these operations, and its argument is a
    // `&'static InheritableParam`.
    let inheritable = unsafe { &*argument.cast::<InheritableParam>() };
    if let Some(free) = inheritable.ops().free {
        // SAFETY: By the invariant of `InheritableParam`, `free` is the operation for this
        // argument. The kernel calls it after the module has exited, so the value has no readers.
        unsafe { free(inheritable.param.__bindgen_anon_1.arg) }
    }
}

/// Calls `action` on the parameter `name`, with the parameter lock held.
///
/// # Safety
///
/// `name` must be a C string.
unsafe fn with(name: *const c_char, action: impl FnOnce(&InheritableParam) -> c_int) -> c_int {
    let module = this_module();
    // SAFETY: The module is valid while its code runs, and the loader set these fields before that.
    let (table, count) = unsafe { ((*module).kp, (*module).num_kp as usize) };
    if table.is_null() {
        return ENOENT.to_errno();
    }
    // SAFETY: The table has that many entries, lasts as long as the module and is never written.
    let entries = unsafe { slice::from_raw_parts(table, count) };
    let found = entries.iter().find(|entry| {
        // SAFETY: A parameter's name is a C string, and the caller guarantees that `name` is one.
        ptr::eq(entry.ops, &OPS.0) && unsafe { bindings::strcmp(entry.name, name) } == 0
    });
    let Some(entry) = found else {
        return ENOENT.to_errno();
    };
    // SAFETY: Only `InheritableParam::entry` makes entries with these operations.
    let inheritable = unsafe { InheritableParam::of(entry) };
    // SAFETY: The function only takes this module's parameter lock, which is released below.
    unsafe { bindings::stand_in_lock_params() };
    let result = action(inheritable);
    // SAFETY: This task took the lock above.
    unsafe { bindings::stand_in_unlock_params() };
    result
}

/// Writes the value of the parameter `name` to `page`.
///
/// # Safety
///
/// `name` must be a C string, and `page` a writable page.
pub(crate) unsafe extern "C" fn get(name: *const c_char, page: *mut c_char) -> c_int {
    // SAFETY: `with` holds the parameter lock, and the stand-in passes a writable page.
    let show = |inheritable: &InheritableParam| unsafe { inheritable.show(page) };
    // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
    unsafe { with(name, show) }
}

/// Sets the parameter `name`.
///
/// # Safety
///
/// `name` must be a C string, and `text` null or a C string.
pub(crate) unsafe extern "C" fn set(name: *const c_char, text: *const c_char) -> c_int {
    // SAFETY: `with` holds the parameter lock, and the stand-in passes null or a C string.
    let store = |inheritable: &InheritableParam| unsafe { inheritable.store(text) };
    // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
    unsafe { with(name, store) }
}

/// Sets the parameter `name`, unless this module was loaded with a value for it.
///
/// # Safety
///
/// `name` must be a C string, and `text` null or a C string.
pub(crate) unsafe extern "C" fn inherit(name: *const c_char, text: *const c_char) -> c_int {
    let store = |inheritable: &InheritableParam| {
        if inheritable.is_given.load(Relaxed) {
            return 0;
        }
        // SAFETY: `with` holds the parameter lock, and the stand-in passes null or a C string.
        unsafe { inheritable.store(text) }
    };
    // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
    unsafe { with(name, store) }
}

/// Resets the parameter `name` to its default, unless this module was loaded with a value for it.
///
/// # Safety
///
/// `name` must be a C string.
pub(crate) unsafe extern "C" fn inherit_default(name: *const c_char) -> c_int {
    let store = |inheritable: &InheritableParam| {
        if inheritable.is_given.load(Relaxed) {
            return 0;
        }
        // SAFETY: `with` holds the parameter lock, and the default is a C string.
        unsafe { inheritable.store(inheritable.default.as_char_ptr()) }
    };
    // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
    unsafe { with(name, store) }
}
