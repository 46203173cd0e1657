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
    AsciiString,
    Data,
    Identify, //
};
use crate::{
    ana::AnaInfo,
    bit,
    block::Nsid,
    host_memory,
    power::PowerStates,
    quirks::Quirks,
    regs::{
        Cap,
        Version, //
    },
    status::RetryDelays,
    temperature::Kelvin,
    PAGE_SIZE,
    SECTOR_SHIFT, //
};

/// The highest NSID that a sequential scan tries. Without this limit, a large Number of Namespaces
/// (NN) could cause four billion commands.
const MAX_SEQUENTIAL_NSID: u32 = 4096;

/// The longest shutdown timeout that a controller can ask for, in seconds.
const MAX_SHUTDOWN_SECS: u32 = 60;

/// The size of the longest NVMe Qualified Name (NQN) that Linux accepts, including its NUL.
pub(crate) const NQN_SIZE: usize = 223;

/// The Controller Type (CNTRLTYPE).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerType {
    /// An I/O controller. One that reports no type, as before revision 1.4, counts as this too.
    Io,
    /// A discovery controller, which lists other controllers.
    Discovery,
    /// An administrative controller, which manages the subsystem and has no I/O queues.
    Admin,
    /// A value that the specification does not define.
    Reserved,
}

/// The fields of Identify Controller that the driver uses, with the controller's quirks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerInfo {
    /// PCI Vendor ID (VID).
    pub vendor_id: u16,
    /// PCI Subsystem Vendor ID (SSVID).
    pub subsystem_vendor_id: u16,
    /// Controller ID (CNTLID), unique within the NVM subsystem.
    pub controller_id: u16,
    /// Serial Number (SN).
    pub serial: AsciiString<20>,
    /// Model Number (MN).
    pub model: AsciiString<40>,
    /// Firmware Revision (FR).
    pub firmware: AsciiString<8>,
    /// The revision from the VS register. The VER field is not used, because old controllers do not
    /// have it.
    pub version: Version,
    /// Controller Type (CNTRLTYPE).
    pub controller_type: ControllerType,
    /// Whether the NVM subsystem may contain more than one controller (CMIC).
    pub is_multi_controller: bool,
    /// Whether Doorbell Buffer Config is supported (OACS).
    pub has_shadow_doorbells: bool,
    /// Whether the Timestamp feature is supported (ONCS).
    pub has_timestamp: bool,
    /// Whether I/O commands may use SGLs (SGLS).
    pub has_sgls: bool,
    /// Whether I/O commands may also use an SGL for their metadata (SGLS.MSDS).
    pub has_metadata_sgls: bool,
    /// Whether Security Send and Security Receive are supported (OACS).
    pub has_security: bool,
    /// Whether Flexible Data Placement is supported (CTRATT).
    pub has_fdp: bool,
    /// Whether Format NVM always applies to all namespaces, whichever NSID it has (FNA).
    pub formats_all: bool,
    /// Whether extended LBA formats are supported (CTRATT.ELBAS). If so, [`Identify::NvmNamespace`]
    /// gives the protection information format of each LBA format.
    pub has_extended_formats: bool,
    /// Whether there is a Keep Alive Timer (KAS).
    pub has_keep_alive: bool,
    /// How many Abort commands may be in flight, from 1 to 256 (ACL).
    pub abort_limit: u32,
    /// The delays that a completion can request before a retry (CRDT1 to CRDT3).
    pub retry_delays: RetryDelays,
    /// Whether [`LogPage::Effects`](crate::command::LogPage::Effects) is supported (LPA).
    pub has_effects_log: bool,
    /// Critical Composite Temperature Threshold (CCTEMP).
    pub critical_temperature: Kelvin,
    /// The limits from [`Identify::NvmController`]. [`Self::parse`] leaves them at "none reported",
    /// and the caller fills them in.
    pub nvm: NvmLimits,
    /// The quirks given to [`Self::parse`], and those that match the model or firmware revision.
    pub quirks: Quirks,
    /// The Power State Descriptors.
    pub power: PowerStates,
    /// The Host Memory Buffer that the controller asks for, if any.
    pub host_memory: Option<host_memory::HmbRequirements>,
    /// The limits of Asymmetric Namespace Access, if the subsystem reports that.
    pub ana: Option<AnaInfo>,

    /// Recommended Arbitration Burst (RAB), as a base-2 logarithm.
    pub(crate) arbitration_burst: u8,
    /// Maximum Data Transfer Size (MDTS) in 512-byte sectors, or `None` if there is no limit.
    pub(crate) max_transfer_sectors: Option<NonZeroU32>,
    /// Whether the Dataset Management command is supported (ONCS).
    pub(crate) has_dataset_management: bool,
    /// Whether the Write Zeroes command is supported (ONCS).
    pub(crate) has_write_zeroes: bool,
    /// Whether there is a volatile write cache (VWC).
    pub(crate) has_write_cache: bool,
    /// Whether even the NSIDs of private namespaces are unique in the subsystem. They are if the
    /// controller supports Namespace Management (OACS), Asymmetric Namespace Access (CMIC) or NVM
    /// Sets (CTRATT).
    pub(crate) has_unique_nsids: bool,
    /// Optional Asynchronous Events Supported (OAES).
    pub(crate) optional_events: u32,
    /// Warning Composite Temperature Threshold (WCTEMP).
    pub(crate) warning_temperature: Kelvin,
    /// NVM Subsystem NVMe Qualified Name (SUBNQN).
    pub(crate) nqn: AsciiString<NQN_SIZE>,
    /// The CAP register.
    pub(super) cap: Cap,
    /// Whether CNTRLTYPE is other than zero.
    reports_type: bool,
    /// Discovery Controller Type (DCTYPE).
    discovery_type: u8,
    /// Number of Namespaces (NN), which is the highest valid NSID.
    max_nsid: u32,
    /// RTD3 Entry Latency (RTD3E), which is how long a shutdown takes.
    shutdown_us: u32,
    /// Maximum Time for Firmware Activation (MTFA), in units of 100 ms.
    activation_time: u16,
}

impl ControllerInfo {
    /// Parses Identify Controller. `cap` and `version` are the same controller's registers.
    pub fn parse(data: &Data, cap: Cap, version: Version, quirks: Quirks) -> Self {
        let cmic = byte::<76>(data);
        let ctratt = le32::<96>(data);
        let cntrltype = byte::<111>(data);
        let oacs = le16::<256>(data);
        let oncs = le16::<520>(data);
        let sgls = le32::<536>(data);
        let has_sgls = sgls & 0b11 != 0;
        let mut info = Self {
            vendor_id: le16::<0>(data),
            subsystem_vendor_id: le16::<2>(data),
            serial: AsciiString(field::<_, 4>(data)),
            model: AsciiString(field::<_, 24>(data)),
            firmware: AsciiString(field::<_, 64>(data)),
            is_multi_controller: bit(cmic, 1),
            max_transfer_sectors: size_limit(byte::<77>(data)),
            controller_id: le16::<78>(data),
            shutdown_us: le32::<88>(data),
            has_extended_formats: bit(ctratt, 15),
            controller_type: match cntrltype {
                0 | 1 => ControllerType::Io,
                2 => ControllerType::Discovery,
                3 => ControllerType::Admin,
                _ => ControllerType::Reserved,
            },
            retry_delays: RetryDelays([le16::<128>(data), le16::<130>(data), le16::<132>(data)]),
            has_shadow_doorbells: bit(oacs, 8),
            abort_limit: zeros_based(byte::<258>(data)),
            max_nsid: le32::<516>(data),
            has_dataset_management: bit(oncs, 2),
            has_write_zeroes: bit(oncs, 3),
            has_timestamp: bit(oncs, 6),
            has_write_cache: bit(byte::<525>(data), 0),
            has_sgls,
            has_metadata_sgls: has_sgls && bit(sgls, 19),
            has_security: bit(oacs, 0),
            has_fdp: bit(ctratt, 19),
            formats_all: bit(byte::<524>(data), 0),
            has_keep_alive: le16::<320>(data) != 0,
            arbitration_burst: byte::<72>(data),
            has_effects_log: bit(byte::<261>(data), 1),
            has_unique_nsids: bit(oacs, 3) || bit(cmic, 3) || bit(ctratt, 2),
            optional_events: le32::<92>(data),
            warning_temperature: Kelvin(le16::<266>(data)),
            critical_temperature: Kelvin(le16::<268>(data)),
            nqn: AsciiString(field::<_, 768>(data)),
            reports_type: cntrltype != 0,
            discovery_type: byte::<1806>(data),
            nvm: NvmLimits::default(),
            activation_time: le16::<270>(data),
            power: PowerStates::parse(data),
            host_memory: host_memory::HmbRequirements::parse(data),
            ana: AnaInfo::parse(data),
            quirks,
            version,
            cap,
        };
        info.quirks = quirks | Quirks::of_controller(&info);
        info
    }

    /// Returns the value of the `cntrltype` sysfs attribute.
    pub fn type_name(&self) -> &'static str {
        match self.controller_type {
            ControllerType::Io if self.reports_type => "io",
            ControllerType::Discovery => "discovery",
            ControllerType::Admin => "admin",
            ControllerType::Io | ControllerType::Reserved => "reserved",
        }
    }

    /// Returns the value of the `dctype` sysfs attribute.
    pub fn discovery_type_name(&self) -> &'static str {
        match self.discovery_type {
            0 => "none",
            1 => "ddc",
            2 => "cdc",
            _ => "reserved",
        }
    }

    /// Returns whether it is safe to request `what` from this controller. The command may still
    /// fail.
    ///
    /// The CNS field had one bit in revision 1.0 and two bits in 1.1. An old controller ignores the
    /// other bits and successfully returns a different data structure, so support cannot be
    /// detected by trying the command.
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

    /// Returns whether every namespace has an I/O Command Set Independent Identify Namespace.
    pub(super) fn has_independent_namespace(&self) -> bool {
        self.version.at_least(2, 0) || self.cap.has_ready_without_media()
    }

    /// Returns the NSIDs for a sequential scan, in ascending order. That is the fallback for a
    /// controller without an Active Namespace ID list.
    pub fn possible_nsids(&self) -> impl Iterator<Item = Nsid> {
        (1..=self.max_nsid.min(MAX_SEQUENTIAL_NSID)).filter_map(Nsid::new)
    }

    /// Returns how long a firmware activation may pause the controller, or `None` if the controller
    /// does not report it.
    pub fn activation_timeout_ms(&self) -> Option<u32> {
        match self.activation_time {
            0 => None,
            mtfa => Some(u32::from(mtfa).saturating_mul(100)),
        }
    }

    /// Returns whether the driver zeroes blocks with Dataset Management instead of Write Zeroes.
    pub fn zeroes_by_deallocating(&self) -> bool {
        self.has_dataset_management && self.quirks.contains(Quirks::DEALLOCATE_ZEROES)
    }

    /// Returns how long to wait for a shutdown, in milliseconds.
    ///
    /// The result is RTD3E limited to one minute, or `min_secs` if that is longer.
    pub fn shutdown_timeout_ms(&self, min_secs: u32) -> u32 {
        let asked = (self.shutdown_us / 1_000_000).min(MAX_SHUTDOWN_SECS);
        asked.max(min_secs).saturating_mul(1000)
    }
}

/// The NVM Command Set's limits on commands that transfer no user data. The default is "none
/// reported".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NvmLimits {
    /// Write Zeroes Size Limit (WZSL), in 512-byte sectors.
    pub(crate) max_write_zeroes_sectors: Option<NonZeroU32>,
    /// Dataset Management Ranges Limit (DMRL).
    pub(crate) max_ranges: Option<NonZeroU8>,
    /// Dataset Management Range Size Limit (DMRSL), in logical blocks.
    pub(crate) max_range_blocks: Option<NonZeroU32>,
}

impl NvmLimits {
    /// Parses the data of [`Identify::NvmController`].
    pub fn parse(data: &Data) -> Self {
        Self {
            max_write_zeroes_sectors: size_limit(byte::<1>(data)),
            max_ranges: NonZeroU8::new(byte::<3>(data)),
            max_range_blocks: NonZeroU32::new(le32::<4>(data)),
        }
    }
}

/// Converts a limit of 2^`exponent` pages to 512-byte sectors, saturating. An exponent of zero
/// means that there is no limit.
///
/// The unit is the minimum memory page size (CAP.MPSMIN). That is always [`PAGE_SIZE`] here,
/// because [`Cc::new`](crate::regs::Cc::new) rejects any other controller.
pub(super) fn size_limit(exponent: u8) -> Option<NonZeroU32> {
    if exponent == 0 {
        return None;
    }
    let pages = 1u32.checked_shl(exponent.into()).unwrap_or(u32::MAX);
    NonZeroU32::new(pages.saturating_mul(PAGE_SIZE >> SECTOR_SHIFT))
}
