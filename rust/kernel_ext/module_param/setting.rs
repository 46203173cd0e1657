// SPDX-License-Identifier: GPL-2.0

//! The parameters of a loadable module, as its [stand-ins](crate::stand_in) reach them by name.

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

/// A parameter, with what is needed to inherit a value for it.
///
/// # Invariants
///
/// `param` has static operations that suit its argument.
pub struct Setting {
    param: bindings::kernel_param,
    default: &'static CStr,
    /// Whether the module was loaded with a value for it, which then overrides a stand-in's.
    is_given: AtomicFlag,
}

// SAFETY: `param` is never written, and its operations run only under the module's parameter lock.
unsafe impl Sync for Setting {}

/// What the kernel calls for the module's own parameters. Each has a [`Setting`] as its argument.
static OPS: Ops = Ops(bindings::kernel_param_ops {
    flags: bindings::KERNEL_PARAM_OPS_FL_NOARG,
    set: Some(set_callback),
    get: Some(get_callback),
    free: Some(free_callback),
});

struct Ops(bindings::kernel_param_ops);

// SAFETY: It is immutable, and points only to functions.
unsafe impl Sync for Ops {}

impl Setting {
    /// `default` is the text that sets the value with which the parameter starts.
    pub const fn new(param: super::Description, default: &'static CStr) -> Self {
        // INVARIANT: That of `Description`.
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
        // SAFETY: `Self::entry` stored a `&'static Self` there.
        unsafe { &*(*entry).__bindgen_anon_1.arg.cast() }
    }

    /// # Safety
    ///
    /// The parameter lock must be held, and `text` must be null or a C string.
    unsafe fn store(&self, text: *const c_char) -> c_int {
        let needs_text = self.ops().flags & bindings::KERNEL_PARAM_OPS_FL_NOARG == 0;
        match self.ops().set {
            // SAFETY: The operation suits `param`, and gets null only if it allows that.
            Some(set) if !(text.is_null() && needs_text) => unsafe { set(text, &self.param) },
            _ => EINVAL.to_errno(),
        }
    }

    /// # Safety
    ///
    /// The parameter lock must be held, and `page` must be a writable page.
    unsafe fn show(&self, page: *mut c_char) -> c_int {
        match self.ops().get {
            // SAFETY: The operation suits `param`, and writes at most a page.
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
    // SAFETY: Only `Setting::entry` makes entries with these operations.
    let setting = unsafe { Setting::of(entry) };
    // SAFETY: The module is valid while its code runs, and its state is one aligned word.
    let state = unsafe { (&raw const (*this_module()).state).read_volatile() };
    if state == bindings::module_state_MODULE_STATE_COMING {
        setting.is_given.store(true, Relaxed);
    }
    // SAFETY: The kernel holds the lock, and passes null or a C string.
    unsafe { setting.store(text) }
}

/// # Safety
///
/// Only the kernel may call this, through [`OPS`].
unsafe extern "C" fn get_callback(
    page: *mut c_char,
    entry: *const bindings::kernel_param,
) -> c_int {
    // SAFETY: Only `Setting::entry` makes entries with these operations.
    let setting = unsafe { Setting::of(entry) };
    // SAFETY: The kernel holds the lock, and passes a page.
    unsafe { setting.show(page) }
}

/// # Safety
///
/// Only the kernel may call this, through [`OPS`].
unsafe extern "C" fn free_callback(argument: *mut c_void) {
    // SAFETY: `Setting::entry` made the argument of a `&'static Setting`.
    let setting = unsafe { &*argument.cast::<Setting>() };
    if let Some(free) = setting.ops().free {
        // SAFETY: The operation suits the argument, and the module's code has finished.
        unsafe { free(setting.param.__bindgen_anon_1.arg) }
    }
}

/// Calls `action` on the parameter `name`, with the parameter lock held.
///
/// # Safety
///
/// `name` must be a C string.
unsafe fn with(name: *const c_char, action: impl FnOnce(&Setting) -> c_int) -> c_int {
    let module = this_module();
    // SAFETY: The module is valid while its code runs, and the loader has finished with these.
    let (table, count) = unsafe { ((*module).kp, (*module).num_kp as usize) };
    if table.is_null() {
        return ENOENT.to_errno();
    }
    // SAFETY: The table has that many entries, lasts as long as the module and is never written.
    let entries = unsafe { slice::from_raw_parts(table, count) };
    let found = entries.iter().find(|entry| {
        // SAFETY: Both are C strings.
        ptr::eq(entry.ops, &OPS.0) && unsafe { bindings::strcmp(entry.name, name) } == 0
    });
    let Some(entry) = found else {
        return ENOENT.to_errno();
    };
    // SAFETY: Only `Setting::entry` makes entries with these operations.
    let setting = unsafe { Setting::of(entry) };
    // SAFETY: The function has no requirements.
    unsafe { bindings::stand_in_lock_params() };
    let result = action(setting);
    // SAFETY: It was locked above.
    unsafe { bindings::stand_in_unlock_params() };
    result
}

/// # Safety
///
/// `name` must be a C string, and `page` a writable page.
pub(crate) unsafe extern "C" fn get(name: *const c_char, page: *mut c_char) -> c_int {
    // SAFETY: `with` holds the lock, and the caller vouches for `page`.
    let show = |setting: &Setting| unsafe { setting.show(page) };
    // SAFETY: The caller vouches for `name`.
    unsafe { with(name, show) }
}

/// # Safety
///
/// `name` must be a C string, and `text` null or a C string.
pub(crate) unsafe extern "C" fn set(name: *const c_char, text: *const c_char) -> c_int {
    // SAFETY: `with` holds the lock, and the caller vouches for `text`.
    let store = |setting: &Setting| unsafe { setting.store(text) };
    // SAFETY: The caller vouches for `name`.
    unsafe { with(name, store) }
}

/// # Safety
///
/// `name` must be a C string, and `text` null or a C string.
pub(crate) unsafe extern "C" fn inherit(name: *const c_char, text: *const c_char) -> c_int {
    let store = |setting: &Setting| {
        if setting.is_given.load(Relaxed) {
            return 0;
        }
        // SAFETY: `with` holds the lock, and the caller vouches for `text`.
        unsafe { setting.store(text) }
    };
    // SAFETY: The caller vouches for `name`.
    unsafe { with(name, store) }
}

/// # Safety
///
/// `name` must be a C string.
pub(crate) unsafe extern "C" fn inherit_default(name: *const c_char) -> c_int {
    let store = |setting: &Setting| {
        if setting.is_given.load(Relaxed) {
            return 0;
        }
        // SAFETY: `with` holds the lock, and the default is a C string.
        unsafe { setting.store(setting.default.as_char_ptr()) }
    };
    // SAFETY: The caller vouches for `name`.
    unsafe { with(name, store) }
}
