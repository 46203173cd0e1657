// SPDX-License-Identifier: GPL-2.0

//! Keeping the module loaded until its last disk has been released.
//!
//! An open disk holds a reference to the module, but the last close drops that reference before it
//! drops the disk. Releasing the disk then reads the module's `block_device_operations` and calls
//! `free_disk`, so unloading has to wait for it.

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

/// The number of disks that have not been released.
static DISKS: Atomic<usize> = Atomic::new(0);

/// 1 while a [`ReleaseGuard`] exists, and so disks may be added. Otherwise 0.
static HAS_GUARD: Atomic<u32> = Atomic::new(0);

/// 1 once a task that holds no reference to the module may be the last to use a disk.
static HAS_LATE_RELEASE: Atomic<u32> = Atomic::new(0);

/// Allows the module to add disks. Dropping it waits until all of them have been released.
///
/// Keep it in the module's data, and drop it after the last [`GenDisk`](super::GenDisk).
///
/// # Examples
///
/// ```
/// use kernel_ext::block::ReleaseGuard;
///
/// let guard = ReleaseGuard::new()?;
/// assert_eq!(ReleaseGuard::new().err(), Some(EBUSY));
/// drop(guard);
/// assert!(ReleaseGuard::new().is_ok());
/// # Ok::<(), Error>(())
/// ```
pub struct ReleaseGuard(());

impl ReleaseGuard {
    /// Fails with [`EBUSY`] if the module has one already.
    pub fn new() -> Result<Self> {
        HAS_GUARD.cmpxchg(0, 1, Full).map_err(|_| EBUSY)?;
        Ok(Self(()))
    }
}

impl Drop for ReleaseGuard {
    fn drop(&mut self) {
        // Pairs with `DiskCount::new`: either that sees this store, or we see its increment.
        HAS_GUARD.xchg(0, Full);
        while DISKS.load(Acquire) != 0 {
            time::sleep(10);
        }
        if HAS_LATE_RELEASE.load(Relaxed) != 0 {
            // The task that released the last disk may have been preempted before it returned from
            // the module's code. Waiting for that needs `CONFIG_TASKS_RCU`, or a kernel without
            // preemption.
            // SAFETY: The function has no preconditions. It only waits for a grace period.
            unsafe { bindings::synchronize_rcu_tasks() };
        }
    }
}

/// Counts one disk in `DISKS`. Dropping it is the last step of releasing that disk.
pub(super) struct DiskCount(());

impl DiskCount {
    /// Fails with [`ENODEV`] unless a [`ReleaseGuard`] exists.
    pub(super) fn new() -> Result<Self> {
        DISKS.fetch_add(1, Full);
        let this = Self(());
        match HAS_GUARD.load(Relaxed) {
            0 => Err(ENODEV),
            _ => Ok(this),
        }
    }

    /// Records that a disk has outlived its [`GenDisk`](super::GenDisk), or has had a direct
    /// command, for which a plug calls into the module.
    pub(super) fn expect_late_release() {
        HAS_LATE_RELEASE.store(1, Relaxed);
    }
}

impl Drop for DiskCount {
    fn drop(&mut self) {
        DISKS.fetch_sub(1, Full);
    }
}
