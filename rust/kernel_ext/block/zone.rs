// SPDX-License-Identifier: GPL-2.0

//! Zoned disks whose zones all require sequential writes.
//!
//! C header: [`include/uapi/linux/blkzoned.h`](srctree/include/uapi/linux/blkzoned.h)
//!
//! # Examples
//!
//! A disk whose first zone has had 8 sectors written to it.
//!
//! ```
//! # use examples::disk::{self, Link, Zero};
//! # use kernel_ext::block::{MqDiskOperations, ReleaseGuard};
//! use kernel_ext::block::{
//!     mq::QueueRef,
//!     zone::{self, Condition, Report, Zone},
//!     DiskOperations,
//! };
//!
//! struct Zoned;
//!
//! impl DiskOperations for Zoned {
//!     type Queue = QueueRef<Zero>;
//!
//!     const GEOMETRY: (u8, u8) = (64, 32);
//!
//!     fn report_zones(&self, _queue: &Self::Queue, report: &mut Report<'_>) -> Result {
//!         while let Some((sector, _zones)) = report.wanted() {
//!             let (condition, written) = match sector {
//!                 0 => (Condition::Closed, 8),
//!                 _ => (Condition::Empty, 0),
//!             };
//!             let capacity = report.zone_sectors();
//!             report.push(Zone { condition, capacity, written })?;
//!         }
//!         Ok(())
//!     }
//! }
//! # impl MqDiskOperations for Zoned {
//! #     type Driver = Zero;
//! #     fn queue_data(&self) -> &Link { &Link::Up }
//! # }
//!
//! # let _release = ReleaseGuard::new()?;
//! let mut config = disk::config();
//! config.limits.chunk_sectors = 512;
//! config.limits.zones = Some(zone::Limits::default());
//! let disk = disk::add(c"zoned", &config, Zoned)?;
//! examples::sh(c"test $(cat /sys/block/zoned/queue/nr_zones) = 4")?;
//! examples::sh(c"blkzone report -c 1 /dev/zoned | grep 'wptr 0x0*8 .*(cl)'")?;
//!
//! config.limits.chunk_sectors = 1024;
//! assert!(!disk.has_same_zones(&config));
//! # Ok::<(), Error>(())
//! ```

use super::{
    disk::Disk,
    DiskConfig, //
};
use crate::{
    bindings,
    compat::EOPNOTSUPP,
    time::{
        self,
        Deadline, //
    }, //
};
use core::marker::PhantomData;
use kernel::{
    error::to_result,
    new_spinlock,
    prelude::*,
    sync::SpinLock,
    time::Msecs, //
};

/// The largest number of zones on a disk. The block layer keeps a byte for each, in one allocation.
pub const MAX_ZONES: u64 = 1 << 22;

/// The highest limit on open or active zones. The block layer preallocates a write plug for each.
pub const MAX_ACTIVE: u32 = 1 << 16;

/// The queue limits of a zoned disk.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// The number of zones that may be open, or zero for no limit.
    pub max_open: u32,
    /// The number of zones that may be active, or zero for no limit.
    pub max_active: u32,
    /// The largest zone append.
    pub max_append_sectors: u32,
}

/// How long a revalidation waits for running zone reports, and then how long it retries on
/// `ENOMEM`.
const REVALIDATION_TIMEOUT: Msecs = 5000;

/// The holder of a [`ZoneTablesLock`].
#[derive(Clone, Copy)]
enum Holder {
    /// This many tasks are each passing a zone to the block layer. With zero, the lock is free.
    Reports(usize),
    /// The task at this address is revalidating the zones.
    Revalidation(usize),
}

/// A reader-writer lock for the block layer's per-zone tables of one disk.
///
/// A failed revalidation frees those tables, and the block layer does not exclude concurrent zone
/// reports. This is no `rw_semaphore`, because the writer needs a timeout and also takes the read
/// side, when it reports zones itself.
#[pin_data]
pub(super) struct ZoneTablesLock {
    #[pin]
    state: SpinLock<Holder>,
    /// The zone size by which the tables are indexed, or `None` if the disk is not zoned.
    zone_sectors: Option<u32>,
}

impl ZoneTablesLock {
    pub(super) fn new(layout: Option<ZoneLayout>) -> impl PinInit<Self> {
        pin_init!(Self {
            state <- new_spinlock!(Holder::Reports(0)),
            zone_sectors: layout.map(|layout| layout.zone_sectors),
        })
    }

    /// Runs `report` while no other task is revalidating.
    fn read<R>(&self, report: impl FnOnce() -> R) -> R {
        let task = current!().as_ptr().addr();
        loop {
            let mut state = self.state.lock();
            match *state {
                Holder::Reports(count) => {
                    *state = Holder::Reports(count.saturating_add(1));
                    break;
                }
                Holder::Revalidation(owner) if owner == task => break,
                Holder::Revalidation(_) => drop(state),
            }
            time::sleep(1);
        }
        let result = report();
        if let Holder::Reports(count) = &mut *self.state.lock() {
            *count = count.saturating_sub(1);
        }
        result
    }

    /// Runs `revalidate` while no other task is reporting a zone, and repeats it on `ENOMEM`.
    ///
    /// A report copies to user space, which can stall it. This then succeeds without the call after
    /// a timeout, since the old tables stay valid and reports keep them up to date.
    pub(super) fn revalidate(&self, revalidate: impl Fn() -> Result) -> Result {
        let locked = Deadline::after(REVALIDATION_TIMEOUT).poll(|| {
            let mut state = self.state.lock();
            if !matches!(*state, Holder::Reports(0)) {
                return None;
            }
            *state = Holder::Revalidation(current!().as_ptr().addr());
            Some(())
        });
        if locked.is_err() {
            return Ok(());
        }
        let result = Deadline::after(REVALIDATION_TIMEOUT).poll(|| match revalidate() {
            Err(error) if error == ENOMEM => None,
            result => Some(result),
        });
        *self.state.lock() = Holder::Reports(0);
        result?
    }
}

/// The zone size and the capacity of a disk. The block layer sizes its tables by them, so they
/// cannot change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ZoneLayout {
    zone_sectors: u32,
    sectors: u64,
}

impl ZoneLayout {
    /// Returns `None` if the disk is not zoned, and fails if the block layer cannot handle its
    /// zones.
    pub(super) fn of(config: &DiskConfig) -> Result<Option<Self>> {
        let Some(limits) = config.limits.zones else {
            return Ok(None);
        };
        let (zone_sectors, sectors) = (config.limits.chunk_sectors, config.sectors);
        let is_valid = cfg!(CONFIG_BLK_DEV_ZONED)
            && zone_sectors.is_power_of_two()
            && sectors <= MAX_ZONES.saturating_mul(zone_sectors.into())
            && limits.max_open.max(limits.max_active) <= MAX_ACTIVE;
        if !is_valid {
            return Err(EINVAL);
        }
        Ok(Some(Self {
            zone_sectors,
            sectors,
        }))
    }
}

/// An operation on the zone in which a request starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// Write data at the write pointer. See
    /// [`SucceededRequest::set_append_sector`](super::mq::SucceededRequest::set_append_sector).
    Append,
    /// Open the zone explicitly.
    Open,
    /// Close the zone.
    Close,
    /// Move the write pointer to the end of the zone.
    Finish,
    /// Move the write pointer to the start of the zone.
    Reset,
    /// Reset every zone of the disk.
    ResetAll,
}

/// The state of a zone.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Condition {
    /// Nothing has been written to the zone.
    Empty = bindings::blk_zone_cond_BLK_ZONE_COND_EMPTY as u8,
    /// A write has opened the zone.
    ImplicitlyOpen = bindings::blk_zone_cond_BLK_ZONE_COND_IMP_OPEN as u8,
    /// [`Op::Open`] has opened the zone.
    ExplicitlyOpen = bindings::blk_zone_cond_BLK_ZONE_COND_EXP_OPEN as u8,
    /// The zone is partly written, and not open.
    Closed = bindings::blk_zone_cond_BLK_ZONE_COND_CLOSED as u8,
    /// The zone can be neither written nor reset.
    ReadOnly = bindings::blk_zone_cond_BLK_ZONE_COND_READONLY as u8,
    /// The zone takes no more data.
    Full = bindings::blk_zone_cond_BLK_ZONE_COND_FULL as u8,
    /// The zone can be neither read nor written.
    Offline = bindings::blk_zone_cond_BLK_ZONE_COND_OFFLINE as u8,
}

/// A driver's description of one zone.
#[derive(Clone, Copy)]
pub struct Zone {
    /// The state of the zone.
    pub condition: Condition,
    /// The number of sectors that can be written.
    pub capacity: u64,
    /// The distance of the write pointer from the start of the zone, in sectors.
    pub written: u64,
}

/// A zone report that the block layer has asked for.
///
/// The driver supplies only each zone's state. This type computes its position and index, because
/// the consumers of a report index arrays with them and a device's values cannot be trusted.
///
/// # Invariants
///
/// The block layer is calling `report_zones` on `disk` with `args`, for at most `max_zones` zones.
/// It has been given `count` zones so far, and the next one starts at `sector`.
pub struct Report<'a> {
    disk: *mut bindings::gendisk,
    lock: &'a ZoneTablesLock,
    args: *mut bindings::blk_report_zones_args,
    zone_sectors: u64,
    sector: u64,
    /// The capacity of the disk in sectors.
    end: u64,
    count: u32,
    max_zones: u32,
    _call: PhantomData<*mut &'a ()>,
}

impl Report<'_> {
    /// Calls `fill` to add the zones, and returns the result for the `report_zones` callback.
    ///
    /// # Safety
    ///
    /// The caller must be the `report_zones` callback of `disk`, and pass on its arguments.
    /// `lock` must be that disk's.
    pub(super) unsafe fn serve<P>(
        disk: &Disk<P>,
        lock: &ZoneTablesLock,
        sector: u64,
        max_zones: u32,
        args: *mut bindings::blk_report_zones_args,
        fill: impl FnOnce(&mut Report<'_>) -> Result,
    ) -> c_int {
        let Some(zone_sectors) = lock.zone_sectors.map(u64::from) else {
            return EOPNOTSUPP.to_errno();
        };
        // INVARIANT: The caller passes on the callback's arguments, and no zone has been reported.
        let mut report = Report {
            disk: disk.as_raw(),
            lock,
            args,
            zone_sectors,
            sector: sector & zone_sectors.wrapping_neg(),
            end: disk.sectors(),
            count: 0,
            max_zones: max_zones.min(c_int::MAX as u32),
            _call: PhantomData,
        };
        fill(&mut report).map_or_else(Error::to_errno, |()| report.count as c_int)
    }

    /// Returns the size of a zone in sectors.
    pub fn zone_sectors(&self) -> u64 {
        self.zone_sectors
    }

    /// Returns the first sector of the next zone and the number of zones that are still wanted, or
    /// `None` if the report is complete.
    pub fn wanted(&self) -> Option<(u64, u32)> {
        let last = self.end.checked_sub(self.sector)?.checked_sub(1)?;
        let left = last
            .wrapping_shr(self.zone_sectors.trailing_zeros())
            .saturating_add(1);
        let zones = left.min(self.max_zones.saturating_sub(self.count).into()) as u32;
        (zones != 0).then_some((self.sector, zones))
    }

    /// Adds the next zone. An error ends the report.
    pub fn push(&mut self, zone: Zone) -> Result {
        let (start, _) = self.wanted().ok_or(EINVAL)?;
        let len = self.zone_sectors.min(self.end.saturating_sub(start));
        let mut raw = bindings::blk_zone {
            start,
            len,
            wp: start.saturating_add(zone.written.min(len)),
            type_: bindings::blk_zone_type_BLK_ZONE_TYPE_SEQWRITE_REQ as u8,
            cond: zone.condition as u8,
            capacity: zone.capacity.min(len),
            ..Default::default()
        };
        // SAFETY: By the type invariant we are in the `report_zones` callback that `args` is for.
        // `wanted` has checked that the zone is on the disk and its index below `max_zones`. The
        // read lock keeps the zone tables from being freed.
        let result = self.lock.read(|| unsafe {
            bindings::disk_report_zone(self.disk, &mut raw, self.count, self.args)
        });
        if let Err(error) = to_result(result) {
            self.max_zones = 0;
            return Err(error);
        }
        // INVARIANT: The block layer has been given one more zone.
        (self.sector, self.count) = (start.saturating_add(len), self.count.saturating_add(1));
        Ok(())
    }
}
