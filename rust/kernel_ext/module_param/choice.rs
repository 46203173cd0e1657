// SPDX-License-Identifier: GPL-2.0

//! Parameters whose value is one of a few words.

use super::{
    describe,
    Access,
    Description,
    Name, //
};
use crate::{
    bindings,
    sysfs::Input, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};

/// A parameter that is set to one of a list of words. Its default is the first.
pub struct Choice {
    index: Atomic<u32>,
    words: &'static [&'static str],
}

impl Choice {
    const OPS: &'static bindings::kernel_param_ops = &bindings::kernel_param_ops {
        flags: 0,
        set: Some(Self::set_callback),
        get: Some(Self::get_callback),
        free: None,
    };

    #[doc(hidden)]
    pub const fn new(words: &'static [&'static str]) -> Self {
        Self {
            index: Atomic::new(0),
            words,
        }
    }

    #[doc(hidden)]
    pub const fn describe(&'static self, name: Name, access: Access) -> Description {
        describe(name, Self::OPS, access, self)
    }

    /// Returns the index of the current word.
    pub fn get(&self) -> u32 {
        self.index.load(Relaxed)
    }

    /// # Safety
    ///
    /// `param` must come from [`Self::describe`], and `text` must be a C string.
    unsafe extern "C" fn set_callback(
        text: *const c_char,
        param: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: `param` comes from `describe`, which stored a `&'static Self` as its argument.
        let this = unsafe { &*(*param).__bindgen_anon_1.arg.cast::<Self>() };
        // SAFETY: The operations lack `KERNEL_PARAM_OPS_FL_NOARG`, so the kernel passes a C string.
        match Input(unsafe { CStr::from_char_ptr(text) }).one_of(this.words) {
            Ok(index) => {
                this.index.store(index, Relaxed);
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// `param` must come from [`Self::describe`], and `page` must be a writable page.
    unsafe extern "C" fn get_callback(
        page: *mut c_char,
        param: *const bindings::kernel_param,
    ) -> c_int {
        // SAFETY: `param` comes from `describe`, which stored a `&'static Self` as its argument.
        let this = unsafe { &*(*param).__bindgen_anon_1.arg.cast::<Self>() };
        let word = this.words.get(this.get() as usize).unwrap_or(&"");
        let (format, len) = (c"%.*s\n".as_char_ptr(), word.len().min(64) as c_int);
        // SAFETY: The caller passes a page, and the format reads at most `len` bytes of the word.
        unsafe { bindings::scnprintf(page, kernel::page::PAGE_SIZE, format, len, word.as_ptr()) }
    }
}
