// SPDX-License-Identifier: GPL-2.0

//! String parameters.

use super::Value;
use crate::sysfs::{
    Input,
    Output, //
};
use core::ptr;
use kernel::{
    prelude::*,
    str::CString,
    sync::atomic::{
        Acquire,
        Atomic,
        Release, //
    },
};

/// The size of the longest string that the kernel's own `charp` takes, with its NUL.
const MAX_BYTES: usize = 1025;

/// A string parameter that is empty until it is set.
///
/// Every string that it has had is kept until the module is unloaded, because a stand-in may set a
/// new one while the old one is borrowed.
///
/// # Invariants
///
/// `newest` and each `older` are null or a raw `KBox<Text>`, which only [`Value::free`] frees.
pub struct Charp {
    newest: Atomic<*mut Text>,
}

struct Text {
    string: CString,
    older: *mut Text,
}

impl Charp {
    #[doc(hidden)]
    pub const fn empty() -> Self {
        Self {
            newest: Atomic::new(ptr::null_mut()),
        }
    }

    /// Returns the current value.
    pub fn get(&self) -> &CStr {
        // SAFETY: By the type invariant the pointer is null or a box, and `free` cannot be called
        // while `self` is borrowed. The load pairs with the store in `set`.
        unsafe { self.newest.load(Acquire).as_ref() }.map_or(c"", |text| &text.string)
    }
}

impl Value for Charp {
    fn set(&self, text: Option<Input<'_>>) -> Result {
        let Input(string) = text.ok_or(EINVAL)?;
        let bytes = string.to_bytes_with_nul();
        if bytes.len() > MAX_BYTES {
            return Err(ENOSPC);
        }
        if bytes != self.get().to_bytes_with_nul() {
            // If two calls race, one string is leaked.
            let text = Text {
                string: string.try_into()?,
                older: self.newest.load(Acquire),
            };
            // INVARIANT: The list takes the new box, which takes the rest of the list.
            self.newest
                .store(KBox::into_raw(KBox::new(text, GFP_KERNEL)?), Release);
        }
        Ok(())
    }

    fn show(&self, output: &mut Output<'_>) -> Result {
        let bytes = self.get().to_bytes_with_nul();
        output.raw_line(bytes.strip_suffix(&[0]).unwrap_or(bytes))
    }

    unsafe fn free(&self) {
        let mut next = self.newest.load(Acquire);
        while !next.is_null() {
            // SAFETY: By the type invariant this is a box, and the caller rules out other users.
            next = unsafe { KBox::from_raw(next) }.older;
        }
    }
}
