// SPDX-License-Identifier: GPL-2.0

//! Parameters whose value fits in a word. They take the same text as the kernel's own types.

use super::Value;
use crate::{
    atomic::InlineAccess,
    sysfs::{
        Input,
        Output, //
    },
};
use core::ops::RangeInclusive;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        Relaxed, //
    },
};

/// A boolean parameter. Its name alone sets it.
pub struct Bool(Atomic<u32>);

impl Bool {
    #[doc(hidden)]
    pub const fn new(default: bool) -> Self {
        Self(Atomic::new(default as u32))
    }

    /// Returns the current value.
    #[inline]
    pub fn get(&self) -> bool {
        self.0.read_once() != 0
    }
}

impl Value for Bool {
    fn set(&self, text: Option<Input<'_>>) -> Result {
        self.0
            .write_once(text.map_or(Ok(true), Input::boolean)?.into());
        Ok(())
    }

    fn show(&self, output: &mut Output<'_>) -> Result {
        output.raw_line(if self.get() { b"Y" } else { b"N" })
    }
}

/// An `int` parameter.
pub struct Int(Atomic<i32>);

impl Int {
    #[doc(hidden)]
    pub const fn new(default: i32) -> Self {
        Self(Atomic::new(default))
    }

    /// Returns the current value.
    pub fn get(&self) -> i32 {
        self.0.load(Relaxed)
    }
}

impl Value for Int {
    fn set(&self, text: Option<Input<'_>>) -> Result {
        self.0.store(text.ok_or(EINVAL)?.signed()?, Relaxed);
        Ok(())
    }

    fn show(&self, output: &mut Output<'_>) -> Result {
        output.show(self.get())
    }
}

/// Parses an unsigned number. Like `kstrtouint`, it fails with [`ERANGE`] if that is no `N`.
fn unsigned<N: TryFrom<u64>>(text: Option<Input<'_>>) -> Result<N> {
    N::try_from(text.ok_or(EINVAL)?.unsigned(None)?).map_err(|_| ERANGE)
}

/// An `unsigned long` parameter.
pub struct Ulong(Atomic<usize>);

impl Ulong {
    #[doc(hidden)]
    pub const fn new(default: usize) -> Self {
        Self(Atomic::new(default))
    }

    /// Returns the current value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed) as u64
    }
}

impl Value for Ulong {
    fn set(&self, text: Option<Input<'_>>) -> Result {
        self.0.store(unsigned(text)?, Relaxed);
        Ok(())
    }

    fn show(&self, output: &mut Output<'_>) -> Result {
        output.show(self.get())
    }
}

/// An unsigned parameter with a range.
pub struct Uint {
    value: Atomic<u32>,
    range: fn() -> RangeInclusive<u32>,
}

impl Uint {
    #[doc(hidden)]
    pub const fn new(default: u32, range: fn() -> RangeInclusive<u32>) -> Self {
        Self {
            value: Atomic::new(default),
            range,
        }
    }

    /// Returns the current value.
    #[inline]
    pub fn get(&self) -> u32 {
        self.value.read_once()
    }
}

impl Value for Uint {
    fn set(&self, text: Option<Input<'_>>) -> Result {
        let value = unsigned(text)?;
        if !(self.range)().contains(&value) {
            return Err(EINVAL);
        }
        self.value.write_once(value);
        Ok(())
    }

    fn show(&self, output: &mut Output<'_>) -> Result {
        output.show(self.get())
    }
}

/// A parameter that is set to one of a list of words. Its default is the first.
pub struct Choice {
    index: Atomic<u32>,
    words: &'static [&'static str],
}

impl Choice {
    #[doc(hidden)]
    pub const fn new(words: &'static [&'static str]) -> Self {
        Self {
            index: Atomic::new(0),
            words,
        }
    }

    /// Returns the index of the current word.
    pub fn get(&self) -> u32 {
        self.index.load(Relaxed)
    }
}

impl Value for Choice {
    fn set(&self, text: Option<Input<'_>>) -> Result {
        let index = text.ok_or(EINVAL)?.one_of(self.words)?;
        self.index.store(index, Relaxed);
        Ok(())
    }

    fn show(&self, output: &mut Output<'_>) -> Result {
        let word = self.words.get(self.get() as usize).unwrap_or(&"");
        output.raw_line(word.as_bytes())
    }
}
