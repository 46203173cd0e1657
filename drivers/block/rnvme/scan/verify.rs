// SPDX-License-Identifier: GPL-2.0

//! Checking during a bring-up that each disk still has the same media, before its I/O resumes.
//!
//! The scan that follows a reset would be too late: the writes that were waiting would go first.

use super::attached::AttachedNamespaces;
use crate::{
    admin::{
        self,
        AdminQueue,
        NamespaceStatus, //
    },
    common::ControllerIdentity,
    hardware::Hardware,
    namespace::Namespace, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// Verifies every namespace, and leaves all disks frozen and quiesced.
pub(crate) fn verify_all(
    attached: &AttachedNamespaces,
    admin: &AdminQueue,
    identity: &ControllerIdentity,
) -> Result {
    mark_unverified(attached);
    while let Some(namespace) = take_unverified(attached, |_| true) {
        verify(admin, identity, &namespace)?;
    }
    Ok(())
}

/// Verifies every namespace, and unfreezes each disk as soon as it has been verified.
///
/// Disks that are in use come first, so their pause does not grow with the number of namespaces.
pub(crate) fn verify_and_unfreeze(
    attached: &AttachedNamespaces,
    admin: &AdminQueue,
    identity: &ControllerIdentity,
    hardware: &Hardware,
) -> Result {
    let release = |namespace: &Namespace| {
        verify(admin, identity, namespace)?;
        hardware.unfreeze_disk(namespace.queue_ref())
    };
    mark_unverified(attached);

    // The disks are unquiesced all at once, and a freeze does not hold back requests that exist
    // already. So the disks that have any, or may have because they are being added, come first.
    let has_requests = |ns: &Namespace| ns.queue_ref().is_none_or(|queue| !queue.is_drained());
    for namespace in attached.iter().filter(|ns| has_requests(ns)) {
        if namespace.is_unverified.xchg(false, Relaxed) {
            release(&namespace)?;
        }
    }
    hardware.unquiesce_io()?;

    let has_waiters = |ns: &Namespace| ns.queue_ref().is_some_and(|queue| queue.has_waiters());
    let next =
        || take_unverified(attached, has_waiters).or_else(|| take_unverified(attached, |_| true));
    while let Some(namespace) = next() {
        release(&namespace)?;
    }
    Ok(())
}

fn mark_unverified(attached: &AttachedNamespaces) {
    for namespace in attached.iter() {
        namespace.is_unverified.store(true, Relaxed);
    }
}

/// Returns the first unverified namespace that `predicate` accepts, and clears its mark.
fn take_unverified(
    attached: &AttachedNamespaces,
    predicate: impl Fn(&Namespace) -> bool,
) -> Option<Arc<Namespace>> {
    let namespace = attached.find(|ns| ns.is_unverified.load(Relaxed) && predicate(ns))?;
    namespace.is_unverified.store(false, Relaxed);
    Some(namespace)
}

/// Marks `namespace` stale unless the controller still has the same media, in the same format.
fn verify(admin: &AdminQueue, identity: &ControllerIdentity, namespace: &Namespace) -> Result {
    if !is_unchanged(admin, identity, namespace)? {
        namespace.io.mark_stale_and_warn();
    }
    Ok(())
}

fn is_unchanged(
    admin: &AdminQueue,
    identity: &ControllerIdentity,
    namespace: &Namespace,
) -> Result<bool> {
    let info = &identity.info;
    if identity.io_queues.is_none() || !namespace.is_on_drive(info) {
        return Ok(false);
    }
    let status = admin::identify_namespace(admin, info, namespace.io.nsid())?;
    Ok(match status {
        NamespaceStatus::Active(found) => {
            namespace.format_unconfirmed.store(false, Relaxed);
            namespace.is_same_media(info, &found) && namespace.is_same_format(&found)
        }
        NamespaceStatus::Inactive => false,
        // With no answer, only a Format that was under way suggests that it has changed.
        NamespaceStatus::NotReady | NamespaceStatus::Unknown(_) => {
            !namespace.format_unconfirmed.load(Relaxed)
        }
    })
}
