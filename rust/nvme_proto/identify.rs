// SPDX-License-Identifier: GPL-2.0

//! Parsers for the Identify data structures of a controller and its namespaces.
//!
//! Each parser borrows the raw [`Data`] and returns a small value, so that one buffer can be reused
//! for the next command. No value in the data is trusted. The parsers give fields by their byte
//! offsets, and the documentation of each result names the specification's field.

mod block_format;
mod controller;
pub(crate) mod field;
mod ids;
mod lba_format;
mod list;
mod namespace;
mod text;
mod zoned;

pub use block_format::{
    BlockFormat,
    NvmNamespace,
    Unsupported, //
};
pub use controller::{
    ControllerInfo,
    ControllerType,
    NvmLimits, //
};
pub use ids::{
    IdDescriptors,
    NamespaceIds, //
};
pub use lba_format::LbaFormat;
pub use list::ActiveList;
pub use namespace::{
    ExtraIdentifyData,
    NamespaceAttributes,
    NamespaceInfo,
    Unavailable, //
};
pub use text::AsciiString;
pub use zoned::{
    ZonedController,
    ZonedNamespace, //
};

pub(crate) use controller::NQN_SIZE;
pub(crate) use text::Escaped;

use crate::block::Nsid;

/// The size of every Identify data structure, in bytes.
pub const DATA_SIZE: usize = 4096;

/// An Identify data structure as the controller wrote it.
pub type Data = [u8; DATA_SIZE];

/// The data structure that an Identify command requests. Check [`ControllerInfo::supports`] before
/// sending the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identify {
    /// Identify Namespace, for [`NamespaceInfo::parse`].
    Namespace(Nsid),
    /// Identify Controller, for [`ControllerInfo::parse`].
    Controller,
    /// One page of the Active Namespace ID list, for [`ActiveList::parse`].
    ActiveList {
        /// The page starts with the first NSID above this one.
        after: Option<Nsid>,
    },
    /// The Namespace Identification Descriptor list, for [`IdDescriptors::parse`].
    Descriptors(Nsid),
    /// The I/O Command Set specific Identify Namespace of the NVM Command Set, for
    /// [`NvmNamespace::parse`].
    NvmNamespace(Nsid),
    /// The I/O Command Set specific Identify Controller of the NVM Command Set, for
    /// [`NvmLimits::parse`].
    ///
    /// Do not request it again after it has failed, because a drive records each failure in its
    /// Error Information log.
    NvmController,
    /// I/O Command Set Independent Identify Namespace, for [`NamespaceAttributes::parse`].
    IndependentNamespace(Nsid),
    /// The I/O Command Set specific Identify Namespace of the Zoned Namespace Command Set, for
    /// [`ZonedNamespace::parse`].
    ZonedNamespace(Nsid),
    /// The I/O Command Set specific Identify Controller of the Zoned Namespace Command Set, for
    /// [`ZonedController::parse`].
    ZonedController,
}

/// The values of the Controller or Namespace Structure (CNS) field.
pub(crate) mod cns {
    pub(crate) const NAMESPACE: u8 = 0x00;
    pub(crate) const CONTROLLER: u8 = 0x01;
    pub(crate) const ACTIVE_LIST: u8 = 0x02;
    pub(crate) const DESCRIPTORS: u8 = 0x03;
    pub(crate) const COMMAND_SET_NAMESPACE: u8 = 0x05;
    pub(crate) const COMMAND_SET_CONTROLLER: u8 = 0x06;
    pub(crate) const INDEPENDENT_NAMESPACE: u8 = 0x08;
}

impl Identify {
    /// Returns the CNS field and the NSID field.
    pub(crate) fn cns_and_nsid(self) -> (u8, u32) {
        match self {
            Self::Namespace(nsid) => (cns::NAMESPACE, nsid.get()),
            Self::Controller => (cns::CONTROLLER, 0),
            Self::ActiveList { after } => (cns::ACTIVE_LIST, after.map_or(0, Nsid::get)),
            Self::Descriptors(nsid) => (cns::DESCRIPTORS, nsid.get()),
            Self::NvmNamespace(nsid) | Self::ZonedNamespace(nsid) => {
                (cns::COMMAND_SET_NAMESPACE, nsid.get())
            }
            Self::NvmController | Self::ZonedController => (cns::COMMAND_SET_CONTROLLER, 0),
            Self::IndependentNamespace(nsid) => (cns::INDEPENDENT_NAMESPACE, nsid.get()),
        }
    }

    /// Returns the Command Set Identifier (CSI).
    pub(crate) fn csi(self) -> u8 {
        match self {
            Self::ZonedNamespace(_) | Self::ZonedController => crate::zone::CSI,
            _ => 0,
        }
    }
}
