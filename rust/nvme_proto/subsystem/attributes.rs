// SPDX-License-Identifier: GPL-2.0

//! The identifiers of a namespace as sysfs shows them.

use core::fmt;

use super::SubsystemInfo;
use crate::{
    block::Nsid,
    identify::NamespaceIds, //
};

/// Returns `id` unless it is all zeroes, which means that the controller did not report it.
pub(super) fn reported<const N: usize>(id: &[u8; N]) -> Option<&[u8; N]> {
    (*id != [0; N]).then_some(id)
}

impl NamespaceIds {
    /// Returns the `uuid` attribute, if there is one. The NGUID stands in for a missing UUID.
    pub fn uuid_attribute(&self) -> Option<Uuid> {
        match reported(&self.uuid) {
            Some(&uuid) => Some(Uuid(uuid)),
            None => self.nguid_attribute(),
        }
    }

    /// Returns the `nguid` attribute, if there is one.
    pub fn nguid_attribute(&self) -> Option<Uuid> {
        reported(&self.nguid).map(|&id| Uuid(id))
    }

    /// Returns the `eui` attribute, if there is one.
    pub fn eui_attribute(&self) -> Option<Eui> {
        reported(&self.eui64).map(|&id| Eui(id))
    }

    /// Returns the NGUID, or else the EUI64, for the block layer's `BLK_UID_EUI64` request.
    pub fn unique_id(&self) -> Option<&[u8]> {
        let eui64 = reported(&self.eui64).map(<[u8; 8]>::as_slice);
        reported(&self.nguid).map(<[u8; 16]>::as_slice).or(eui64)
    }

    /// Returns the `wwid` attribute, which every namespace has.
    pub fn wwid<'a>(&'a self, subsystem: &'a SubsystemInfo, nsid: Nsid) -> Wwid<'a> {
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
        for (byte, index) in self.0.iter().zip(0..16) {
            if matches!(index, 4 | 6 | 8 | 10) {
                f.write_str("-")?;
            }
            write!(f, "{byte:02x}")?;
        }
        Ok(())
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

/// Displays a namespace's UUID, NGUID or EUI64, in that order of preference. Without any of them it
/// displays a name made of the vendor ID, serial number, model number and NSID.
#[derive(Clone, Copy, Debug)]
pub struct Wwid<'a> {
    ids: &'a NamespaceIds,
    subsystem: &'a SubsystemInfo,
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

/// Displays bytes as two hexadecimal digits each.
struct Hex<'a>(&'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
