// SPDX-License-Identifier: GPL-2.0

//! Persistent reservations.
//!
//! A `kind` is an `enum pr_type`, from 1 to 6. Zero stands for none, and for any other value.
//!
//! C header: [`include/linux/pr.h`](srctree/include/linux/pr.h)

use super::{
    disk_operations::parts,
    mq::RequestQueue,
    DiskOperations, //
};
use crate::bindings::{
    self,
    cfi, //
};
use core::{
    marker::PhantomData,
    mem::transmute, //
};
use kernel::prelude::*;

/// A change to the registrations of a disk, or to its reservation.
#[derive(Clone, Copy)]
pub enum Change {
    /// Replace this host's key, where zero stands for none.
    Register {
        /// The key that it has.
        old: u64,
        /// The key that it is to have.
        new: u64,
        /// Whether `old` may be wrong.
        ignores_key: bool,
    },
    /// Take the reservation.
    Reserve {
        /// This host's key.
        key: u64,
        /// Whom it keeps from what.
        kind: u8,
        /// Whether `key` may be wrong.
        ignores_key: bool,
    },
    /// Give it up.
    Release {
        /// This host's key.
        key: u64,
        /// The kind that it has.
        kind: u8,
    },
    /// Unregister other hosts, and take their reservation.
    Preempt {
        /// This host's key.
        key: u64,
        /// Their key.
        victim: u64,
        /// The kind to take.
        kind: u8,
        /// Whether their commands are aborted.
        aborts: bool,
    },
    /// End the reservation and every registration.
    Clear {
        /// This host's key.
        key: u64,
    },
}

/// The registrations of a disk.
#[derive(Clone, Copy)]
pub struct Registered {
    /// Counts their changes.
    pub generation: u32,
    /// How many there are, whether or not there was room for their keys.
    pub total: u32,
}

/// The reservation of a disk.
#[derive(Clone, Copy)]
pub struct Held {
    /// Counts the changes to the registrations.
    pub generation: u32,
    /// The holder's key, or zero.
    pub key: u64,
    /// Whom it keeps from what.
    pub kind: u8,
}

/// Why a call has failed.
#[derive(Clone, Copy)]
pub enum Failure {
    /// Another host has the reservation, or the key is wrong.
    Conflict,
    /// The disk could not be reached this way.
    Path,
    /// The device has reported another error.
    Device,
    /// The call did not get as far as that, or makes no sense.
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

fn known(kind: u32) -> u8 {
    if kind <= bindings::pr_type_PR_EXCLUSIVE_ACCESS_ALL_REGS {
        kind as u8
    } else {
        0
    }
}

/// Tells whether `flags` ask for the key to be ignored.
fn ignores_key(flags: u32) -> Result<bool> {
    (flags & !bindings::PR_FL_IGNORE_KEY == 0)
        .then_some(flags != 0)
        .ok_or(EOPNOTSUPP)
}

/// The persistent reservations of a disk. The disk may have been deleted.
pub trait Reservations: DiskOperations {
    /// Makes a change.
    fn change(&self, queue: &RequestQueue<Self::Driver>, change: Change) -> Result<(), Failure>;

    /// Fills `keys` with those that are registered, as far as they go.
    fn read_keys(
        &self,
        queue: &RequestQueue<Self::Driver>,
        keys: &mut [u64],
    ) -> Result<Registered, Failure>;

    /// Returns the reservation.
    fn read_reservation(&self, queue: &RequestQueue<Self::Driver>) -> Result<Held, Failure>;
}

/// The table of a driver's [`Reservations`], for [`DiskOperations::RESERVATIONS`].
pub struct Table<T>(
    pub(super) &'static bindings::pr_ops,
    PhantomData<fn(T) -> T>,
);

impl<T: Reservations> Table<T> {
    /// The one for `T`.
    pub const NEW: Self = Self(Callbacks::<T>::OPS, PhantomData);
}

type Device = *mut bindings::block_device;

/// The `pr_ops` of `T`.
///
/// Each function is called only for an open device of a `GenDisk<T>`. That, and what the header
/// says of it, is the safety requirement of each.
struct Callbacks<T>(PhantomData<T>);

impl<T: Reservations> Callbacks<T> {
    const OPS: &'static bindings::pr_ops = &bindings::pr_ops {
        pr_register: Some(Self::register),
        // SAFETY: The function has the C prototype, of which the field's type is a translation.
        pr_reserve: Some(unsafe {
            transmute::<
                unsafe extern "C" fn(Device, u64, cfi::pr_type, u32) -> c_int,
                unsafe extern "C" fn(Device, u64, bindings::pr_type, u32) -> c_int,
            >(Self::reserve)
        }),
        // SAFETY: As above.
        pr_release: Some(unsafe {
            transmute::<
                unsafe extern "C" fn(Device, u64, cfi::pr_type) -> c_int,
                unsafe extern "C" fn(Device, u64, bindings::pr_type) -> c_int,
            >(Self::release)
        }),
        // SAFETY: As above.
        pr_preempt: Some(unsafe {
            transmute::<
                unsafe extern "C" fn(Device, u64, u64, cfi::pr_type, bool) -> c_int,
                unsafe extern "C" fn(Device, u64, u64, bindings::pr_type, bool) -> c_int,
            >(Self::preempt)
        }),
        pr_clear: Some(Self::clear),
        pr_read_keys: Some(Self::read_keys),
        pr_read_reservation: Some(Self::read_reservation),
    };

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe fn change(bdev: Device, change: Result<Change>) -> c_int {
        // SAFETY: The open device keeps its disk.
        let (disk, queue) = unsafe { parts::<T>((*bdev).bd_disk) };
        change.map_or_else(Error::to_errno, |it| to_raw(T::change(disk, queue, it)))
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
        // SAFETY: By the caller's promise.
        unsafe { Self::change(bdev, change) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn reserve(bdev: Device, key: u64, kind: cfi::pr_type, flags: u32) -> c_int {
        let kind = known(kind.0);
        let change = ignores_key(flags).map(|ignores_key| Change::Reserve {
            key,
            kind,
            ignores_key,
        });
        // SAFETY: By the caller's promise.
        unsafe { Self::change(bdev, change) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn release(bdev: Device, key: u64, kind: cfi::pr_type) -> c_int {
        let kind = known(kind.0);
        // SAFETY: By the caller's promise.
        unsafe { Self::change(bdev, Ok(Change::Release { key, kind })) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn preempt(
        bdev: Device,
        key: u64,
        victim: u64,
        kind: cfi::pr_type,
        aborts: bool,
    ) -> c_int {
        let change = Change::Preempt {
            key,
            victim,
            kind: known(kind.0),
            aborts,
        };
        // SAFETY: By the caller's promise.
        unsafe { Self::change(bdev, Ok(change)) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn clear(bdev: Device, key: u64) -> c_int {
        // SAFETY: By the caller's promise.
        unsafe { Self::change(bdev, Ok(Change::Clear { key })) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn read_keys(bdev: Device, out: *mut bindings::pr_keys) -> c_int {
        // SAFETY: The open device keeps its disk. The caller lends `out`, with room for as many
        // keys as it says, which are initialised before they are borrowed.
        unsafe {
            let (disk, queue) = parts::<T>((*bdev).bd_disk);
            let (first, room) = (
                (&raw mut (*out).keys).cast::<u64>(),
                (*out).num_keys as usize,
            );
            first.write_bytes(0, room);
            let keys = core::slice::from_raw_parts_mut(first, room);
            to_raw(T::read_keys(disk, queue, keys).map(|found| {
                ((*out).generation, (*out).num_keys) = (found.generation, found.total);
            }))
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn read_reservation(
        bdev: Device,
        out: *mut bindings::pr_held_reservation,
    ) -> c_int {
        // SAFETY: The open device keeps its disk, and the caller lends `out`.
        unsafe {
            let (disk, queue) = parts::<T>((*bdev).bd_disk);
            to_raw(T::read_reservation(disk, queue).map(|held| {
                out.write(bindings::pr_held_reservation {
                    key: held.key,
                    generation: held.generation,
                    type_: known(held.kind.into()).into(),
                });
            }))
        }
    }
}
