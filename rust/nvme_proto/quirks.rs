// SPDX-License-Identifier: GPL-2.0

//! Ways in which particular drives depart from the specification.
//!
//! A controller's quirks are collected in this order: [`Quirks::of_device`], then
//! [`Parameter::apply`], then [`Quirks::of_controller`] once it has been identified.

mod parameter;
mod table;

pub use parameter::{
    Parameter,
    ParseError, //
};

use core::{
    ffi::CStr,
    fmt,
    ops::BitOr, //
};

use crate::{
    identify::ControllerInfo,
    ring::QueueDepth, //
};
use table::IdentifyString;

/// A PCI vendor ID and device ID.
pub type PciId = (u16, u16);

/// A DMI field with which the system firmware identifies the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DmiField {
    /// `DMI_SYS_VENDOR`.
    SystemVendor,
    /// `DMI_PRODUCT_NAME`.
    ProductName,
    /// `DMI_BOARD_VENDOR`.
    BoardVendor,
    /// `DMI_BOARD_NAME`.
    BoardName,
}

/// What the system firmware reports about the machine that a drive is in.
pub trait Platform {
    /// Returns whether `field` is exactly `text`.
    fn dmi_matches(&self, field: DmiField, text: &CStr) -> bool;

    /// Returns whether ACPI asks for the drive to be put in D3 during suspend.
    fn wants_power_down(&self) -> bool;
}

/// A set of quirks. The default is the empty set.
///
/// It displays as the `quirks` sysfs attribute without the last newline: one name on each line, or
/// `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks(u32);

/// Defines the quirks that have a name in sysfs and in the `quirks` parameter. A row has the bit,
/// the constant and the name. Sysfs lists them in this order.
macro_rules! named_quirks {
    ($($(#[$doc:meta])* $bit:literal $constant:ident $name:literal,)*) => {
        impl Quirks {
            $($(#[$doc])* pub const $constant: Self = Self(1 << $bit);)*

            const NAMED: &[(Self, &str)] = &[$((Self::$constant, $name)),*];
        }
    };
}

named_quirks! {
    /// I/O is slow if it crosses a multiple of the maximum transfer size.
    0 STRIPE_SIZE "stripe_size",
    /// The controller claims revision 1.1, but decodes only one bit of CNS.
    1 IDENTIFY_CNS "identify_cns",
    /// Deallocated blocks read as zeroes, although the controller does not report that.
    2 DEALLOCATE_ZEROES "deallocate_zeroes",
    /// CSTS must not be read for a while after CC.EN has been cleared.
    3 DELAY_BEFORE_CHK_RDY "delay_before_chk_rdy",
    /// The controller fails if APST is enabled.
    4 NO_APST "no_apst",
    /// The controller fails if APST takes it to its deepest power state.
    5 NO_DEEPEST_PS "no_deepest_ps",
    /// The controller can handle only one I/O command at a time.
    6 QDEPTH_ONE "qdepth_one",
    /// The controller obeys QPRIO even under plain round robin, so queues must not be Urgent.
    7 MEDIUM_PRIO_SQ "medium_prio_sq",
    /// SUBNQN is not unique, so an NQN is generated instead.
    8 IGNORE_DEV_SUBNQN "ignore_dev_subnqn",
    /// Write Zeroes is advertised, but does not work.
    9 DISABLE_WRITE_ZEROES "disable_write_zeroes",
    /// The controller must be shut down for every type of suspend.
    10 SIMPLE_SUSPEND "simple_suspend",
    /// The controller signals every queue on the first interrupt vector.
    11 SINGLE_VECTOR "single_vector",
    /// I/O submission queue entries are 128 bytes apart, whatever CC.IOSQES says.
    12 WIDE_SQES "128_bytes_sqes",
    /// Command identifiers must be unique across all queues.
    13 SHARED_TAGS "shared_tags",
    /// The temperature thresholds must not be written.
    14 NO_TEMP_THRESH_CHANGE "no_temp_thresh_change",
    /// The Namespace Identification Descriptor list must not be requested.
    15 NO_NS_DESC_LIST "no_ns_desc_list",
    /// The controller can use only 48 bits of a DMA address.
    16 DMA_ADDRESS_BITS_48 "dma_address_bits_48",
    /// Command identifiers must be small, which leaves no room for a generation counter in them.
    17 SKIP_CID_GEN "skip_cid_gen",
    /// The namespace identifiers are not unique, so they are ignored.
    18 BOGUS_NID "bogus_nid",
    /// Only the Composite Temperature has thresholds.
    19 NO_SECONDARY_TEMP_THRESH "no_secondary_temp_thresh",
    /// The controller suspends better in a low power state, even if ACPI asks for D3.
    20 FORCE_NO_SIMPLE_SUSPEND "force_no_simple_suspend",
    /// MSI is advertised, but never fires. MSI-X is not affected.
    21 BROKEN_MSI "broken_msi",
    /// The controller fetches PRP lists and SGLs in units of 512 bytes. The driver's lists allow
    /// for that on every drive, so this quirk changes nothing.
    22 DMAPOOL_ALIGN_512 "dmapool_align_512",
    /// The buffer of an admin command must be page aligned.
    23 ADMIN_PAGE_ALIGN "admin_page_align",
}

impl Quirks {
    /// The controller may report an MQES of zero. This quirk has no name in sysfs or the parameter.
    pub(crate) const NO_QUEUE_SIZE: Self = Self(1 << 31);

    /// Returns the quirks of a drive with PCI ID `id` in this machine.
    pub fn of_device(id: PciId, platform: &impl Platform) -> Self {
        let mut quirks = Self::default();
        for (quirk, drives) in table::BY_PCI_ID {
            if drives.contains(&id) {
                quirks = quirks | *quirk;
            }
        }
        for entry in table::BY_DMI {
            let (field, names) = entry.machines;
            if (entry.drives.is_empty() || entry.drives.contains(&id))
                && entry
                    .vendor
                    .is_none_or(|(f, name)| platform.dmi_matches(f, name))
                && names.iter().any(|name| platform.dmi_matches(field, name))
            {
                quirks = quirks | entry.quirks;
            }
        }
        if !quirks.contains(Self::FORCE_NO_SIMPLE_SUSPEND) && platform.wants_power_down() {
            quirks = quirks | Self::SIMPLE_SUSPEND;
        }
        quirks
    }

    /// Returns the quirks that are selected by the model number or the firmware revision.
    pub fn of_controller(controller: &ControllerInfo) -> Self {
        let mut quirks = Self::default();
        for (vendor_id, string, quirk) in table::BY_IDENTIFY_DATA {
            let is_match = match string {
                IdentifyString::Model(model) => controller.model.equals(model),
                IdentifyString::Firmware(revision) => controller.firmware.equals(revision),
            };
            if *vendor_id == controller.vendor_id && is_match {
                quirks = quirks | *quirk;
            }
        }
        quirks
    }

    /// Returns whether every quirk of `other` is in this set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Returns how many of an I/O queue's lowest tags must stay unused, because the admin queue
    /// uses the same command identifiers.
    pub const fn reserved_tags(self) -> u32 {
        if self.contains(Self::SHARED_TAGS) {
            QueueDepth::ADMIN.slots() as u32
        } else {
            0
        }
    }

    /// Returns this set without the quirks of `other`.
    #[must_use]
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The same as `|`, which cannot be used in a constant.
    const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOr for Quirks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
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
