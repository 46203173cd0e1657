// SPDX-License-Identifier: GPL-2.0

//! What happens when namespaces report the same identifiers.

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

/// What a namespace says that it is.
///
/// A new one goes through [`Self::against_others`] and then [`Self::among_siblings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Its number on its controller.
    pub nsid: Nsid,
    /// Its identifiers, after [`NamespaceIds::cleared`] if they are not to be trusted.
    pub ids: NamespaceIds,
    /// [`Attributes::shared`](crate::identify::Attributes::shared).
    pub shared: bool,
}

impl Claim {
    /// Compares a namespace of `subsystem` with the namespaces of all `others`.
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

    /// Compares a namespace of `controller` with those that its subsystem has already.
    ///
    /// Each sibling comes with a value of the caller's. If one of them is this very namespace as
    /// another controller sees it, its value is returned, and both disks have the same number.
    pub fn among_siblings<T>(
        &self,
        controller: &ControllerInfo,
        siblings: impl IntoIterator<Item = (Self, T)>,
    ) -> Result<Option<T>, Conflict> {
        let mut outcome = Ok(None);
        for (sibling, value) in siblings {
            // Otherwise each controller may number its private namespaces as it likes.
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

/// Returns whether any one identifier is in both.
fn overlap(a: &NamespaceIds, b: &NamespaceIds) -> bool {
    reported(&a.uuid) == Some(&b.uuid)
        || reported(&a.nguid) == Some(&b.nguid)
        || reported(&a.eui64) == Some(&b.eui64)
}

/// What to do with a namespace's identifiers, given those of other subsystems.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// No other has them.
    Keep,
    /// Another has them. Go on with [`NamespaceIds::cleared`], and give the controller
    /// [`Quirks::BOGUS_NID`](crate::quirks::Quirks::BOGUS_NID) so that later scans agree.
    Clear,
    /// Another has them, and this could be a second path to it. It gets no disk.
    Ignore,
}

/// Why a namespace cannot be in its subsystem, and so gets no disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// A different namespace has one of its identifiers.
    IdsTaken,
    /// Another controller has its NSID, and one of the two calls it private.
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
