// SPDX-License-Identifier: GPL-2.0

//! The ASCII strings in Identify data.

use core::fmt::{
    self,
    Write, //
};

/// A field of `N` bytes that should hold ASCII text padded with spaces, but may hold anything.
///
/// It displays without the trailing padding and with unprintable bytes escaped, so it is safe to
/// log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AsciiString<const N: usize>(pub(crate) [u8; N]);

impl<const N: usize> AsciiString<N> {
    /// Returns the bytes as the controller gave them, padding included.
    pub fn padded(&self) -> &[u8; N] {
        &self.0
    }

    /// Returns what sysfs shows: the bytes before the first NUL, with any spaces that pad them.
    ///
    /// They are not escaped, so keep them out of the log and of uevents.
    pub fn until_nul(&self) -> &[u8] {
        let end = self.0.iter().position(|&byte| byte == 0);
        end.and_then(|end| self.0.get(..end)).unwrap_or(&self.0)
    }

    /// Returns the bytes without the spaces and NULs at their end.
    pub(crate) fn trimmed(&self) -> &[u8] {
        let mut text = self.0.as_slice();
        while let [rest @ .., b' ' | 0] = text {
            text = rest;
        }
        text
    }

    /// Returns whether the two strings are equal apart from their padding. Firmware updates have
    /// been seen to change the padding.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.unpadded() == other.unpadded()
    }

    /// Returns the bytes without padding at either end, because some drives pad at the start.
    fn unpadded(&self) -> &[u8] {
        let mut text = self.trimmed();
        while let [b' ' | 0, rest @ ..] = text {
            text = rest;
        }
        text
    }

    /// Returns whether the field holds `text` followed only by spaces.
    pub(crate) fn equals(&self, text: &str) -> bool {
        self.0
            .split_at_checked(text.len())
            .is_some_and(|(start, padding)| {
                start == text.as_bytes() && padding.iter().all(|&byte| byte == b' ')
            })
    }
}

impl<const N: usize> fmt::Display for AsciiString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(self.trimmed()).fmt(f)
    }
}

/// Displays bytes with anything unprintable escaped.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &byte in self.0 {
            match byte {
                b' '..=b'~' if byte != b'\\' => f.write_char(byte.into())?,
                _ => write!(f, "\\x{byte:02x}")?,
            }
        }
        Ok(())
    }
}
