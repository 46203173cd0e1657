// SPDX-License-Identifier: GPL-2.0

//! The identifiers of a namespace as text.

use core::fmt;

use super::Subsystem;
use crate::{
    block::Nsid,
    identify::NamespaceIds, //
};

/// Returns `id` unless it is all zeroes, which stands for "not reported".
pub(super) fn reported<const N: usize>(id: &[u8; N]) -> Option<&[u8; N]> {
    (*id != [0; N]).then_some(id)
}

impl NamespaceIds {
    /// Returns the `uuid` attribute, if there is one. The NGUID stands in for a missing UUID.
    pub fn uuid_attribute(&self) -> Option<Uuid> {
        reported(&self.uuid)
            .map(|&id| Uuid(id))
            .or(self.nguid_attribute())
    }

    /// Returns the `nguid` attribute, if there is one.
    pub fn nguid_attribute(&self) -> Option<Uuid> {
        reported(&self.nguid).map(|&id| Uuid(id))
    }

    /// Returns the `eui` attribute, if there is one.
    pub fn eui_attribute(&self) -> Option<Eui> {
        reported(&self.eui64).map(|&id| Eui(id))
    }

    /// Returns the 16 or 8 bytes that answer the block layer's request for `BLK_UID_EUI64`.
    pub fn unique_id(&self) -> Option<&[u8]> {
        let eui64 = reported(&self.eui64).map(<[u8; 8]>::as_slice);
        reported(&self.nguid).map(<[u8; 16]>::as_slice).or(eui64)
    }

    /// Returns the `wwid` attribute, which every namespace has.
    pub fn wwid<'a>(&'a self, subsystem: &'a Subsystem, nsid: Nsid) -> Wwid<'a> {
        Wwid {
            ids: self,
            subsystem,
            nsid,
        }
    }
}

/// Displays as `00112233-4455-6677-8899-aabbccddeeff`.
#[derive(Clone, Copy, Debug)]
pub struct Uuid([u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().zip(0..16).try_for_each(|(byte, n)| match n {
            4 | 6 | 8 | 10 => write!(f, "-{byte:02x}"),
            _ => write!(f, "{byte:02x}"),
        })
    }
}

/// Displays as `00 11 22 33 44 55 66 77`.
#[derive(Clone, Copy, Debug)]
pub struct Eui([u8; 8]);

impl fmt::Display for Eui {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, rest @ ..] = &self.0;
        write!(f, "{first:02x}")?;
        rest.iter().try_for_each(|byte| write!(f, " {byte:02x}"))
    }
}

/// Displays the best identifier that a namespace has, or else one made from its drive's.
#[derive(Clone, Copy, Debug)]
pub struct Wwid<'a> {
    ids: &'a NamespaceIds,
    subsystem: &'a Subsystem,
    nsid: Nsid,
}

impl fmt::Display for Wwid<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (reported(&self.ids.uuid), self.ids.unique_id()) {
            (Some(&uuid), _) => write!(f, "uuid.{}", Uuid(uuid)),
            (None, Some(id)) => write!(f, "eui.{}", Hex(id)),
            (None, None) => write!(
                f,
                "nvme.{:04x}-{}-{}-{:08x}",
                self.subsystem.vendor_id,
                Hex(self.subsystem.serial.trimmed()),
                Hex(self.subsystem.model.trimmed()),
                self.nsid.get()
            ),
        }
    }
}

struct Hex<'a>(&'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
