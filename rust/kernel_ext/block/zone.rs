// SPDX-License-Identifier: GPL-2.0

//! Zoned disks, all of whose zones must be written in order.
//!
//! C header: [`include/uapi/linux/blkzoned.h`](srctree/include/uapi/linux/blkzoned.h)

use super::DiskConfig;
use crate::{
    bindings,
    time::{
        self,
        Deadline, //
    },
};
use core::marker::PhantomData;
use kernel::{
    error::to_result,
    new_spinlock,
    prelude::*,
    sync::SpinLock,
    time::Msecs, //
};

/// The most zones on a disk. The block layer keeps a byte for each, in one allocation.
pub const MAX_ZONES: u64 = 1 << 22;

/// The highest limit on open or active zones. The block layer keeps a reserve for so many.
pub const MAX_ACTIVE: u32 = 1 << 16;

/// What a zoned disk accepts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// How many zones may be open, or zero for all.
    pub max_open: u32,
    /// How many zones may be active, or zero for all.
    pub max_active: u32,
    /// The longest append.
    pub max_append_sectors: u32,
}

/// How long a revalidation waits for users' reports, and then for memory.
const PATIENCE: Msecs = 5000;

#[derive(Clone, Copy)]
enum Use {
    /// So many tasks are passing a zone to the block layer.
    Reports(usize),
    /// The task at this address is revalidating.
    Revalidation(usize),
}

/// Guards the block layer's tables of a disk's zones.
///
/// A revalidation that fails frees them, and the block layer does not keep reports out meanwhile.
#[pin_data]
pub(super) struct Tables {
    #[pin]
    state: SpinLock<Use>,
}

impl Tables {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state <- new_spinlock!(Use::Reports(0)) })
    }

    /// Runs `report` while no other task is revalidating.
    fn share<R>(&self, report: impl FnOnce() -> R) -> R {
        let task = current!().as_ptr().addr();
        loop {
            let mut state = self.state.lock();
            match *state {
                Use::Reports(count) => break *state = Use::Reports(count.saturating_add(1)),
                Use::Revalidation(owner) if owner == task => break,
                Use::Revalidation(_) => drop(state),
            }
            time::sleep(1);
        }
        let result = report();
        if let Use::Reports(count) = &mut *self.state.lock() {
            *count = count.saturating_sub(1);
        }
        result
    }

    /// Runs `revalidate` alone, or gives up. A report ends with a copy to its user, who can stall it.
    fn exclude<R>(&self, revalidate: impl FnOnce() -> R) -> Result<R> {
        Deadline::after(PATIENCE).poll(|| {
            let mut state = self.state.lock();
            let is_free = matches!(*state, Use::Reports(0));
            is_free.then(|| *state = Use::Revalidation(current!().as_ptr().addr()))
        })?;
        let result = revalidate();
        *self.state.lock() = Use::Reports(0);
        Ok(result)
    }
}

/// How a disk is divided. The block layer's tables are made for it, so it cannot change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Division {
    zone_sectors: u32,
    sectors: u64,
}

impl Division {
    /// Returns `None` if the disk has no zones, and an error if the block layer cannot take them.
    pub(super) fn of(config: &DiskConfig) -> Result<Option<Self>> {
        let Some(limits) = config.limits.zones else {
            return Ok(None);
        };
        let (zone_sectors, sectors) = (config.limits.chunk_sectors, config.sectors);
        let is_valid = cfg!(CONFIG_BLK_DEV_ZONED)
            && zone_sectors.is_power_of_two()
            && sectors <= MAX_ZONES.saturating_mul(zone_sectors.into())
            && limits.max_open.max(limits.max_active) <= MAX_ACTIVE;
        let division = Self {
            zone_sectors,
            sectors,
        };
        is_valid.then_some(Some(division)).ok_or(EINVAL)
    }

    /// Has the block layer read and check all zones of `disk`. If that fails, its size becomes zero.
    ///
    /// # Safety
    ///
    /// `disk` must be a valid disk with this division and its operations set, which nothing else is
    /// changing. `tables` must be its own.
    pub(super) unsafe fn revalidate(&mut self, disk: *mut bindings::gendisk, tables: &Tables) {
        let attempt = || {
            // SAFETY: By the caller's promise, and no report is using the tables.
            let result = to_result(unsafe { bindings::blk_revalidate_disk_zones(disk) });
            (result != Err(ENOMEM)).then_some(result.is_ok())
        };
        // Without a revalidation the tables stay as they are, and reports keep them up to date.
        let outcome = tables.exclude(|| Deadline::after(PATIENCE).poll(attempt));
        if outcome.is_ok_and(|is_valid| is_valid != Ok(true)) {
            // What keeps writes in order is gone.
            // SAFETY: By the caller's promise.
            unsafe { bindings::set_capacity_and_notify(disk, 0) };
            self.sectors = 0;
        }
    }
}

/// What a request asks of the zone that it starts in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// Write data at the write pointer. See [`Done::set_appended`](super::mq::Done::set_appended).
    Append,
    /// Open it.
    Open,
    /// Close it.
    Close,
    /// Make it full.
    Finish,
    /// Make it empty.
    Reset,
    /// Make every zone empty.
    ResetAll,
}

/// The state of a zone.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Condition {
    /// Nothing has been written.
    Empty = bindings::blk_zone_cond_BLK_ZONE_COND_EMPTY as u8,
    /// A write has opened it.
    ImplicitlyOpen = bindings::blk_zone_cond_BLK_ZONE_COND_IMP_OPEN as u8,
    /// [`Op::Open`] has opened it.
    ExplicitlyOpen = bindings::blk_zone_cond_BLK_ZONE_COND_EXP_OPEN as u8,
    /// It is partly written, and not open.
    Closed = bindings::blk_zone_cond_BLK_ZONE_COND_CLOSED as u8,
    /// It can be neither written nor reset.
    ReadOnly = bindings::blk_zone_cond_BLK_ZONE_COND_READONLY as u8,
    /// It takes no more data.
    Full = bindings::blk_zone_cond_BLK_ZONE_COND_FULL as u8,
    /// It cannot even be read.
    Offline = bindings::blk_zone_cond_BLK_ZONE_COND_OFFLINE as u8,
}

/// What a driver says about a zone. The sizes are in sectors.
#[derive(Clone, Copy)]
pub struct Zone {
    /// Its state.
    pub condition: Condition,
    /// How much of it can be written.
    pub capacity: u64,
    /// How far the write pointer is from its start.
    pub written: u64,
}

/// A request for zones, which places and numbers them itself. Those who ask index arrays by that.
///
/// # Invariants
///
/// The block layer is asking `disk` for at most `most` zones with `args`, and has been given
/// `count`, which end at `sector`.
pub struct Report<'a> {
    disk: *mut bindings::gendisk,
    tables: &'a Tables,
    args: *mut bindings::blk_report_zones_args,
    zone_sectors: u64,
    sector: u64,
    end: u64,
    count: u32,
    most: u32,
    _call: PhantomData<*mut &'a ()>,
}

impl Report<'_> {
    /// Lets `fill` add zones, and returns what `report_zones` must.
    ///
    /// # Safety
    ///
    /// The block layer must be calling `report_zones` with the other arguments, and `tables` must
    /// be the disk's.
    pub(super) unsafe fn serve(
        disk: *mut bindings::gendisk,
        tables: &Tables,
        sector: u64,
        most: u32,
        args: *mut bindings::blk_report_zones_args,
        fill: impl FnOnce(&mut Report<'_>) -> Result,
    ) -> c_int {
        // SAFETY: The disk and its queue are valid during the call.
        let (zone_sectors, end) = unsafe {
            let zone_sectors = (*(*disk).queue).limits.chunk_sectors;
            (u64::from(zone_sectors), bindings::get_capacity(disk))
        };
        if !zone_sectors.is_power_of_two() {
            return EOPNOTSUPP.to_errno();
        }
        // INVARIANT: By the caller's promise.
        let mut report = Report {
            disk,
            tables,
            args,
            zone_sectors,
            sector: sector & zone_sectors.wrapping_neg(),
            end,
            count: 0,
            most: most.min(c_int::MAX as u32),
            _call: PhantomData,
        };
        fill(&mut report).map_or_else(Error::to_errno, |()| report.count as c_int)
    }

    /// Returns the size of a zone in sectors.
    pub fn zone_sectors(&self) -> u64 {
        self.zone_sectors
    }

    /// Returns where the next zone starts, and how many are still wanted, unless that is none.
    pub fn wanted(&self) -> Option<(u64, u32)> {
        let last = self.end.checked_sub(self.sector)?.checked_sub(1)?;
        let left = last
            .wrapping_shr(self.zone_sectors.trailing_zeros())
            .saturating_add(1);
        let zones = left.min(self.most.saturating_sub(self.count).into()) as u32;
        (zones != 0).then_some((self.sector, zones))
    }

    /// Adds the next zone. After an error no more are wanted.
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
        // SAFETY: By the type invariant. The zone is the next one, and is on the disk, whose tables
        // are not being freed.
        let result = self.tables.share(|| unsafe {
            bindings::disk_report_zone(self.disk, &mut raw, self.count, self.args)
        });
        to_result(result).inspect_err(|_| self.most = 0)?;
        // INVARIANT: It has been given.
        (self.sector, self.count) = (start.saturating_add(len), self.count.saturating_add(1));
        Ok(())
    }
}
