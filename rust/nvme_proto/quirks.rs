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
    fmt,
    ops::BitOr, //
};

use crate::identify::ControllerInfo;

/// The name of every quirk that the C driver has. A quirk's bit is its place in this list.
const NAMES: [&str; 24] = [
    "stripe_size",
    "identify_cns",
    "deallocate_zeroes",
    "delay_before_chk_rdy",
    "no_apst",
    "no_deepest_ps",
    "qdepth_one",
    "medium_prio_sq",
    "ignore_dev_subnqn",
    "disable_write_zeroes",
    "simple_suspend",
    "single_vector",
    "128_bytes_sqes",
    "shared_tags",
    "no_temp_thresh_change",
    "no_ns_desc_list",
    "dma_address_bits_48",
    "skip_cid_gen",
    "bogus_nid",
    "no_secondary_temp_thresh",
    "force_no_simple_suspend",
    "broken_msi",
    "dmapool_align_512",
    "admin_page_align",
];

/// A set of quirks. The default is the empty one.
///
/// It displays as the `quirks` attribute less its last newline: one name a line, or `none`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks(u32);

impl Quirks {
    /// SUBNQN is not unique, so a name is made up instead.
    pub const IGNORE_DEV_SUBNQN: Self = Self(1 << 8);
    /// The identifiers of namespaces are not unique, so they are dropped.
    pub const BOGUS_NID: Self = Self(1 << 18);

    /// Those that the driver acts on.
    const SUPPORTED: Self = Self::IGNORE_DEV_SUBNQN.and(Self::BOGUS_NID);

    /// Returns the quirks that go with a PCI ID.
    pub fn of_device(vendor: u16, device: u16) -> Self {
        table::BY_PCI_ID
            .iter()
            .find(|&&(v, d, _)| (v, d) == (vendor, device))
            .map_or_else(Self::default, |&(_, _, quirks)| quirks)
    }

    /// Returns the quirks of drives that only their Identify data tells from others.
    pub fn of_controller(controller: &ControllerInfo) -> Self {
        table::BY_MODEL
            .iter()
            .filter(|(vendor, model, _)| {
                *vendor == controller.vendor_id && controller.model.is(model)
            })
            .fold(Self::default(), |all, &(_, _, quirks)| all | quirks)
    }

    /// Returns whether every quirk of `other` is in this set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Returns each quirk, supported or not, with its name.
    fn named() -> impl Iterator<Item = (Self, &'static str)> {
        let bits = (0..u32::BITS).map(|n| Self(1u32.wrapping_shl(n)));
        bits.zip(NAMES.iter().copied())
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
        let mut names = Self::named().filter_map(|(q, name)| self.contains(q).then_some(name));
        f.write_str(names.next().unwrap_or("none"))?;
        names.try_for_each(|name| write!(f, "\n{name}"))
    }
}
