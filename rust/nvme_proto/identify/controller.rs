// SPDX-License-Identifier: GPL-2.0

//! The "Identify Controller" data structures.

use core::num::{
    NonZeroU32,
    NonZeroU8, //
};

use super::{
    field::{
        byte,
        field,
        le16,
        le32,
        zeros_based, //
    },
    Data,
    Identify,
    Text, //
};
use crate::{
    bit,
    block::Nsid,
    health::Kelvin,
    host_memory,
    power::PowerStates,
    quirks::Quirks,
    regs::{
        Cap,
        Version, //
    },
    status::RetryDelays,
    PAGE_SIZE,
    SECTOR_SHIFT, //
};

/// The highest NSID that is tried one by one. NN alone could call for four billion commands.
const MAX_SEQUENTIAL_NSID: u32 = 4096;

/// The most that a controller can make a shutdown wait, in seconds.
const MAX_SHUTDOWN_SECS: u32 = 60;

/// The most bytes in an NVMe Qualified Name that Linux takes, its NUL included.
pub(crate) const NQN_SIZE: usize = 223;

/// What a controller is for (CNTRLTYPE).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerType {
    /// It gives access to namespaces. So does one that reports no type, as before revision 1.4.
    Io,
    /// It lists other controllers.
    Discovery,
    /// It only manages the subsystem, and has no I/O queues.
    Admin,
    /// A value that the specification does not define.
    Reserved,
}

/// What the driver needs to know about a controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerInfo {
    /// PCI Vendor ID (VID).
    pub vendor_id: u16,
    /// PCI Subsystem Vendor ID (SSVID).
    pub subsystem_vendor_id: u16,
    /// Controller ID (CNTLID), unique within the NVM subsystem.
    pub controller_id: u16,
    /// Serial Number (SN).
    pub serial: Text<20>,
    /// Model Number (MN).
    pub model: Text<40>,
    /// Firmware Revision (FR).
    pub firmware: Text<8>,
    /// The VS register, which unlike the VER field every revision has.
    pub version: Version,
    /// What the controller is for.
    pub controller_type: ControllerType,
    /// Whether the NVM subsystem may have other controllers (CMIC).
    pub may_have_peers: bool,
    /// Whether Doorbell Buffer Config is supported (OACS).
    pub has_shadow_doorbells: bool,
    /// Whether the controller has a clock to set (ONCS).
    pub has_timestamp: bool,
    /// Whether I/O commands may use SGLs (SGLS).
    pub has_sgls: bool,
    /// Whether they may use an SGL for their metadata too (SGLS.MSDS).
    pub has_metadata_sgls: bool,
    /// Whether Security Send and Security Receive are supported (OACS).
    pub has_security: bool,
    /// Whether Flexible Data Placement is supported (CTRATT).
    pub has_placement: bool,
    /// Whether a Format NVM applies to all namespaces, whichever it names (FNA).
    pub formats_all: bool,
    /// Whether [`Identify::NvmNamespace`] tells the kind of protection in a format (CTRATT.ELBAS).
    pub has_extended_formats: bool,
    /// Whether there is a Keep Alive Timer (KAS).
    pub has_keep_alive: bool,
    /// How many Abort commands may be in flight, from 1 to 256 (ACL).
    pub abort_limit: u32,
    /// The delays that a failed command can ask for.
    pub retry_delays: RetryDelays,
    /// Whether [`Log::Effects`](crate::command::Log::Effects) is supported (LPA).
    pub has_effects_log: bool,
    /// The composite temperature at which the drive is in danger (CCTEMP).
    pub critical_temperature: Kelvin,
    /// The limits of the NVM Command Set. They come from [`Identify::NvmController`], so
    /// [`Self::parse`] leaves them at "none reported".
    pub nvm: NvmLimits,
    /// Those given to [`Self::parse`], and those that its strings give away.
    pub quirks: Quirks,
    /// Its power states.
    pub power: PowerStates,
    /// The host memory that it would like to borrow.
    pub host_memory: Option<host_memory::Needs>,

    /// RAB, as a power of two.
    pub(crate) arbitration_burst: u8,
    /// MDTS.
    pub(crate) max_transfer_sectors: Option<NonZeroU32>,
    /// ONCS.
    pub(crate) has_dataset_management: bool,
    /// ONCS.
    pub(crate) has_write_zeroes: bool,
    /// VWC.
    pub(crate) has_write_cache: bool,
    /// Whether an NSID means the same on every controller even if its namespace is private. That
    /// goes with namespace management (OACS), asymmetric access (CMIC) and NVM sets (CTRATT).
    pub(crate) has_unique_nsids: bool,
    /// OAES.
    pub(crate) optional_events: u32,
    /// WCTEMP.
    pub(crate) warning_temperature: Kelvin,
    /// SUBNQN.
    pub(crate) nqn: Text<NQN_SIZE>,
    pub(super) cap: Cap,
    /// Whether CNTRLTYPE is other than zero.
    reports_type: bool,
    /// DCTYPE.
    discovery_type: u8,
    /// NN.
    max_nsid: u32,
    /// RTD3E.
    shutdown_us: u32,
    /// MTFA, in tenths of a second.
    activation_time: u16,
}

impl ControllerInfo {
    /// Parses the answer to [`Identify::Controller`], given the registers of the same controller.
    pub fn parse(data: &Data, cap: Cap, version: Version, quirks: Quirks) -> Self {
        let oncs = le16::<520>(data);
        let mut info = Self {
            vendor_id: le16::<0>(data),
            subsystem_vendor_id: le16::<2>(data),
            serial: Text(field::<_, 4>(data)),
            model: Text(field::<_, 24>(data)),
            firmware: Text(field::<_, 64>(data)),
            may_have_peers: bit(byte::<76>(data), 1),
            max_transfer_sectors: size_limit(byte::<77>(data)),
            controller_id: le16::<78>(data),
            shutdown_us: le32::<88>(data),
            has_extended_formats: bit(le32::<96>(data), 15),
            controller_type: match byte::<111>(data) {
                0 | 1 => ControllerType::Io,
                2 => ControllerType::Discovery,
                3 => ControllerType::Admin,
                _ => ControllerType::Reserved,
            },
            retry_delays: RetryDelays([le16::<128>(data), le16::<130>(data), le16::<132>(data)]),
            has_shadow_doorbells: bit(le16::<256>(data), 8),
            abort_limit: zeros_based(byte::<258>(data)),
            max_nsid: le32::<516>(data),
            has_dataset_management: bit(oncs, 2),
            has_write_zeroes: bit(oncs, 3),
            has_timestamp: bit(oncs, 6),
            has_write_cache: bit(byte::<525>(data), 0),
            has_sgls: le32::<536>(data) & 0b11 != 0,
            has_metadata_sgls: le32::<536>(data) & 0b11 != 0 && bit(le32::<536>(data), 19),
            has_security: bit(le16::<256>(data), 0),
            has_placement: bit(le32::<96>(data), 19),
            formats_all: bit(byte::<524>(data), 0),
            has_keep_alive: le16::<320>(data) != 0,
            arbitration_burst: byte::<72>(data),
            has_effects_log: bit(byte::<261>(data), 1),
            has_unique_nsids: bit(le16::<256>(data), 3)
                || bit(byte::<76>(data), 3)
                || bit(le32::<96>(data), 2),
            optional_events: le32::<92>(data),
            warning_temperature: Kelvin(le16::<266>(data)),
            critical_temperature: Kelvin(le16::<268>(data)),
            nqn: Text(field::<_, 768>(data)),
            reports_type: byte::<111>(data) != 0,
            discovery_type: byte::<1806>(data),
            nvm: NvmLimits::default(),
            activation_time: le16::<270>(data),
            power: PowerStates::parse(data),
            host_memory: host_memory::Needs::parse(data),
            quirks,
            version,
            cap,
        };
        info.quirks = quirks | Quirks::of_controller(&info);
        info
    }

    /// Returns the `cntrltype` attribute.
    pub fn type_name(&self) -> &'static str {
        match self.controller_type {
            ControllerType::Io if self.reports_type => "io",
            ControllerType::Discovery => "discovery",
            ControllerType::Admin => "admin",
            ControllerType::Io | ControllerType::Reserved => "reserved",
        }
    }

    /// Returns the `dctype` attribute.
    pub fn discovery_type_name(&self) -> &'static str {
        match self.discovery_type {
            0 => "none",
            1 => "ddc",
            2 => "cdc",
            _ => "reserved",
        }
    }

    /// Returns whether `what` may be asked of this controller. It may still refuse.
    ///
    /// CNS had one bit in revision 1.0 and two in 1.1. An old controller drops the other bits and
    /// answers a different question with success, so trying is no way to find out.
    pub fn supports(&self, what: Identify) -> bool {
        let since = |major, minor| self.version.at_least(major, minor);
        let has = |quirk| self.quirks.contains(quirk);
        match what {
            Identify::Controller | Identify::Namespace(_) => true,
            Identify::ActiveList { .. } => {
                since(1, 2) || (since(1, 1) && !has(Quirks::IDENTIFY_CNS))
            }
            Identify::Descriptors(_) if has(Quirks::NO_NS_DESC_LIST) => false,
            Identify::Descriptors(_) => since(1, 3) || self.cap.has_io_command_sets(),
            Identify::NvmNamespace(_) => since(1, 2),
            Identify::NvmController => since(1, 2) && self.controller_type != ControllerType::Admin,
            Identify::ZonedNamespace(_) | Identify::ZonedController => {
                self.cap.has_io_command_sets()
            }
            Identify::IndependentNamespace(_) => self.has_independent_namespace(),
        }
    }

    /// Returns whether every namespace has the structure that is independent of its command set.
    pub(super) fn has_independent_namespace(&self) -> bool {
        self.version.at_least(2, 0) || self.cap.has_ready_without_media()
    }

    /// Returns the NSIDs to try one by one when there is no active list, in ascending order.
    pub fn possible_nsids(&self) -> impl Iterator<Item = Nsid> {
        (1..=self.max_nsid.min(MAX_SEQUENTIAL_NSID)).filter_map(Nsid::new)
    }

    /// Returns how long activating firmware may pause the controller, if it says.
    pub fn activation_timeout_ms(&self) -> Option<u32> {
        (self.activation_time != 0).then(|| u32::from(self.activation_time).saturating_mul(100))
    }

    /// Returns whether blocks are to be zeroed by deallocating them.
    pub fn zeroes_by_deallocating(&self) -> bool {
        self.has_dataset_management && self.quirks.contains(Quirks::DEALLOCATE_ZEROES)
    }

    /// Returns how long to wait for a shutdown, in milliseconds.
    ///
    /// That is what the controller asks for (RTD3E), up to a minute, and at least `min_secs`.
    pub fn shutdown_timeout_ms(&self, min_secs: u32) -> u32 {
        let asked = (self.shutdown_us / 1_000_000).min(MAX_SHUTDOWN_SECS);
        asked.max(min_secs).saturating_mul(1000)
    }
}

/// The NVM Command Set's limits on commands that move no data. The default is "none reported".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NvmLimits {
    /// WZSL.
    pub(crate) max_write_zeroes_sectors: Option<NonZeroU32>,
    /// DMRL.
    pub(crate) max_ranges: Option<NonZeroU8>,
    /// DMRSL.
    pub(crate) max_range_blocks: Option<NonZeroU32>,
}

impl NvmLimits {
    /// Parses the answer to [`Identify::NvmController`].
    pub fn parse(data: &Data) -> Self {
        Self {
            max_write_zeroes_sectors: size_limit(byte::<1>(data)),
            max_ranges: NonZeroU8::new(byte::<3>(data)),
            max_range_blocks: NonZeroU32::new(le32::<4>(data)),
        }
    }
}

/// Converts a limit of 2^`exponent` pages to sectors, saturating. Zero stands for no limit.
///
/// The pages are those of CAP.MPSMIN, and [`Cc::new`](crate::regs::Cc::new) admits only one size.
pub(super) fn size_limit(exponent: u8) -> Option<NonZeroU32> {
    if exponent == 0 {
        return None;
    }
    let pages = 1u32.checked_shl(exponent.into()).unwrap_or(u32::MAX);
    NonZeroU32::new(pages.saturating_mul(PAGE_SIZE >> SECTOR_SHIFT))
}
