// SPDX-License-Identifier: GPL-2.0

//! Persistent reservations.
//!
//! Every `kind` here is a reservation type, an `enum pr_type` from 1 to 6. Zero stands for no
//! reservation, and replaces any value that is out of range.
//!
//! C header: [`include/linux/pr.h`](srctree/include/linux/pr.h)
//!
//! # Examples
//!
//! A disk with which one host can register, and that cannot be reserved.
//!
//! ```
//! # use examples::disk::{self, Link, Zero};
//! # use kernel_ext::block::{MqDiskOperations, ReleaseGuard};
//! use kernel::sync::atomic::{Atomic, Relaxed};
//! use kernel_ext::block::{
//!     mq::QueueRef,
//!     reservation::{Change, Failure, HeldReservation, RegisteredKeys, Reservations, Table},
//!     DiskOperations,
//! };
//!
//! struct OneKey(Atomic<u64>);
//!
//! impl DiskOperations for OneKey {
//!     type Queue = QueueRef<Zero>;
//!
//!     const GEOMETRY: (u8, u8) = (64, 32);
//!     const RESERVATIONS: Option<Table<Self>> = Some(Table::NEW);
//! }
//!
//! impl Reservations for OneKey {
//!     fn change(&self, _: &Self::Queue, change: Change) -> Result<(), Failure> {
//!         let Change::Register { old, new, .. } = change else {
//!             return Err(Failure::Device);
//!         };
//!         self.0.cmpxchg(old, new, Relaxed).map_err(|_| Failure::Conflict)?;
//!         Ok(())
//!     }
//!
//!     fn read_keys(&self, _: &Self::Queue, keys: &mut [u64]) -> Result<RegisteredKeys, Failure> {
//!         let key = self.0.load(Relaxed);
//!         if let Some(first) = keys.first_mut() {
//!             *first = key;
//!         }
//!         Ok(RegisteredKeys { generation: 0, total: (key != 0).into() })
//!     }
//!
//!     fn read_reservation(&self, _: &Self::Queue) -> Result<HeldReservation, Failure> {
//!         Ok(HeldReservation { generation: 0, key: 0, kind: 0 })
//!     }
//! }
//! # impl MqDiskOperations for OneKey {
//! #     type Driver = Zero;
//! #     fn queue_data(&self) -> &Link { &Link::Up }
//! # }
//!
//! # let _release = ReleaseGuard::new()?;
//! let _disk = disk::add(c"onekey", &disk::config(), OneKey(Atomic::new(0)))?;
//! // `IOC_PR_REGISTER` succeeds once and then has a conflict. `IOC_PR_READ_KEYS` finds the key.
//! examples::sh(cr#"perl -e '
//!     open DISK, "+<", "/dev/onekey" or die;
//!     ioctl(DISK, 0x401870c8, $register = pack "QQQ", 0, 7, 0) eq "0 but true" or die;
//!     ioctl(DISK, 0x401870c8, $register) == 0x18 or die;
//!     $keys = "k" x 8;
//!     ioctl(DISK, 0xc01070ce, $read = pack "LLP", 0, 1, $keys) or die;
//!     unpack("Q", $keys) == 7 or die'"#)?;
//! # Ok::<(), Error>(())
//! ```

use super::{
    disk::Disk,
    disk_operations::DiskData,
    DiskOperations, //
};
use crate::{
    bindings::{
        self,
        pr_type, //
    },
    compat::EOPNOTSUPP, //
};
use core::{
    marker::PhantomData,
    mem::offset_of, //
};
use kernel::prelude::*;

/// A change to the registrations of a disk, or to its reservation.
#[derive(Clone, Copy)]
pub enum Change {
    /// Register, replace or unregister this host's key. A key of zero means not registered.
    Register {
        /// The current key.
        old: u64,
        /// The new key.
        new: u64,
        /// Whether to skip checking `old` (`PR_FL_IGNORE_KEY`).
        ignores_key: bool,
    },
    /// Acquire the reservation.
    Reserve {
        /// This host's key.
        key: u64,
        /// The reservation type.
        kind: u8,
        /// Whether to skip checking `key` (`PR_FL_IGNORE_KEY`).
        ignores_key: bool,
    },
    /// Release the reservation.
    Release {
        /// This host's key.
        key: u64,
        /// The type of the reservation that is held.
        kind: u8,
    },
    /// Unregister other hosts, and take their reservation.
    Preempt {
        /// This host's key.
        key: u64,
        /// The key of the hosts to preempt.
        preempt_key: u64,
        /// The type of the new reservation.
        kind: u8,
        /// Whether to abort the commands of the preempted hosts.
        aborts: bool,
    },
    /// Release the reservation and remove every registration.
    Clear {
        /// This host's key.
        key: u64,
    },
}

/// The registrations of a disk.
#[derive(Clone, Copy)]
pub struct RegisteredKeys {
    /// The generation, which counts the changes to the registrations.
    pub generation: u32,
    /// The number of registered keys, including those that did not fit in the buffer.
    pub total: u32,
}

/// The reservation of a disk.
#[derive(Clone, Copy)]
pub struct HeldReservation {
    /// The generation, which counts the changes to the registrations.
    pub generation: u32,
    /// The holder's key, or zero.
    pub key: u64,
    /// The reservation type.
    pub kind: u8,
}

/// The reason why a reservation operation has failed.
#[derive(Clone, Copy)]
pub enum Failure {
    /// Another host has the reservation, or the key is wrong.
    Conflict,
    /// The path to the disk has failed.
    Path,
    /// The device has reported another error.
    Device,
    /// The operation was invalid, or failed before it reached the device.
    Error(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

fn to_raw(result: Result<(), Failure>) -> c_int {
    match result {
        Ok(()) => 0,
        Err(Failure::Conflict) => bindings::PR_STS_RESERVATION_CONFLICT,
        Err(Failure::Path) => bindings::PR_STS_PATH_FAILED,
        Err(Failure::Device) => bindings::PR_STS_IOERR,
        Err(Failure::Error(error)) => error.to_errno(),
    }
}

/// Returns `kind` if it is a reservation type, and otherwise zero.
fn valid_type(kind: u32) -> u8 {
    if kind <= bindings::PR_EXCLUSIVE_ACCESS_ALL_REGS {
        kind as u8
    } else {
        0
    }
}

/// Returns whether `flags` has `PR_FL_IGNORE_KEY`. Fails if it has any other flag.
fn ignores_key(flags: u32) -> Result<bool> {
    if flags & !bindings::PR_FL_IGNORE_KEY != 0 {
        return Err(EOPNOTSUPP);
    }
    Ok(flags != 0)
}

/// A disk's `pr_ops`. The methods may be called for a disk that has already been deleted.
pub trait Reservations: DiskOperations {
    /// Changes the registrations or the reservation.
    fn change(&self, queue: &Self::Queue, change: Change) -> Result<(), Failure>;

    /// Fills `keys` with as many of the registered keys as fit.
    fn read_keys(&self, queue: &Self::Queue, keys: &mut [u64]) -> Result<RegisteredKeys, Failure>;

    /// Returns the reservation.
    fn read_reservation(&self, queue: &Self::Queue) -> Result<HeldReservation, Failure>;
}

/// The table of a driver's [`Reservations`], for [`DiskOperations::RESERVATIONS`].
pub struct Table<T>(
    pub(super) &'static bindings::pr_ops,
    PhantomData<fn(T) -> T>,
);

impl<T: Reservations> Table<T> {
    /// The table for `T`.
    pub const NEW: Self = Self(Callbacks::<T>::OPS, PhantomData);
}

type Device = *mut bindings::block_device;

/// The `pr_ops` of `T`.
///
/// All functions have the same safety requirement: `bdev` must be an open block device of a disk
/// of `T`, and the other arguments must be as `struct pr_ops` defines them.
struct Callbacks<T>(PhantomData<T>);

impl<T: Reservations> Callbacks<T> {
    const OPS: &'static bindings::pr_ops = &bindings::pr_ops {
        pr_register: Some(Self::register),
        pr_reserve: Some(Self::reserve),
        pr_release: Some(Self::release),
        pr_preempt: Some(Self::preempt),
        pr_clear: Some(Self::clear),
        pr_read_keys: Some(Self::read_keys),
        pr_read_reservation: Some(Self::read_reservation),
    };

    fn change(disk: &Disk<DiskData<T>>, change: Result<Change>) -> c_int {
        let DiskData { data, queue, .. } = disk.private();
        change.map_or_else(Error::to_errno, |it| to_raw(T::change(data, queue, it)))
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn register(bdev: Device, old: u64, new: u64, flags: u32) -> c_int {
        let change = ignores_key(flags).map(|ignores_key| Change::Register {
            old,
            new,
            ignores_key,
        });
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_register`.
        Self::change(unsafe { Disk::of_bdev(bdev) }, change)
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn reserve(bdev: Device, key: u64, kind: pr_type, flags: u32) -> c_int {
        let kind = valid_type(kind.0);
        let change = ignores_key(flags).map(|ignores_key| Change::Reserve {
            key,
            kind,
            ignores_key,
        });
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_reserve`.
        Self::change(unsafe { Disk::of_bdev(bdev) }, change)
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn release(bdev: Device, key: u64, kind: pr_type) -> c_int {
        let kind = valid_type(kind.0);
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_release`.
        let disk = unsafe { Disk::of_bdev(bdev) };
        Self::change(disk, Ok(Change::Release { key, kind }))
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn preempt(
        bdev: Device,
        key: u64,
        preempt_key: u64,
        kind: pr_type,
        aborts: bool,
    ) -> c_int {
        let change = Change::Preempt {
            key,
            preempt_key,
            kind: valid_type(kind.0),
            aborts,
        };
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_preempt`.
        Self::change(unsafe { Disk::of_bdev(bdev) }, Ok(change))
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn clear(bdev: Device, key: u64) -> c_int {
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_clear`.
        Self::change(unsafe { Disk::of_bdev(bdev) }, Ok(Change::Clear { key }))
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn read_keys(bdev: Device, out: *mut bindings::pr_keys) -> c_int {
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_read_keys`.
        let DiskData { data, queue, .. } = unsafe { Disk::<DiskData<T>>::of_bdev(bdev) }.private();
        // SAFETY: This call has exclusive use of `out`. The structure ends where its keys start.
        let header = unsafe { &mut *out };
        let first = out.wrapping_byte_add(offset_of!(bindings::pr_keys, keys));
        let (first, room) = (first.cast::<u64>(), header.num_keys as usize);
        // SAFETY: The caller has made room for `num_keys` keys after the structure.
        unsafe { first.write_bytes(0, room) };
        // SAFETY: The keys were initialised above, and this call has exclusive use of them.
        let keys = unsafe { core::slice::from_raw_parts_mut(first, room) };
        to_raw(T::read_keys(data, queue, keys).map(|found| {
            (header.generation, header.num_keys) = (found.generation, found.total);
        }))
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn read_reservation(
        bdev: Device,
        out: *mut bindings::pr_held_reservation,
    ) -> c_int {
        // SAFETY: The block layer passes an open device of a disk of `T` to `pr_read_reservation`.
        let DiskData { data, queue, .. } = unsafe { Disk::<DiskData<T>>::of_bdev(bdev) }.private();
        to_raw(T::read_reservation(data, queue).map(|held| {
            let held = bindings::pr_held_reservation {
                key: held.key,
                generation: held.generation,
                type_: pr_type(valid_type(held.kind.into()).into()),
            };
            // SAFETY: The block layer passes an `out` that is valid for writes.
            unsafe { out.write(held) };
        }))
    }
}
