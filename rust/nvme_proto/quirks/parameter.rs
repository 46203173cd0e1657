// SPDX-License-Identifier: GPL-2.0

//! The `quirks` module parameter.

use core::{
    fmt,
    iter, //
};

use super::{
    PciId,
    Quirks, //
};
use crate::identify::Escaped;

/// The text of the parameter: entries of the form `VID:DID:name,^name`, joined by `-`.
///
/// The IDs are hexadecimal. A name sets a quirk, and `^` before a name clears it. The parts that
/// [`Self::for_each_error`] reports are skipped, and the others still apply.
#[derive(Clone, Copy, Debug)]
pub struct Parameter<'a>(pub &'a [u8]);

impl<'a> Parameter<'a> {
    /// Returns `quirks` as changed by the first entry for this PCI ID.
    ///
    /// A quirk that the entry both sets and clears ends up clear.
    pub fn apply(self, quirks: Quirks, id: PciId) -> Quirks {
        let mut entries = self.entries().flatten();
        let Some(entry) = entries.find(|entry| entry.id == id) else {
            return quirks;
        };
        let (mut set, mut clear) = (quirks, Quirks::default());
        for change in entry.changes().flatten() {
            match change {
                Change::Set(quirk) => set = set | quirk,
                Change::Clear(quirk) => clear = clear | quirk,
            }
        }
        set.without(clear)
    }

    /// Calls `report` for each malformed entry and each unknown name, from left to right.
    pub fn for_each_error(self, mut report: impl FnMut(ParseError<'a>)) {
        for entry in self.entries() {
            match entry {
                Ok(entry) => entry
                    .changes()
                    .filter_map(Result::err)
                    .for_each(&mut report),
                Err(error) => report(error),
            }
        }
    }

    fn entries(self) -> impl Iterator<Item = Result<Entry<'a>, ParseError<'a>>> {
        items(self.0, b'-').map(|text| Entry::parse(text).ok_or(ParseError::Malformed(text)))
    }
}

/// A part of a [`Parameter`] that cannot be parsed. It displays as a line that is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseError<'a> {
    /// This entry does not start with two IDs.
    Malformed(&'a [u8]),
    /// No quirk has this name.
    Unknown(&'a [u8]),
}

impl fmt::Display for ParseError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(text) => write!(f, "\"{}\" is not VID:DID:names", Escaped(text)),
            Self::Unknown(name) => write!(f, "no quirk is called \"{}\"", Escaped(name)),
        }
    }
}

/// One `VID:DID:names` entry.
struct Entry<'a> {
    id: PciId,
    /// The comma-separated names, not yet parsed.
    names: &'a [u8],
}

/// One name in an [`Entry`].
enum Change {
    Set(Quirks),
    Clear(Quirks),
}

impl<'a> Entry<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (vendor, rest) = split_once(text, b':')?;
        let (device, names) = split_once(rest, b':')?;
        let id = (hex(vendor)?, hex(device)?);
        Some(Self { id, names })
    }

    fn changes(&self) -> impl Iterator<Item = Result<Change, ParseError<'a>>> {
        items(self.names, b',').map(|item| match item {
            [b'^', name @ ..] => quirk(name).map(Change::Clear),
            name => quirk(name).map(Change::Set),
        })
    }
}

/// Looks up a quirk by its name.
fn quirk(name: &[u8]) -> Result<Quirks, ParseError<'_>> {
    match Quirks::NAMED
        .iter()
        .find(|(_, known)| known.as_bytes() == name)
    {
        Some(&(quirk, _)) => Ok(quirk),
        None => Err(ParseError::Unknown(name)),
    }
}

/// Parses a hexadecimal number, which may start with `0x`.
fn hex(text: &[u8]) -> Option<u16> {
    let ([b'0', b'x' | b'X', digits @ ..] | digits) = text;
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u16, |value, &digit| {
        let digit = char::from(digit).to_digit(16)?;
        Some(value.checked_mul(16)? | digit as u16)
    })
}

/// Returns what comes before and after the first `separator`.
fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    let (before, rest) = text.split_at_checked(at)?;
    Some((before, rest.get(1..)?))
}

/// Splits `list` at each `separator`, and skips empty items.
fn items(mut list: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        if list.is_empty() {
            return None;
        }
        let item;
        (item, list) = split_once(list, separator).unwrap_or((list, &[]));
        Some(item)
    })
    .filter(|item| !item.is_empty())
}
