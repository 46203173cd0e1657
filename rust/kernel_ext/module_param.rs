// SPDX-License-Identifier: GPL-2.0

//! Module parameters that appear in sysfs and can be written there.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use crate::{
    bindings,
    module::this_module, //
};
use kernel::{
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};

/// An unsigned parameter with a range. Declare it with [`module_params!`](crate::module_params).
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
        KernelParam::new(bindings::kernel_param {
            name: kernel::str::as_char_ptr_in_const_context(name),
            mod_: this_module(),
            ops: Self::OPS,
            perm: 0o644,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: core::ptr::from_ref(self).cast_mut().cast(),
            },
        })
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

/// Declares [`Uint`] parameters of the module that is called `$module`.
///
/// # Examples
///
/// ```ignore
/// module_params! {
///     module: "sample",
///     DEPTH: "depth" = 64, 1..=256, "Commands for each queue";
/// }
/// ```
#[macro_export]
macro_rules! module_params {
    (
        module: $module:literal,
        $($item:ident: $name:literal = $default:expr, $range:expr, $description:literal;)*
    ) => {$(
        #[doc = $description]
        pub(crate) static $item: $crate::module_param::Uint =
            $crate::module_param::Uint::new($default, || $range);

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
                concat!("parm=", $name, ":", $description, "\0parmtype=", $name, ":uint\0")
            } else {
                concat!(
                    $module, ".parm=", $name, ":", $description, "\0",
                    $module, ".parmtype=", $name, ":uint\0",
                )
            };

            #[link_section = ".modinfo"]
            #[used(compiler)]
            static MODINFO: [u8; INFO.len()] = $crate::module_param::modinfo(INFO);
        };
    )*};
}
