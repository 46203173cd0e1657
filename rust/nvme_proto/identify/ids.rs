// SPDX-License-Identifier: GPL-2.0

//! What tells one namespace from another.

use super::{
    field::field,
    Data, //
};
use crate::{
    quirks::Quirks,
    regs::Version, //
};

/// The Command Set Identifier (CSI) of the NVM Command Set.
pub(super) const CSI_NVM: u8 = 0;
/// The CSI of the Zoned Namespace Command Set.
pub(super) const CSI_ZONED: u8 = crate::zone::CSI;

/// The identifiers of a namespace. One that was not reported is all zeroes.
///
/// If they change, the same NSID now stands for other media.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NamespaceIds {
    /// IEEE Extended Unique Identifier (EUI64).
    pub eui64: [u8; 8],
    /// Namespace Globally Unique Identifier (NGUID).
    pub nguid: [u8; 16],
    /// Namespace UUID.
    pub uuid: [u8; 16],
    /// Command Set Identifier (CSI). Zero is the NVM Command Set.
    pub csi: u8,
}

impl NamespaceIds {
    /// Returns only the command set, for a controller whose identifiers are not unique.
    #[must_use]
    pub fn cleared(self) -> Self {
        Self {
            csi: self.csi,
            ..Self::default()
        }
    }

    /// Returns as much as can be believed of a controller with `quirks`.
    #[must_use]
    pub fn trusted(self, quirks: Quirks) -> Self {
        if quirks.contains(Quirks::BOGUS_NID) {
            self.cleared()
        } else {
            self
        }
    }

    /// Returns whether `other` names the same media.
    ///
    /// New firmware may report more kinds of identifier, or fewer. One that both have settles it,
    /// unless another differs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        fn agree<const N: usize>(a: &[u8; N], b: &[u8; N]) -> Option<bool> {
            (*a != [0; N] && *b != [0; N]).then_some(a == b)
        }
        let kinds = [
            agree(&self.eui64, &other.eui64),
            agree(&self.nguid, &other.nguid),
            agree(&self.uuid, &other.uuid),
        ];
        let overlaps = kinds.contains(&Some(true)) && !kinds.contains(&Some(false));
        self == other || (self.csi == other.csi && overlaps)
    }

    /// Fills in what is missing from Identify Namespace, as far as `version` has the fields.
    pub(super) fn complete(mut self, data: &Data, version: Version) -> Self {
        if version.at_least(1, 1) && self.eui64 == [0; 8] {
            self.eui64 = field::<_, 120>(data);
        }
        if version.at_least(1, 2) && self.nguid == [0; 16] {
            self.nguid = field::<_, 104>(data);
        }
        self
    }
}

/// What a "Namespace Identification Descriptor" list holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptors {
    pub(super) ids: NamespaceIds,
    pub(super) has_csi: bool,
}

impl Descriptors {
    /// Parses the answer to [`Identify::Descriptors`](super::Identify::Descriptors).
    ///
    /// Unknown types are skipped. The list ends at a descriptor that is empty, runs off the page or
    /// has the wrong length for its type; those before it count.
    pub fn parse(data: &Data) -> Self {
        let mut found = Self::default();
        let mut rest = data.as_slice();
        while let Some(tail) = found.take_one(rest) {
            rest = tail;
        }
        found
    }

    /// Records the first descriptor of `list` and returns what follows it.
    fn take_one<'a>(&mut self, list: &'a [u8]) -> Option<&'a [u8]> {
        let (&[nidt, nidl, _, _], rest) = list.split_first_chunk()?;
        let (nid, rest) = rest.split_at_checked(nidl.into())?;
        match nidt {
            _ if nid.is_empty() => return None,
            1 => self.ids.eui64 = nid.try_into().ok()?,
            2 => self.ids.nguid = nid.try_into().ok()?,
            3 => self.ids.uuid = nid.try_into().ok()?,
            4 => {
                [self.ids.csi] = nid.try_into().ok()?;
                self.has_csi = true;
            }
            _ => {}
        }
        Some(rest)
    }
}
