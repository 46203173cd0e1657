// SPDX-License-Identifier: GPL-2.0

//! Ways in which particular drives depart from the specification.
//!
//! A controller's set is built in this order: [`Quirks::of_device`], then [`Parameter::apply`],
//! then [`Quirks::of_controller`] once it has been identified.

mod parameter;
mod table;

pub use parameter::{
    Parameter,
    Problem, //
};

use core::{
    ffi::CStr,
    fmt,
    ops::BitOr, //
};

use crate::{
    identify::ControllerInfo,
    ring::Depth, //
};
use table::Sign;

/// A PCI vendor and device.
pub type PciId = (u16, u16);

/// A string with which firmware names the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dmi {
    /// The maker of the whole.
    SystemVendor,
    /// The name of the whole.
    ProductName,
    /// The maker of the main board.
    BoardVendor,
    /// The name of the main board.
    BoardName,
}

/// The machine that a drive is in.
pub trait Machine {
    /// Returns whether `field` is exactly `text`.
    fn has(&self, field: Dmi, text: &CStr) -> bool;

    /// Returns whether firmware wants the drive powered down during sleep.
    fn wants_power_down(&self) -> bool;
}

/// A set of quirks. The default is the empty one.
///
/// It displays as the `quirks` attribute less its last newline: one name a line, or `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks(u32);

/// Defines the quirks that users know by name, in the order in which sysfs lists them.
macro_rules! named_quirks {
    ($($(#[$doc:meta])* $bit:literal $constant:ident $name:literal,)*) => {
        impl Quirks {
            $($(#[$doc])* pub const $constant: Self = Self(1 << $bit);)*

            const NAMED: &[(Self, &str)] = &[$((Self::$constant, $name)),*];
        }
    };
}

named_quirks! {
    /// I/O is slow if it crosses a multiple of the longest transfer.
    0 STRIPE_SIZE "stripe_size",
    /// It claims revision 1.1, but its CNS has one bit.
    1 IDENTIFY_CNS "identify_cns",
    /// Deallocated blocks read as zeroes, though it does not say so.
    2 DEALLOCATE_ZEROES "deallocate_zeroes",
    /// CSTS must not be read for a while after EN has been cleared.
    3 DELAY_BEFORE_CHK_RDY "delay_before_chk_rdy",
    /// It fails once it changes power states by itself.
    4 NO_APST "no_apst",
    /// It fails once it enters its last power state by itself.
    5 NO_DEEPEST_PS "no_deepest_ps",
    /// It takes one I/O command at a time.
    6 QDEPTH_ONE "qdepth_one",
    /// It heeds the priority of a queue even under plain round robin.
    7 MEDIUM_PRIO_SQ "medium_prio_sq",
    /// SUBNQN is not unique, so a name is made up instead.
    8 IGNORE_DEV_SUBNQN "ignore_dev_subnqn",
    /// It offers Write Zeroes, which does not work.
    9 DISABLE_WRITE_ZEROES "disable_write_zeroes",
    /// It has to be shut down for every kind of sleep.
    10 SIMPLE_SUSPEND "simple_suspend",
    /// It signals every queue on the first vector.
    11 SINGLE_VECTOR "single_vector",
    /// The slots of an I/O submission queue are 128 bytes apart, whatever CC says.
    12 WIDE_SQES "128_bytes_sqes",
    /// A command identifier has to be unique among all queues.
    13 SHARED_TAGS "shared_tags",
    /// Its temperature thresholds must not be written.
    14 NO_TEMP_THRESH_CHANGE "no_temp_thresh_change",
    /// It must not be asked for namespace descriptors.
    15 NO_NS_DESC_LIST "no_ns_desc_list",
    /// It drives only 48 address bits.
    16 DMA_ADDRESS_BITS_48 "dma_address_bits_48",
    /// It takes only small command identifiers, which leaves no room for a generation.
    17 SKIP_CID_GEN "skip_cid_gen",
    /// The identifiers of namespaces are not unique, so they are dropped.
    18 BOGUS_NID "bogus_nid",
    /// Only its composite temperature has thresholds.
    19 NO_SECONDARY_TEMP_THRESH "no_secondary_temp_thresh",
    /// It sleeps better in a power state, whatever firmware wants.
    20 FORCE_NO_SIMPLE_SUSPEND "force_no_simple_suspend",
    /// It offers plain MSI, which never fires.
    21 BROKEN_MSI "broken_msi",
    /// It fetches a list in steps of 512 bytes. Every drive gets lists that allow for that.
    22 DMAPOOL_ALIGN_512 "dmapool_align_512",
    /// The buffer of an admin command has to start a page.
    23 ADMIN_PAGE_ALIGN "admin_page_align",
}

impl Quirks {
    /// It may report an MQES of zero. Users have no name for this one.
    pub(crate) const NO_QUEUE_SIZE: Self = Self(1 << 31);

    /// Returns the quirks of the drives with a PCI ID, in this machine.
    pub fn of_device(id: PciId, machine: &impl Machine) -> Self {
        let anywhere = table::BY_PCI_ID
            .iter()
            .filter_map(|(quirks, drives)| drives.contains(&id).then_some(*quirks));
        let here = table::BY_MACHINE.iter().filter_map(|pairing| {
            let (field, names) = pairing.machines;
            let applies = (pairing.drives.is_empty() || pairing.drives.contains(&id))
                && pairing.maker.is_none_or(|(f, name)| machine.has(f, name))
                && names.iter().any(|name| machine.has(field, name));
            applies.then_some(pairing.quirks)
        });
        let quirks = anywhere.chain(here).fold(Self::default(), Self::and);
        if !quirks.contains(Self::FORCE_NO_SIMPLE_SUSPEND) && machine.wants_power_down() {
            quirks | Self::SIMPLE_SUSPEND
        } else {
            quirks
        }
    }

    /// Returns the quirks of drives that only their Identify data tells from others.
    pub fn of_controller(controller: &ControllerInfo) -> Self {
        let shows = |sign: &Sign| match sign {
            Sign::Model(model) => controller.model.is(model),
            Sign::Firmware(revision) => controller.firmware.is(revision),
        };
        table::BY_IDENTITY
            .iter()
            .filter(|(vendor, sign, _)| *vendor == controller.vendor_id && shows(sign))
            .fold(Self::default(), |all, &(_, _, quirks)| all | quirks)
    }

    /// Returns whether every quirk of `other` is in this set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Returns how many of an I/O queue's first tags belong to the admin queue.
    pub const fn reserved_tags(self) -> u32 {
        if self.contains(Self::SHARED_TAGS) {
            Depth::ADMIN.slots() as u32
        } else {
            0
        }
    }

    const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Quirks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.and(other)
    }
}

impl fmt::Display for Quirks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = Self::NAMED
            .iter()
            .filter_map(|&(quirk, name)| self.contains(quirk).then_some(name));
        f.write_str(names.next().unwrap_or("none"))?;
        names.try_for_each(|name| write!(f, "\n{name}"))
    }
}
