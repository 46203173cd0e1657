// SPDX-License-Identifier: GPL-2.0

//! Strings in Identify data.

use core::fmt::{
    self,
    Write, //
};

/// A field of `N` bytes that ought to be ASCII, padded with spaces.
///
/// It displays without the padding and with anything unprintable escaped, so it is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<const N: usize>(pub(super) [u8; N]);

impl<const N: usize> Text<N> {
    /// Returns the bytes as the controller gave them, padding included.
    pub fn padded(&self) -> &[u8; N] {
        &self.0
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.as_slice();
        while let [rest @ .., b' ' | 0] = text {
            text = rest;
        }
        text.iter().try_for_each(|&byte| match byte {
            b' '..=b'~' if byte != b'\\' => f.write_char(byte.into()),
            _ => write!(f, "\\x{byte:02x}"),
        })
    }
}
