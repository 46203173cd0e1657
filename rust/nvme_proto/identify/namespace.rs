// SPDX-License-Identifier: GPL-2.0

//! Combines the Identify data structures that each describe a part of a namespace.

use super::{
    field::{
        byte,
        le16,
        le64, //
    },
    ids::{
        CSI_NVM,
        CSI_ZONED, //
    },
    lba_format::GuardTypes,
    BlockFormat,
    ControllerInfo,
    Data,
    IdDescriptors,
    LbaFormat,
    NamespaceIds,
    NvmNamespace,
    Unsupported,
    ZonedNamespace, //
};
use crate::{
    bit,
    quirks::Quirks,
    status::Status, //
};

/// The properties that a namespace has whatever its command set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceAttributes {
    /// Whether the namespace is write protected (NSATTR).
    pub read_only: bool,
    /// Whether the namespace may be attached to several controllers (NMIC).
    pub shared: bool,
    /// Whether the namespace is stored on rotational media (NSFEAT.RMEDIA).
    pub rotational: bool,
    /// Endurance Group Identifier (ENDGID).
    pub endurance_group: u16,
    /// Whether the controller's volatile write cache does not apply to it (NSFEAT.VWCNP).
    pub(crate) has_no_write_cache: bool,
    /// Whether the namespace is ready (NSTAT). Its other Identify data may be invalid until it is.
    pub ready: bool,
}

impl NamespaceAttributes {
    /// Parses the data of [`Identify::IndependentNamespace`].
    ///
    /// [`Identify::IndependentNamespace`]: super::Identify::IndependentNamespace
    pub fn parse(data: &Data) -> Self {
        let nsfeat = byte::<0>(data);
        Self {
            rotational: bit(nsfeat, 4),
            endurance_group: le16::<12>(data),
            has_no_write_cache: bit(nsfeat, 5),
            shared: bit(byte::<1>(data), 0),
            read_only: bit(byte::<8>(data), 0),
            ready: bit(byte::<14>(data), 0),
        }
    }

    /// Takes the attributes from Identify Namespace, for a controller without the independent data
    /// structure. Those that it lacks get defaults.
    fn from_namespace(data: &Data) -> Self {
        Self {
            rotational: false,
            endurance_group: le16::<102>(data),
            has_no_write_cache: false,
            shared: bit(byte::<30>(data), 0),
            read_only: bit(byte::<99>(data), 0),
            ready: true,
        }
    }
}

/// The data structures that add to Identify Namespace. Each is `None` if it was not read.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtraIdentifyData {
    /// The Namespace Identification Descriptor list. If the controller supports it and the command
    /// fails, skip the namespace for this scan, or its identifiers would seem to have changed.
    pub descriptors: Option<IdDescriptors>,
    /// The I/O Command Set Independent Identify Namespace. A failure to read it can be ignored.
    pub attributes: Option<NamespaceAttributes>,
    /// The NVM Command Set's specific Identify Namespace. A failure to read it can be ignored,
    /// unless the controller [has extended formats](ControllerInfo::has_extended_formats).
    pub nvm: Option<NvmNamespace>,
    /// The zoned Identify Namespace. Read it only if [`Self::is_zoned`].
    pub zones: Option<ZonedNamespace>,
    /// The status with which reading `zones` failed, if it did.
    pub zones_error: Option<Status>,
}

impl ExtraIdentifyData {
    /// Returns whether the descriptors give the Zoned Namespace Command Set.
    pub fn is_zoned(&self) -> bool {
        self.descriptors
            .is_some_and(|list| list.ids.csi == CSI_ZONED)
    }

    /// Returns whether the descriptors give a command set other than NVM or Zoned Namespace.
    ///
    /// Identify Namespace does not apply to such a namespace, so its NCAP cannot show that the
    /// namespace is active. The descriptors show that instead.
    pub fn is_other_command_set(&self) -> bool {
        self.descriptors
            .is_some_and(|list| !matches!(list.ids.csi, CSI_NVM | CSI_ZONED))
    }

    /// Returns whether `attributes` should be read. Set `descriptors` before calling it.
    pub fn wants_attributes(&self, controller: &ControllerInfo) -> bool {
        self.is_other_command_set() || controller.has_independent_namespace()
    }
}

/// Why an NSID has no usable Identify data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// The NSID is inactive (NCAP is zero). Remove its disk, if it has one.
    Inactive,
    /// The namespace is not ready yet. Leave its disk as it is, and identify it again later.
    NotReady,
}

/// What the driver needs to know about a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceInfo {
    /// The unique identifiers and the command set.
    pub ids: NamespaceIds,
    /// The attributes that do not depend on the command set.
    pub attributes: NamespaceAttributes,
    /// The format for block I/O, or the reason why block I/O is not possible.
    pub format: Result<BlockFormat, Unsupported>,
    /// The current LBA format, which passthrough needs even if block I/O is not possible.
    pub lba_format: LbaFormat,
    /// The identifiers that another scan may see instead of `ids`, depending on whether it can
    /// read the independent data structure. See [`Self::parse`].
    ids_of_other_scan: NamespaceIds,
}

impl NamespaceInfo {
    /// Returns whether Identify Namespace shows that the NSID is inactive (NCAP is zero).
    pub fn is_inactive(data: &Data) -> bool {
        le64::<8>(data) == 0
    }

    /// Returns the number of allocated blocks (NUSE) from Identify Namespace.
    ///
    /// Any write may change that number, so it is not kept in a [`NamespaceInfo`].
    pub fn blocks_in_use(data: &Data) -> u64 {
        le64::<16>(data)
    }

    /// Returns whether this is the namespace that had `ids` earlier, on a controller with `quirks`.
    pub fn matches_ids(&self, ids: &NamespaceIds, quirks: Quirks) -> bool {
        let matches = |now: NamespaceIds| now.trusted(quirks).is_same_as(&ids.trusted(quirks));
        matches(self.ids) || matches(self.ids_of_other_scan)
    }

    /// Parses the data of [`Identify::Namespace`](super::Identify::Namespace). Pass zeroes as
    /// `data` for a namespace that has [no blocks](ExtraIdentifyData::is_other_command_set).
    ///
    /// As in the C driver, the EUI64 and NGUID in `data` are used only if the independent data
    /// structure was not read. Using them anyway could change the disk's persistent name. The
    /// command for that structure can fail in one scan and succeed in the next, so
    /// [`Self::matches_ids`] accepts the identifiers of either case.
    pub fn parse(
        data: &Data,
        controller: &ControllerInfo,
        extra: &ExtraIdentifyData,
    ) -> Result<Self, Unavailable> {
        let mut attributes = extra
            .attributes
            .unwrap_or_else(|| NamespaceAttributes::from_namespace(data));
        if !attributes.ready {
            return Err(Unavailable::NotReady);
        }
        if Self::is_inactive(data) && !extra.is_other_command_set() {
            return Err(Unavailable::Inactive);
        }

        let descriptors = extra.descriptors;
        let ids = descriptors.unwrap_or_default().ids;
        // A controller with several command sets must report the CSI. NVM cannot be assumed there.
        let lacks_csi =
            controller.cap.has_io_command_sets() && descriptors.is_some_and(|d| !d.has_csi);
        let guard_types = match extra.nvm {
            Some(nvm) if controller.has_extended_formats => nvm.guard_types,
            _ => GuardTypes::default(),
        };
        let parse_format = || BlockFormat::parse(data, controller.version, extra.nvm, guard_types);
        let format = match (ids.csi, extra.zones) {
            _ if lacks_csi => Err(Unsupported::UnknownCommandSet),
            (CSI_NVM, _) => parse_format(),
            (CSI_ZONED, None) => match extra.zones_error {
                Some(status) => Err(Unsupported::ZonedIdentifyFailed(status)),
                None => Err(Unsupported::Zoned),
            },
            (CSI_ZONED, zones @ Some(ZonedNamespace { can_append, .. })) => {
                attributes.read_only |= !can_append;
                parse_format().map(|format| BlockFormat { zones, ..format })
            }
            (csi, _) => Err(Unsupported::CommandSet(csi)),
        };

        let lba_format = match ids.csi {
            CSI_NVM | CSI_ZONED if !lacks_csi => LbaFormat::parse(data, guard_types),
            _ => LbaFormat::default(),
        };

        let filled_in = ids.fill_in(data, controller.version);
        let (ids, ids_of_other_scan) = match extra.attributes {
            Some(_) => (ids, filled_in),
            None if extra.wants_attributes(controller) => (filled_in, ids),
            None => (filled_in, filled_in),
        };

        Ok(Self {
            ids,
            ids_of_other_scan,
            lba_format,
            attributes,
            format,
        })
    }
}
