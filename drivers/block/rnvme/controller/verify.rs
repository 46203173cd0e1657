// SPDX-License-Identifier: GPL-2.0

//! Checking after a reset that each disk still has the same media, before its I/O goes on.
//!
//! The scan that follows a reset comes too late for that, as waiting writes would go first.

use super::{
    Controller,
    Facts, //
};
use crate::{
    admin::{
        Admin,
        Found, //
    },
    hardware::Hardware,
    namespace::Namespace,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};

impl Controller {
    /// Verifies every namespace, and lets no I/O go on.
    pub(super) fn verify_all(&self, admin: &mut Admin<'_>, facts: &Facts) -> Result {
        self.distrust_namespaces();
        while let Some(namespace) = self.take_unverified(|_| true) {
            self.verify(admin, facts, &namespace)?;
        }
        Ok(())
    }

    /// Verifies every namespace, and lets the I/O of each go on at once.
    ///
    /// Those that someone is waiting for come first, so the pause does not grow with their number.
    pub(super) fn verify_and_release(
        &self,
        hardware: &Hardware,
        admin: &mut Admin<'_>,
        facts: &Facts,
    ) -> Result {
        self.distrust_namespaces();
        // A freeze does not hold back the requests that exist already.
        let has_requests = |it: &Namespace| it.handle().is_none_or(|queue| !queue.is_drained());
        while let Some(namespace) = self.take_unverified(has_requests) {
            self.verify(admin, facts, &namespace)?;
            hardware.release_disk(&namespace)?;
        }
        hardware.dispatch_io()?;

        let is_awaited = |it: &Namespace| it.handle().is_some_and(|queue| queue.has_waiters());
        let next = || {
            self.take_unverified(is_awaited)
                .or_else(|| self.take_unverified(|_| true))
        };
        while let Some(namespace) = next() {
            self.verify(admin, facts, &namespace)?;
            hardware.release_disk(&namespace)?;
        }
        Ok(())
    }

    fn distrust_namespaces(&self) {
        for namespace in self.attached.lock().values() {
            namespace.is_unverified.store(true, Relaxed);
        }
    }

    /// Returns the first namespace that is `wanted` and has not been returned since the reset.
    fn take_unverified(&self, wanted: impl Fn(&Namespace) -> bool) -> Option<Arc<Namespace>> {
        let attached = self.attached.lock();
        let mut namespaces = attached.values();
        let found = namespaces.find(|it| it.is_unverified.load(Relaxed) && wanted(it))?;
        found.is_unverified.store(false, Relaxed);
        Some(found.clone())
    }

    /// Cuts the disk off if the drive no longer has the same media for it.
    fn verify(&self, admin: &mut Admin<'_>, facts: &Facts, namespace: &Namespace) -> Result {
        let nsid = namespace.nsid();
        let is_same = facts.io_queues.is_some()
            && namespace.is_on(&facts.info)
            && match admin.identify_namespace(self, &facts.info, nsid)? {
                Found::Present(now) => {
                    namespace.may_be_formatted.store(false, Relaxed);
                    namespace.is(&facts.info, &now) && namespace.has_blocks_of(&now)
                }
                Found::Absent => false,
                // Nothing else says that it has changed.
                Found::NotReady | Found::Refused(_) => !namespace.may_be_formatted.load(Relaxed),
            };
        if !is_same {
            namespace.retire_and_report();
        }
        Ok(())
    }
}
