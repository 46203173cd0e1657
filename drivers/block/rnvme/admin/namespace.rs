// SPDX-License-Identifier: GPL-2.0

//! Identifying a namespace, which takes up to five Identify data structures.

use super::{
    controller::identify_zoned_controller,
    sender::{
        split_status,
        CommandError,
        CommandSender, //
    },
    AdminQueue, //
};
use kernel::prelude::*;
use nvme_proto::{
    block::Nsid,
    identify::{
        self,
        ControllerInfo,
        ExtraIdentifyData,
        IdDescriptors,
        Identify,
        NamespaceAttributes,
        NamespaceInfo,
        NvmNamespace,
        Unavailable,
        ZonedNamespace, //
    },
    status::Status, //
};

/// Takes the place of Identify Namespace for a command set that has no logical blocks.
static NO_DATA: identify::Data = [0; identify::DATA_SIZE];

/// What a controller reports about an NSID.
pub(crate) enum NamespaceStatus {
    Active(NamespaceInfo),
    Inactive,
    NotReady,
    /// An Identify command has failed with this status, so the namespace may or may not exist.
    Unknown(Status),
}

/// Asks the controller that `info` describes about `nsid`. Fails only if a command does not
/// complete.
pub(crate) fn identify_namespace(
    admin: &AdminQueue,
    info: &ControllerInfo,
    nsid: Nsid,
) -> Result<NamespaceStatus> {
    let sender = CommandSender::with_any_tag(admin.queue_ref()?);
    let mut query = Query {
        admin,
        sender,
        info,
        nsid,
    };
    Ok(match split_status(query.run())? {
        Ok(found) => found,
        Err(status) if status.means_no_namespace() => NamespaceStatus::Inactive,
        Err(status) if status.means_not_ready() => NamespaceStatus::NotReady,
        Err(status) => NamespaceStatus::Unknown(status),
    })
}

/// The Identify commands for one NSID.
struct Query<'a> {
    admin: &'a AdminQueue,
    sender: CommandSender<'a>,
    info: &'a ControllerInfo,
    nsid: Nsid,
}

impl Query<'_> {
    fn run(&mut self) -> Result<NamespaceStatus, CommandError> {
        // The descriptors name the command set, which decides what other structures there are.
        let what = Identify::Descriptors(self.nsid);
        match self
            .sender
            .identify_if_supported(self.info, what, IdDescriptors::parse)
        {
            Err(CommandError::Status(status)) if !status.is_transient() => {
                self.explain_missing_descriptors(status)
            }
            descriptors => self.read_structures(descriptors?),
        }
    }

    /// Tells an inactive NSID, which has no descriptors, from a drive that cannot report any.
    fn explain_missing_descriptors(
        &mut self,
        status: Status,
    ) -> Result<NamespaceStatus, CommandError> {
        if NamespaceInfo::is_inactive(self.sender.identify(Identify::Namespace(self.nsid))?) {
            return Ok(NamespaceStatus::Inactive);
        }
        if self.admin.core.may_log() {
            dev_warn!(
                self.admin.core.device(),
                "cannot identify namespace {} by descriptors: try the quirk no_ns_desc_list\n",
                self.nsid.get()
            );
        }
        Ok(NamespaceStatus::Unknown(status))
    }

    fn read_structures(
        &mut self,
        descriptors: Option<IdDescriptors>,
    ) -> Result<NamespaceStatus, CommandError> {
        let mut extra = ExtraIdentifyData {
            descriptors,
            ..ExtraIdentifyData::default()
        };
        if extra.wants_attributes(self.info) {
            let data = self
                .sender
                .identify(Identify::IndependentNamespace(self.nsid));
            extra.attributes =
                optional(data, Status::means_not_ready)?.map(NamespaceAttributes::parse);
        }
        if extra.attributes.is_some_and(|attributes| !attributes.ready) {
            return Ok(NamespaceStatus::NotReady);
        }

        // A second sender holds Identify Namespace while the first reads more structures.
        let mut base_sender = CommandSender::with_any_tag(self.admin.queue_ref()?);
        let what = Identify::Namespace(self.nsid);
        let base = if !extra.is_other_command_set() {
            base_sender.identify(what)?
        } else if extra.attributes.is_some() {
            &NO_DATA
        } else {
            // This is the only other source of the attributes, if the controller has it at all.
            optional(base_sender.identify(what), Status::is_transient)?.unwrap_or(&NO_DATA)
        };
        if !extra.is_other_command_set() && !NamespaceInfo::is_inactive(base) {
            self.read_command_set_structures(base, &mut extra)?;
        }
        Ok(match NamespaceInfo::parse(base, self.info, &extra) {
            Ok(namespace) => NamespaceStatus::Active(namespace),
            Err(Unavailable::Inactive) => NamespaceStatus::Inactive,
            Err(Unavailable::NotReady) => NamespaceStatus::NotReady,
        })
    }

    /// Adds the I/O Command Set specific structures for the namespace that `base` describes.
    fn read_command_set_structures(
        &mut self,
        base: &identify::Data,
        extra: &mut ExtraIdentifyData,
    ) -> Result<(), CommandError> {
        let (info, what) = (self.info, Identify::NvmNamespace(self.nsid));
        let nvm = self
            .sender
            .identify_if_supported(info, what, NvmNamespace::parse);
        // With extended LBA formats, this structure holds the type of protection information. If a
        // transient error were ignored, the format would seem to have changed.
        let is_fatal = |status: Status| info.has_extended_formats && status.is_transient();
        extra.nvm = optional(nvm, is_fatal)?.flatten();

        if extra.is_zoned() && info.supports(Identify::ZonedNamespace(self.nsid)) {
            match self.read_zones(base) {
                Ok(zones) => extra.zones = Some(zones),
                Err(CommandError::Status(status)) if !status.means_not_ready() => {
                    extra.zones_error = Some(status);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn read_zones(&mut self, base: &identify::Data) -> Result<ZonedNamespace, CommandError> {
        let controller = identify_zoned_controller(self.admin)?;
        let data = self.sender.identify(Identify::ZonedNamespace(self.nsid))?;
        Ok(ZonedNamespace::parse(data, base, controller))
    }
}

/// Turns an error status into `None`, unless the status `is_fatal`.
fn optional<T>(
    result: Result<T, CommandError>,
    is_fatal: impl FnOnce(Status) -> bool,
) -> Result<Option<T>, CommandError> {
    match split_status(result)? {
        Ok(value) => Ok(Some(value)),
        Err(status) if is_fatal(status) => Err(CommandError::Status(status)),
        Err(_) => Ok(None),
    }
}
