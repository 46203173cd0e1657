// SPDX-License-Identifier: GPL-2.0

//! A namespace, put together from the structures that each describe a part of it.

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
    ControllerInfo,
    Data,
    Descriptors,
    Format,
    Layout,
    NamespaceIds,
    NvmNamespace,
    Unsupported,
    Zones, //
};
use crate::{
    bit,
    quirks::Quirks,
    status::Status, //
};

/// The properties that a namespace has whatever its command set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// Whether it is write protected (NSATTR).
    pub read_only: bool,
    /// Whether it may be attached to several controllers (NMIC).
    pub shared: bool,
    /// Whether it is on rotating media (NSFEAT.RMEDIA).
    pub rotational: bool,
    /// ENDGID.
    pub endurance_group: u16,
    /// NSFEAT.VWCNP: the controller's volatile write cache does not apply to it.
    pub(crate) bypasses_write_cache: bool,
    /// Whether it takes commands (NSTAT). Until then, nothing else about it need be valid.
    pub ready: bool,
}

impl Attributes {
    /// Parses the answer to [`Identify::IndependentNamespace`].
    ///
    /// [`Identify::IndependentNamespace`]: super::Identify::IndependentNamespace
    pub fn parse(data: &Data) -> Self {
        let nsfeat = byte::<0>(data);
        Self {
            rotational: bit(nsfeat, 4),
            endurance_group: le16::<12>(data),
            bypasses_write_cache: bit(nsfeat, 5),
            shared: bit(byte::<1>(data), 0),
            read_only: bit(byte::<8>(data), 0),
            ready: bit(byte::<14>(data), 0),
        }
    }

    /// Makes do with Identify Namespace, which has only some of them.
    fn from_namespace(data: &Data) -> Self {
        Self {
            rotational: false,
            endurance_group: le16::<102>(data),
            bypasses_write_cache: false,
            shared: bit(byte::<30>(data), 0),
            read_only: bit(byte::<99>(data), 0),
            ready: true,
        }
    }
}

/// The structures that add to Identify Namespace. Each is `None` if the controller lacks it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Supplements {
    /// If the controller should have these and refuses, skip the namespace for this scan: its
    /// identifiers would seem to have changed.
    pub descriptors: Option<Descriptors>,
    /// A refusal is harmless.
    pub attributes: Option<Attributes>,
    /// A refusal is harmless, unless the controller
    /// [has extended formats](ControllerInfo::has_extended_formats).
    pub nvm: Option<NvmNamespace>,
    /// Ask for these if the descriptors [say so](Self::is_zoned).
    pub zones: Option<Zones>,
    /// Why there are no `zones`, if they were asked for.
    pub zones_refusal: Option<Status>,
}

impl Supplements {
    /// Tells whether the namespace has the Zoned Namespace Command Set.
    pub fn is_zoned(&self) -> bool {
        self.descriptors.is_some_and(|it| it.ids.csi == CSI_ZONED)
    }

    /// Tells whether its command set has no logical blocks, so that Identify Namespace does not
    /// apply to it. That it has descriptors shows that it exists.
    pub fn lacks_blocks(&self) -> bool {
        self.descriptors
            .is_some_and(|it| !matches!(it.ids.csi, CSI_NVM | CSI_ZONED))
    }

    /// Tells whether `attributes` are to be asked for, given the descriptors.
    pub fn wants_attributes(&self, controller: &ControllerInfo) -> bool {
        self.lacks_blocks() || controller.has_independent_namespace()
    }
}

/// Why there is nothing to say about an NSID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// No namespace is attached there (NCAP is zero). Remove its disk, if it has one.
    Absent,
    /// The namespace is not ready yet. Leave things as they are, and ask again later.
    NotReady,
}

/// What the driver needs to know about a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceInfo {
    /// Which namespace it is.
    pub ids: NamespaceIds,
    /// How it may be used.
    pub attributes: Attributes,
    /// Its blocks, or why it gets no block I/O.
    pub format: Result<Format, Unsupported>,
    /// The size of its blocks, even if it gets no block I/O.
    pub layout: Layout,
    /// What `ids` would be if the controller had refused the independent structure, or had not.
    other_ids: NamespaceIds,
}

impl NamespaceInfo {
    /// Returns whether Identify Namespace says that the NSID is unused (NCAP is zero).
    pub fn is_absent(data: &Data) -> bool {
        le64::<8>(data) == 0
    }

    /// Returns how many blocks Identify Namespace says are allocated (NUSE).
    ///
    /// Any write may change that, so it is no part of a [`NamespaceInfo`].
    pub fn blocks_in_use(data: &Data) -> u64 {
        le64::<16>(data)
    }

    /// Returns whether this is the media that had `ids`, on a controller with `quirks`.
    pub fn had_ids(&self, ids: &NamespaceIds, quirks: Quirks) -> bool {
        let matches = |now: NamespaceIds| now.trusted(quirks).is_same_as(&ids.trusted(quirks));
        matches(self.ids) || matches(self.other_ids)
    }

    /// Parses the answer to [`Identify::Namespace`](super::Identify::Namespace), or zeroes for a
    /// namespace that [lacks blocks](Supplements::lacks_blocks).
    pub fn parse(
        data: &Data,
        controller: &ControllerInfo,
        supplements: &Supplements,
    ) -> Result<Self, Unavailable> {
        let mut attributes = supplements
            .attributes
            .unwrap_or_else(|| Attributes::from_namespace(data));
        if !attributes.ready {
            return Err(Unavailable::NotReady);
        }
        if Self::is_absent(data) && !supplements.lacks_blocks() {
            return Err(Unavailable::Absent);
        }

        let descriptors = supplements.descriptors;
        let ids = descriptors.unwrap_or_default().ids;
        // Where there can be several command sets, silence must not be taken for NVM.
        let is_unknown =
            controller.cap.has_io_command_sets() && descriptors.is_some_and(|d| !d.has_csi);
        let extended = supplements.nvm.filter(|_| controller.has_extended_formats);
        let guards = extended.unwrap_or_default().guards;
        let blocks = || Format::parse(data, controller.version, supplements.nvm, guards);
        let format = match (ids.csi, supplements.zones) {
            _ if is_unknown => Err(Unsupported::UnknownCommandSet),
            (CSI_NVM, _) => blocks(),
            (CSI_ZONED, None) => Err(supplements
                .zones_refusal
                .map_or(Unsupported::Zoned, Unsupported::ZonesRefused)),
            (CSI_ZONED, zones @ Some(Zones { can_append, .. })) => {
                attributes.read_only |= !can_append;
                blocks().map(|format| Format { zones, ..format })
            }
            (csi, _) => Err(Unsupported::CommandSet(csi)),
        };

        let layout = match ids.csi {
            CSI_NVM | CSI_ZONED if !is_unknown => Layout::parse(data, guards),
            _ => Layout::default(),
        };

        // The C driver takes no identifiers from Identify Namespace once it has the independent
        // structure. One more here could rename the disk.
        let completed = ids.complete(data, controller.version);
        let (ids, other_ids) = match supplements.attributes {
            Some(_) => (ids, completed),
            None if supplements.wants_attributes(controller) => (completed, ids),
            None => (completed, completed),
        };

        Ok(Self {
            ids,
            other_ids,
            layout,
            attributes,
            format,
        })
    }
}
