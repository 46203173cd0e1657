// SPDX-License-Identifier: GPL-2.0

//! Module parameters that appear in sysfs.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use crate::{
    bindings,
    module::this_module, //
};
use core::cell::UnsafeCell;
use kernel::{
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};

const fn describe<T>(
    name: &'static CStr,
    ops: *const bindings::kernel_param_ops,
    perm: u16,
    value: &'static T,
) -> KernelParam {
    KernelParam::new(bindings::kernel_param {
        name: kernel::str::as_char_ptr_in_const_context(name),
        mod_: this_module(),
        ops,
        perm,
        level: -1,
        flags: 0,
        __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
            arg: core::ptr::from_ref(value).cast_mut().cast(),
        },
    })
}

/// A boolean parameter that is off unless it is set at load time.
#[repr(transparent)]
pub struct Flag(UnsafeCell<bool>);

// SAFETY: It is written only while parameters are parsed, before the module's code runs.
unsafe impl Sync for Flag {}

impl Flag {
    #[doc(hidden)]
    pub const fn off() -> Self {
        Self(UnsafeCell::new(false))
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: &'static CStr) -> KernelParam {
        describe(name, &raw const bindings::param_ops_bool, 0o444, self)
    }

    /// Returns the value.
    pub fn get(&self) -> bool {
        // SAFETY: Nothing writes it any more.
        unsafe { *self.0.get() }
    }
}

/// A string parameter that is empty unless it is set at load time.
///
/// # Invariants
///
/// It points to a C string, which the kernel frees only after the module has exited.
#[repr(transparent)]
pub struct Text(UnsafeCell<*const c_char>);

// SAFETY: It is written only while parameters are parsed, before the module's code runs.
unsafe impl Sync for Text {}

impl Text {
    #[doc(hidden)]
    pub const fn empty() -> Self {
        Self(UnsafeCell::new(kernel::str::as_char_ptr_in_const_context(
            c"",
        )))
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: &'static CStr) -> KernelParam {
        describe(name, &raw const bindings::param_ops_charp, 0o444, self)
    }

    /// Returns the value.
    pub fn get(&self) -> &CStr {
        // SAFETY: By the type invariant, and nothing writes it any more.
        unsafe { CStr::from_char_ptr(*self.0.get()) }
    }
}

/// An unsigned parameter with a range, which root can change at any time.
#[repr(C)]
pub struct Uint {
    /// First, because the C helpers take the parameter's address for that of an `unsigned int`.
    value: Atomic<u32>,
    range: fn() -> core::ops::RangeInclusive<u32>,
}

impl Uint {
    const OPS: &'static bindings::kernel_param_ops = &bindings::kernel_param_ops {
        flags: 0,
        set: Some(Self::set_callback),
        get: Some(bindings::param_get_uint),
        free: None,
    };

    #[doc(hidden)]
    pub const fn new(default: u32, range: fn() -> core::ops::RangeInclusive<u32>) -> Self {
        Self {
            value: Atomic::new(default),
            range,
        }
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: &'static CStr) -> KernelParam {
        describe(name, Self::OPS, 0o644, self)
    }

    /// Returns the current value.
    #[inline]
    pub fn get(&self) -> u32 {
        self.value.load(Relaxed)
    }

    /// # Safety
    ///
    /// `param` must come from [`Self::describe`], and `text` must be null or a C string.
    unsafe extern "C" fn set_callback(
        text: *const c_char,
        param: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: `describe` stored a `&'static Self` there.
        let this = unsafe { &*(*param).__bindgen_anon_1.arg.cast::<Self>() };
        let (min, max) = (this.range)().into_inner();
        // SAFETY: The argument starts with an aligned `u32`, which Rust only reads atomically.
        unsafe { bindings::param_set_uint_minmax(text, param, min, max) }
    }
}

#[doc(hidden)]
pub const fn modinfo<const N: usize>(text: &str) -> [u8; N] {
    match text.as_bytes().first_chunk() {
        Some(bytes) => *bytes,
        None => [0; N],
    }
}

/// Declares [`Uint`], [`Flag`] and [`Text`] parameters of the module that is called `$module`.
///
/// # Examples
///
/// ```ignore
/// module_params! {
///     module: "sample",
///     DEPTH: "depth" = uint(64, 1..=256), "Commands for each queue";
///     QUIET: "quiet" = bool(), "Log nothing";
///     LABEL: "label" = charp(), "What to call the disk";
/// }
/// ```
#[macro_export]
macro_rules! module_params {
    (@type uint) => { $crate::module_param::Uint };
    (@type bool) => { $crate::module_param::Flag };
    (@type charp) => { $crate::module_param::Text };
    (@new uint($default:expr, $range:expr)) => {
        $crate::module_param::Uint::new($default, || $range)
    };
    (@new bool()) => { $crate::module_param::Flag::off() };
    (@new charp()) => { $crate::module_param::Text::empty() };
    (
        module: $module:literal,
        $($item:ident: $name:literal = $kind:ident $args:tt, $description:literal;)*
    ) => {$(
        #[doc = $description]
        pub(crate) static $item: $crate::module_params!(@type $kind) =
            $crate::module_params!(@new $kind $args);

        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam = $item.describe(
                if cfg!(MODULE) {
                    ::kernel::c_str!(concat!($name))
                } else {
                    ::kernel::c_str!(concat!($module, ".", $name))
                },
            );

            const INFO: &str = if cfg!(MODULE) {
                concat!(
                    "parm=", $name, ":", $description, "\0",
                    "parmtype=", $name, ":", stringify!($kind), "\0",
                )
            } else {
                concat!(
                    $module, ".parm=", $name, ":", $description, "\0",
                    $module, ".parmtype=", $name, ":", stringify!($kind), "\0",
                )
            };

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; INFO.len()] = $crate::module_param::modinfo(INFO);
        };
    )*};
}
