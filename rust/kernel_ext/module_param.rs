// SPDX-License-Identifier: GPL-2.0

//! Module parameters that appear in sysfs.
//!
//! The parameters of the `kernel` crate's `module!` have no file in sysfs, cannot change at run
//! time, and have no range.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

mod charp;
mod choice;
#[cfg(MODULE)]
#[doc(hidden)]
pub mod inherit;

pub use charp::Charp;
pub use choice::Choice;

use crate::{
    atomic::InlineAccess,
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

/// When a parameter can be set.
#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Access {
    /// Only when the module, or a [stand-in](crate::stand_in) for it, is loaded.
    ReadOnly = 0o444,
    /// At load time, and by root through sysfs at any time.
    Writable = 0o644,
}

/// A name under which a parameter can be set.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Name {
    /// The module's own name for the parameter.
    Own(&'static CStr),
    /// The name that the parameter has in another module. It is recognised only on the kernel
    /// command line, and only if this module is built in.
    Inherited(&'static CStr),
}

/// The level that the kernel parses first. It parses each other level just before the initcalls of
/// that level.
const EARLIEST: i8 = -1;

/// A `struct kernel_param`.
///
/// # Invariants
///
/// The name, the operations and the argument are static, and the operations are for the type of the
/// argument.
#[doc(hidden)]
pub struct Description(bindings::kernel_param);

impl Description {
    /// Returns the entry for the kernel's table of parameters.
    pub const fn entry(self) -> KernelParam {
        KernelParam::new(self.0)
    }
}

const fn describe<T>(
    name: Name,
    ops: *const bindings::kernel_param_ops,
    access: Access,
    value: &'static T,
) -> Description {
    let (name, perm, level) = match name {
        // The module loader parses all levels at once. In a built-in module, the own name has the
        // later level so that it overrides an inherited one.
        Name::Own(name) => (name, access as u16, if cfg!(MODULE) { EARLIEST } else { 0 }),
        Name::Inherited(name) => (name, 0, EARLIEST),
    };
    // INVARIANT: Each caller passes the operations for its own type.
    Description(bindings::kernel_param {
        name: kernel::str::as_char_ptr_in_const_context(name),
        mod_: this_module(),
        ops,
        perm,
        level,
        flags: 0,
        __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
            arg: core::ptr::from_ref(value).cast_mut().cast(),
        },
    })
}

/// A boolean parameter.
#[repr(transparent)]
pub struct Bool(UnsafeCell<bool>);

// SAFETY: Only `param_set_bool` writes the value, with a single store, and Rust reads it as
// `READ_ONCE` does.
unsafe impl Sync for Bool {}

impl Bool {
    #[doc(hidden)]
    pub const fn new(default: bool) -> Self {
        Self(UnsafeCell::new(default))
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: Name, access: Access) -> Description {
        describe(name, &raw const bindings::param_ops_bool, access, self)
    }

    /// Returns the value.
    pub fn get(&self) -> bool {
        // SAFETY: The pointer comes from a reference, and C only ever stores a valid `bool` there.
        unsafe { self.0.get().read_volatile() }
    }
}

/// An `int` parameter.
#[repr(transparent)]
pub struct Int(Atomic<i32>);

impl Int {
    #[doc(hidden)]
    pub const fn new(default: i32) -> Self {
        Self(Atomic::new(default))
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: Name, access: Access) -> Description {
        describe(name, &raw const bindings::param_ops_int, access, self)
    }

    /// Returns the current value.
    pub fn get(&self) -> i32 {
        self.0.load(Relaxed)
    }
}

/// An `unsigned long` parameter.
#[repr(transparent)]
pub struct Ulong(Atomic<usize>);

impl Ulong {
    #[doc(hidden)]
    pub const fn new(default: usize) -> Self {
        Self(Atomic::new(default))
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: Name, access: Access) -> Description {
        describe(name, &raw const bindings::param_ops_ulong, access, self)
    }

    /// Returns the current value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed) as u64
    }
}

/// An unsigned parameter with a range.
#[repr(C)]
pub struct Uint {
    /// This comes first, because the C helpers treat the argument as an `unsigned int *`.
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
    pub const fn describe(&'static self, name: Name, access: Access) -> Description {
        describe(name, Self::OPS, access, self)
    }

    /// Returns the current value.
    #[inline]
    pub fn get(&self) -> u32 {
        self.value.read_once()
    }

    /// # Safety
    ///
    /// `param` must come from [`Self::describe`], and `text` must be null or a C string.
    unsafe extern "C" fn set_callback(
        text: *const c_char,
        param: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: `param` comes from `describe`, which stored a `&'static Self` as its argument.
        let this = unsafe { &*(*param).__bindgen_anon_1.arg.cast::<Self>() };
        let (min, max) = (this.range)().into_inner();
        // SAFETY: The kernel passes `text` as it would to any `uint` parameter. The argument starts
        // with an aligned `u32`, which Rust only reads atomically.
        unsafe { bindings::param_set_uint_minmax(text, param, min, max) }
    }
}

/// Copies `text` into an array for the `.modinfo` section.
#[doc(hidden)]
pub const fn modinfo<const N: usize>(text: &str) -> [u8; N] {
    match text.as_bytes().first_chunk() {
        Some(bytes) => *bytes,
        None => [0; N],
    }
}

/// Declares [`Int`], [`Uint`], [`Ulong`], [`Bool`], [`Charp`] and [`Choice`] parameters of
/// `$module`.
///
/// If the module is built in, it also accepts the kernel command line's settings for the modules in
/// `inherits`. A setting under its own name overrides those.
///
/// # Examples
///
/// ```ignore
/// module_params! {
///     module: "sample",
///     inherits: ["old_sample"],
///     DEPTH: "depth" = uint(64, 1..=256), Writable, "Commands for each queue";
///     QUIET: "quiet" = bool(false), Writable, "Log nothing";
///     LABEL: "label" = charp(), ReadOnly, "What to call the disk";
///     MODE: "mode" = choice("fast", &["fast", "safe"]), Writable, "Either fast or safe";
/// }
/// ```
#[macro_export]
macro_rules! module_params {
    (@type int) => { $crate::module_param::Int };
    (@type uint) => { $crate::module_param::Uint };
    (@type ulong) => { $crate::module_param::Ulong };
    (@type bool) => { $crate::module_param::Bool };
    (@type charp) => { $crate::module_param::Charp };
    (@type choice) => { $crate::module_param::Choice };
    (@new int($default:expr)) => { $crate::module_param::Int::new($default) };
    (@new uint($default:expr, $range:expr)) => {
        $crate::module_param::Uint::new($default, || $range)
    };
    (@new ulong($default:expr)) => { $crate::module_param::Ulong::new($default) };
    (@new bool($default:expr)) => { $crate::module_param::Bool::new($default) };
    (@new charp()) => { $crate::module_param::Charp::empty() };
    (@new choice($first:expr, $words:expr)) => { $crate::module_param::Choice::new($words) };
    (@default ()) => { c"" };
    (@default ($default:expr $(, $range:expr)?)) => { ::kernel::c_str!(concat!($default)) };
    (@inherit [$($other:literal),*] $item:ident $name:literal $access:ident) => {$(
        #[cfg(not(MODULE))]
        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam = $item.describe(
                $crate::module_param::Name::Inherited(
                    ::kernel::c_str!(concat!($other, ".", $name)),
                ),
                $crate::module_param::Access::$access,
            ).entry();
        };
    )*};
    (
        module: $module:literal,
        inherits: $others:tt,
        $($item:ident: $name:literal = $kind:ident $args:tt, $access:ident, $description:literal;)*
    ) => {$(
        #[doc = $description]
        pub(crate) static $item: $crate::module_params!(@type $kind) =
            $crate::module_params!(@new $kind $args);

        $crate::module_params!(@inherit $others $item $name $access);

        const _: () = {
            const fn description() -> $crate::module_param::Description {
                $item.describe(
                    $crate::module_param::Name::Own(if cfg!(MODULE) {
                        ::kernel::c_str!(concat!($name))
                    } else {
                        ::kernel::c_str!(concat!($module, ".", $name))
                    }),
                    $crate::module_param::Access::$access,
                )
            }

            #[cfg(MODULE)]
            static INHERITABLE: $crate::module_param::inherit::InheritableParam =
                $crate::module_param::inherit::InheritableParam::new(
                    description(),
                    $crate::module_params!(@default $args),
                );

            #[cfg(MODULE)]
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam = INHERITABLE.entry();

            #[cfg(not(MODULE))]
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam = description().entry();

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
