// SPDX-License-Identifier: GPL-2.0

//! Module parameters that appear in sysfs.
//!
//! The parameters of the `kernel` crate's `module!` have no file in sysfs, cannot change at run
//! time, and have no range.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

mod charp;
mod values;

pub use charp::Charp;
pub use values::{
    Bool,
    Choice,
    Int,
    Uint,
    Ulong, //
};

use crate::{
    bindings,
    module::this_module,
    sysfs::{
        Input,
        Output,
        Page, //
    },
};
use core::{
    mem::offset_of,
    ops::Deref,
    ptr, //
};
use kernel::{
    error::from_result,
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    },
};

/// The value of a parameter, which can be read and set concurrently.
pub trait Value: Sync + 'static {
    /// Sets the value. `text` is `None` if the parameter was named without an equals sign.
    fn set(&self, text: Option<Input<'_>>) -> Result;

    /// Writes the value and a newline.
    fn show(&self, output: &mut Output<'_>) -> Result;

    /// Frees what [`Self::set`] has allocated.
    ///
    /// # Safety
    ///
    /// The value must not be borrowed elsewhere, or used afterwards.
    unsafe fn free(&self) {}
}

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
    Own(&'static CStr, Access),
    /// The name that the parameter has in another module. It is recognised only on the kernel
    /// command line, and only if this module is built in.
    Inherited(&'static CStr),
}

/// A parameter that [`module_params!`](crate::module_params) has declared.
#[cfg_attr(not(MODULE), allow(dead_code, reason = "only a module has stand-ins"))]
pub struct Param<V: ?Sized = dyn Value> {
    pub(crate) name: &'static CStr,
    /// The text that sets the value that the parameter starts with.
    pub(crate) default: &'static CStr,
    /// Whether the kernel has set the parameter, at load time or through this module's own file.
    pub(crate) is_set: AtomicFlag,
    /// Whether it had done so by the end of loading. That value overrides a stand-in's.
    pub(crate) is_given: AtomicFlag,
    value: V,
}

impl<V: ?Sized> Deref for Param<V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V: Value> Param<V> {
    /// Only [`Self::entry`] uses these, so their `arg` is a `&'static Self`.
    const OPS: &'static bindings::kernel_param_ops = &bindings::kernel_param_ops {
        flags: bindings::KERNEL_PARAM_OPS_FL_NOARG,
        set: Some(Self::set_callback),
        get: Some(Self::get_callback),
        free: Some(Self::free_callback),
    };

    #[doc(hidden)]
    pub const fn new(name: &'static CStr, default: &'static CStr, value: V) -> Self {
        Self {
            name,
            default,
            is_set: AtomicFlag::new(false),
            is_given: AtomicFlag::new(false),
            value,
        }
    }

    /// Returns an entry for the kernel's table of parameters.
    #[doc(hidden)]
    pub const fn entry(&'static self, name: Name) -> KernelParam {
        // The kernel parses the parameters of each level just before its initcalls, and has a heap
        // by level 0. The own name has the later level, so that it overrides an inherited one.
        let (name, perm, level) = match name {
            Name::Inherited(name) => (name, 0, 0),
            Name::Own(name, access) => (name, access as u16, 1),
        };
        KernelParam::new(bindings::kernel_param {
            name: kernel::str::as_char_ptr_in_const_context(name),
            mod_: this_module(),
            ops: Self::OPS,
            perm,
            level,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: ptr::from_ref(self).cast_mut().cast(),
            },
        })
    }

    /// Returns the place in `entry` where [`Self::entry`] stores its `self`.
    fn argument(entry: *const bindings::kernel_param) -> *const &'static Self {
        let offset = offset_of!(bindings::kernel_param, __bindgen_anon_1.arg);
        entry.wrapping_byte_add(offset).cast()
    }

    /// # Safety
    ///
    /// `entry` must come from [`Self::entry`], and `text` must be null or a C string.
    unsafe extern "C" fn set_callback(
        text: *const c_char,
        entry: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: `entry` comes from `Self::entry`, and is never written.
        let this = unsafe { *Self::argument(entry) };
        // SAFETY: The text is a C string unless it is null, and the kernel keeps it for this call.
        let text = (!text.is_null()).then(|| Input(unsafe { CStr::from_char_ptr(text) }));
        this.is_set.store(true, Relaxed);
        from_result(|| this.set(text).map(|()| 0))
    }

    /// # Safety
    ///
    /// `entry` must come from [`Self::entry`], and `page` must be that of a read from sysfs.
    unsafe extern "C" fn get_callback(
        page: *mut c_char,
        entry: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: `entry` comes from `Self::entry`, and is never written.
        let this = unsafe { *Self::argument(entry) };
        // SAFETY: sysfs gives this call exclusive use of a zeroed page.
        let page = unsafe { &mut *page.cast::<Page>() };
        Output::fill(page, |output| this.show(output)) as c_int
    }

    /// # Safety
    ///
    /// `argument` must be that of a [`Self::entry`], and the module's code must have finished.
    unsafe extern "C" fn free_callback(argument: *mut c_void) {
        // SAFETY: `Self::entry` made the argument from a `&'static Self`.
        let this = unsafe { &*argument.cast::<Self>() };
        // SAFETY: The module has exited and has left sysfs, so nothing else can reach the value. A
        // loadable module has only one entry for it.
        unsafe { this.free() };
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
/// It also declares `PARAMS`, which lists them for [stand-ins](crate::stand_in).
///
/// # Examples
///
/// ```
/// kernel_ext::module_params! {
///     module: "examples",
///     inherits: ["old_examples"],
///     DEPTH: "depth" = uint(64, 1..=256), Writable, "Commands for each queue";
///     OFFSET: "offset" = int(0), Writable, "What to add to each reading";
///     QUIET: "quiet" = bool(false), Writable, "Log nothing";
///     LABEL: "label" = charp(), ReadOnly, "What to call the disk";
///     MODE: "mode" = choice("fast", &["fast", "safe"]), Writable, "Either fast or safe";
/// }
///
/// examples::sh(c"cd /sys/module/examples/parameters
///     test \"$(cat depth offset quiet label mode | tr '\\n' ,)\" = 64,0,N,,fast,
///     echo 0x20 >depth; echo -3 >offset; echo y >quiet; echo safe >mode
///     ! echo 257 2>/dev/null >depth")?;
/// assert_eq!((DEPTH.get(), OFFSET.get(), QUIET.get()), (32, -3, true));
/// assert_eq!((LABEL.get(), MODE.get()), (c"", 1));
/// # Ok::<(), Error>(())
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
    (@access charp Writable) => { compile_error!("each write to a string would take more memory") };
    (@access $kind:ident $access:ident) => { $crate::module_param::Access::$access };
    (@default ()) => { c"" };
    (@default ($default:expr $(, $range:expr)?)) => { ::kernel::c_str!(concat!($default)) };
    (@inherit [$($other:literal),*] $item:ident $name:literal) => {$(
        #[cfg(not(MODULE))]
        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam = $item.entry(
                $crate::module_param::Name::Inherited(
                    ::kernel::c_str!(concat!($other, ".", $name)),
                ),
            );
        };
    )*};
    (
        module: $module:literal,
        inherits: $others:tt,
        $($item:ident: $name:literal = $kind:ident $args:tt, $access:ident, $description:literal;)*
    ) => {
        #[allow(dead_code, reason = "not every module has stand-ins")]
        pub(crate) static PARAMS: &[&$crate::module_param::Param] = &[$(&$item),*];
    $(
        #[doc = $description]
        pub(crate) static $item: $crate::module_param::Param<$crate::module_params!(@type $kind)> =
            $crate::module_param::Param::new(
                ::kernel::c_str!(concat!($name)),
                $crate::module_params!(@default $args),
                $crate::module_params!(@new $kind $args),
            );

        $crate::module_params!(@inherit $others $item $name);

        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static PARAM: ::kernel::module_param::KernelParam =
                $item.entry($crate::module_param::Name::Own(
                    if cfg!(MODULE) {
                        ::kernel::c_str!(concat!($name))
                    } else {
                        ::kernel::c_str!(concat!($module, ".", $name))
                    },
                    $crate::module_params!(@access $kind $access),
                ));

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
