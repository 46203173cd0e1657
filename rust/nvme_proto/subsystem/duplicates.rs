// SPDX-License-Identifier: GPL-2.0

//! The checks for namespaces that report the same identifiers.

use core::fmt;

use super::{
    attributes::reported,
    SubsystemInfo, //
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
/// Check a new namespace with [`Self::check_other_subsystems`] and then with
/// [`Self::find_in_subsystem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceIdentity {
    /// The NSID on the controller that reports the namespace.
    pub nsid: Nsid,
    /// The identifiers, after [`NamespaceIds::cleared`] if the controller's are bogus.
    pub ids: NamespaceIds,
    /// Whether the namespace may be attached to several controllers (NMIC).
    pub shared: bool,
}

impl NamespaceIdentity {
    /// Returns whether the NSID means this namespace on every controller, as it does on
    /// `controller`.
    ///
    /// Otherwise each controller may number its private namespaces as it likes.
    pub fn has_unique_nsid(&self, controller: &ControllerInfo) -> bool {
        self.shared || controller.has_unique_nsids
    }

    /// Checks this namespace of `subsystem` against `others`, which are the identifiers of the
    /// namespaces in all other subsystems.
    pub fn check_other_subsystems(
        &self,
        subsystem: &SubsystemInfo,
        others: impl IntoIterator<Item = NamespaceIds>,
    ) -> DuplicateAction {
        if !others.into_iter().any(|ids| overlap(&self.ids, &ids)) {
            DuplicateAction::KeepIds
        } else if self.shared && subsystem.is_multi_controller {
            DuplicateAction::IgnoreNamespace
        } else {
            DuplicateAction::ClearIds
        }
    }

    /// Checks this namespace of `controller` against the `siblings` that its subsystem already has.
    ///
    /// Each sibling comes with a value of the caller's choice. If a sibling is the same namespace
    /// seen through another controller, the result is its value, and both disks get the same
    /// number. The result is `Ok(None)` if the namespace is new to the subsystem.
    pub fn find_in_subsystem<T>(
        &self,
        controller: &ControllerInfo,
        siblings: impl IntoIterator<Item = (Self, T)>,
    ) -> Result<Option<T>, IdConflict> {
        let mut result = Ok(None);
        for (sibling, value) in siblings {
            if sibling.nsid == self.nsid && sibling.has_unique_nsid(controller) {
                return match (self.shared && sibling.shared, self.ids == sibling.ids) {
                    (true, true) => Ok(Some(value)),
                    (true, false) => Err(IdConflict::IdsDiffer),
                    (false, _) => Err(IdConflict::NotShared),
                };
            }
            if overlap(&self.ids, &sibling.ids) {
                result = Err(IdConflict::IdsTaken);
            }
        }
        result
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
pub enum DuplicateAction {
    /// The identifiers are unique. Use them.
    KeepIds,
    /// The identifiers are duplicates. Continue with [`NamespaceIds::cleared`], and give the
    /// controller [`Quirks::BOGUS_NID`](crate::quirks::Quirks::BOGUS_NID) so that later scans do
    /// the same.
    ClearIds,
    /// The identifiers are duplicates, and this could be a second path to the same namespace. Do
    /// not create a disk for it.
    IgnoreNamespace,
}

/// Why a namespace conflicts with another one in its subsystem, and so gets no disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdConflict {
    /// A namespace with a different NSID, or an unrelated private one, has one of its identifiers.
    IdsTaken,
    /// Another controller has the same NSID, and one of the two reports the namespace as private.
    NotShared,
    /// Another controller reports other identifiers for its NSID.
    IdsDiffer,
    /// The shared disk has another size or format.
    FormatDiffers,
}

impl fmt::Display for IdConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IdsTaken => "another namespace of the subsystem has the same identifiers",
            Self::NotShared => "it is private, yet another controller has it",
            Self::IdsDiffer => "another controller reports other identifiers for it",
            Self::FormatDiffers => "another controller reports another size or format for it",
        })
    }
}
