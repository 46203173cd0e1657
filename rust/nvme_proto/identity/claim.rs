// SPDX-License-Identifier: GPL-2.0

//! The checks for namespaces that report the same identifiers.

use core::fmt;

use super::{
    names::reported,
    Subsystem, //
};
use crate::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceIds, //
    }, //
};

/// The NSID and the identifiers that a namespace reports.
///
/// Check a new namespace with [`Self::against_others`] and then with [`Self::among_siblings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The NSID on the controller that reports the namespace.
    pub nsid: Nsid,
    /// The identifiers, after [`NamespaceIds::cleared`] if the controller's are bogus.
    pub ids: NamespaceIds,
    /// Whether the namespace may be attached to several controllers (NMIC).
    pub shared: bool,
}

impl Claim {
    /// Checks this namespace of `subsystem` against `others`, which are the identifiers of the
    /// namespaces in all other subsystems.
    pub fn against_others(
        &self,
        subsystem: &Subsystem,
        others: impl IntoIterator<Item = NamespaceIds>,
    ) -> Duplicates {
        if !others.into_iter().any(|ids| overlap(&self.ids, &ids)) {
            Duplicates::Keep
        } else if self.shared && subsystem.may_have_several_controllers {
            Duplicates::Ignore
        } else {
            Duplicates::Clear
        }
    }

    /// Checks this namespace of `controller` against the `siblings` that its subsystem already has.
    ///
    /// Each sibling comes with a value of the caller's choice. If a sibling is the same namespace
    /// seen through another controller, the result is its value, and both disks get the same
    /// number. The result is `Ok(None)` if the namespace is new to the subsystem.
    pub fn among_siblings<T>(
        &self,
        controller: &ControllerInfo,
        siblings: impl IntoIterator<Item = (Self, T)>,
    ) -> Result<Option<T>, Conflict> {
        let mut outcome = Ok(None);
        for (sibling, value) in siblings {
            // Without unique NSIDs, each controller may number its private namespaces as it likes,
            // so an equal NSID means nothing.
            let nsid_is_unique = sibling.shared || controller.has_unique_nsids;
            if sibling.nsid == self.nsid && nsid_is_unique {
                return match (self.shared && sibling.shared, self.ids == sibling.ids) {
                    (true, true) => Ok(Some(value)),
                    (true, false) => Err(Conflict::IdsDiffer),
                    (false, _) => Err(Conflict::NotShared),
                };
            }
            if overlap(&self.ids, &sibling.ids) {
                outcome = Err(Conflict::IdsTaken);
            }
        }
        outcome
    }
}

/// Returns whether the two have a UUID, an NGUID or an EUI64 in common.
fn overlap(a: &NamespaceIds, b: &NamespaceIds) -> bool {
    reported(&a.uuid) == Some(&b.uuid)
        || reported(&a.nguid) == Some(&b.nguid)
        || reported(&a.eui64) == Some(&b.eui64)
}

/// What to do with a namespace after comparing its identifiers with those in other subsystems.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// The identifiers are unique. Use them.
    Keep,
    /// The identifiers are duplicates. Continue with [`NamespaceIds::cleared`], and give the
    /// controller [`Quirks::BOGUS_NID`](crate::quirks::Quirks::BOGUS_NID) so that later scans do
    /// the same.
    Clear,
    /// The identifiers are duplicates, and this could be a second path to the same namespace. Do
    /// not create a disk for it.
    Ignore,
}

/// Why a namespace conflicts with another one in its subsystem, and so gets no disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// A namespace with a different NSID, or an unrelated private one, has one of its identifiers.
    IdsTaken,
    /// Another controller has the same NSID, and one of the two reports the namespace as private.
    NotShared,
    /// Another controller reports other identifiers for its NSID.
    IdsDiffer,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IdsTaken => "another namespace of the subsystem has the same identifiers",
            Self::NotShared => "it is private, yet another controller has it",
            Self::IdsDiffer => "another controller reports other identifiers for it",
        })
    }
}
