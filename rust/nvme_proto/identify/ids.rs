// SPDX-License-Identifier: GPL-2.0

//! The unique identifiers of a namespace, and the Namespace Identification Descriptor list.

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

/// The identifiers of a namespace. An identifier that was not reported is all zeroes.
///
/// If they change, the NSID has been reused for a different namespace.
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
    /// Returns a copy with only the command set, for a controller whose identifiers are not unique.
    #[must_use]
    pub fn cleared(self) -> Self {
        Self {
            csi: self.csi,
            ..Self::default()
        }
    }

    /// Returns the identifiers, or their [cleared](Self::cleared) form if `quirks` mark them as
    /// bogus.
    #[must_use]
    pub fn trusted(self, quirks: Quirks) -> Self {
        if quirks.contains(Quirks::BOGUS_NID) {
            self.cleared()
        } else {
            self
        }
    }

    /// Returns whether `other` identifies the same namespace.
    ///
    /// A firmware update may add or drop types of identifier. The two therefore also match if at
    /// least one type is present in both, and every type that is present in both is equal.
    pub fn is_same_as(&self, other: &Self) -> bool {
        fn compare<const N: usize>(a: &[u8; N], b: &[u8; N]) -> Option<bool> {
            (*a != [0; N] && *b != [0; N]).then_some(a == b)
        }
        let results = [
            compare(&self.eui64, &other.eui64),
            compare(&self.nguid, &other.nguid),
            compare(&self.uuid, &other.uuid),
        ];
        let overlaps = results.contains(&Some(true)) && !results.contains(&Some(false));
        self == other || (self.csi == other.csi && overlaps)
    }

    /// Fills in a missing EUI64 or NGUID from Identify Namespace, if `version` has that field.
    pub(super) fn fill_in(mut self, data: &Data, version: Version) -> Self {
        if version.at_least(1, 1) && self.eui64 == [0; 8] {
            self.eui64 = field::<_, 120>(data);
        }
        if version.at_least(1, 2) && self.nguid == [0; 16] {
            self.nguid = field::<_, 104>(data);
        }
        self
    }
}

/// The contents of a "Namespace Identification Descriptor" list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IdDescriptors {
    pub(super) ids: NamespaceIds,
    /// Whether the list had a Command Set Identifier descriptor.
    pub(super) has_csi: bool,
}

impl IdDescriptors {
    /// Parses the data of [`Identify::Descriptors`](super::Identify::Descriptors).
    ///
    /// Descriptors of unknown types are skipped. Parsing stops at a descriptor that is empty, runs
    /// past the end of the data or has the wrong length for its type. The earlier ones are kept.
    pub fn parse(data: &Data) -> Self {
        let mut found = Self::default();
        let mut rest = data.as_slice();
        while let Some(tail) = found.parse_descriptor(rest) {
            rest = tail;
        }
        found
    }

    /// Records the first descriptor of `list`. Returns the rest of the list, or `None` at its end.
    fn parse_descriptor<'a>(&mut self, list: &'a [u8]) -> Option<&'a [u8]> {
        let (&[nidt, nidl, _, _], rest) = list.split_first_chunk()?;
        let (nid, rest) = rest.split_at_checked(nidl.into())?;
        if nid.is_empty() {
            return None;
        }
        match nidt {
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
