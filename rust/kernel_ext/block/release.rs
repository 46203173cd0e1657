// SPDX-License-Identifier: GPL-2.0

//! Keeping the module loaded until its last disk has been released.
//!
//! An open disk pins the module, but the last close lets go of the module before it lets go of the
//! disk. Releasing the disk then reads the module's operations and calls one of them.

use crate::{
    bindings,
    time, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        Acquire,
        Atomic,
        Full,
        Relaxed, //
    },
};

/// The disks that have not been released.
static DISKS: Atomic<usize> = Atomic::new(0);

/// Whether new disks are allowed: one while a [`ReleaseGuard`] exists.
static IS_OPEN: Atomic<u32> = Atomic::new(0);

/// Not zero once the release of a disk has been left to someone else than its driver.
static HAS_LATE_RELEASE: Atomic<u32> = Atomic::new(0);

/// Lets the module add disks. Dropping it waits until all of them have been released.
///
/// The module's own data holds it, and drops it after the last [`GenDisk`](super::GenDisk).
pub struct ReleaseGuard(());

impl ReleaseGuard {
    /// Fails with [`EBUSY`] if the module has one already.
    pub fn new() -> Result<Self> {
        IS_OPEN.cmpxchg(0, 1, Full).map_err(|_| EBUSY)?;
        Ok(Self(()))
    }
}

impl Drop for ReleaseGuard {
    fn drop(&mut self) {
        // Pairs with `DiskCount::new`: either that sees this store, or this sees its count.
        IS_OPEN.xchg(0, Full);
        while DISKS.load(Acquire) != 0 {
            time::sleep(10);
        }
        if HAS_LATE_RELEASE.load(Relaxed) != 0 {
            // The task that released a disk may have been preempted on its way out of the module.
            // Only a kernel with `CONFIG_TASKS_RCU` or without preemption can wait for that.
            // SAFETY: Always safe to call.
            unsafe { bindings::synchronize_rcu_tasks() };
        }
    }
}

/// Counts one disk until it is dropped, which is the last thing that its release does.
pub(super) struct DiskCount(());

impl DiskCount {
    /// Fails with [`ENODEV`] unless a [`ReleaseGuard`] exists.
    pub(super) fn new() -> Result<Self> {
        DISKS.fetch_add(1, Full);
        let this = Self(());
        match IS_OPEN.load(Relaxed) {
            0 => Err(ENODEV),
            _ => Ok(this),
        }
    }

    /// Takes note that a disk has outlived its [`GenDisk`](super::GenDisk).
    pub(super) fn expect_late_release() {
        HAS_LATE_RELEASE.store(1, Relaxed);
    }
}

impl Drop for DiskCount {
    fn drop(&mut self) {
        DISKS.fetch_sub(1, Full);
    }
}
