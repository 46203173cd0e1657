// SPDX-License-Identifier: GPL-2.0

//! Asking a controller what it is, and what namespaces it has.

use super::{
    answer,
    Admin,
    AdminError, //
};
use crate::controller::{
    Controller,
    Facts, //
};
use kernel::prelude::*;
use nvme_proto::{
    block::Nsid,
    command::Log,
    identify::{
        self,
        Attributes,
        ControllerInfo,
        Descriptors,
        Identify,
        NamespaceInfo,
        NvmLimits,
        NvmNamespace,
        Supplements,
        Unavailable,
        ZonedController,
        Zones, //
    },
    passthrough::EffectsLog,
    regs::{
        Cap,
        Version, //
    },
    status::Status,
    zone,
};

/// Stands in for Identify Namespace where a command set has none.
static NO_DATA: identify::Data = [0; identify::DATA_SIZE];

/// What a controller says about an NSID.
pub(crate) enum Found {
    Present(NamespaceInfo),
    Absent,
    NotReady,
    Refused(Status),
}

impl Admin<'_> {
    /// Finds out what each opcode disturbs, as far as the controller tells.
    pub(crate) fn effects(&mut self, info: &ControllerInfo) -> Result<EffectsLog> {
        let log = info.has_effects_log.then(|| answer(self.effects_of(0)));
        let log = log.transpose()?.and_then(Result::ok);
        Ok(log.unwrap_or_else(|| EffectsLog::new(None)))
    }

    fn effects_of(&mut self, csi: u8) -> Result<EffectsLog, AdminError> {
        let page = self.log(Log::Effects { csi })?;
        Ok(EffectsLog::new(page.first_chunk()))
    }

    /// Returns what `controller` can do with zones. It is asked for its first zoned namespace.
    fn zoned<'c>(&mut self, controller: &'c Controller) -> Result<&'c ZonedController, AdminError> {
        if controller.zoned.as_ref().is_none() {
            let effects = match self.effects_of(zone::CSI) {
                // The answer is kept, so it has to be final.
                Err(AdminError::Refused(status)) if status.do_not_retry() => EffectsLog::new(None),
                result => result?,
            };
            let zoned = ZonedController::parse(self.identify(Identify::ZonedController)?, effects);
            controller
                .zoned
                .populate(KBox::new(zoned, GFP_KERNEL).map_err(Error::from)?);
        }
        Ok(controller.zoned.as_ref().ok_or(EAGAIN)?)
    }

    /// Asks for a structure that the controller need not have, and parses it.
    fn identify_optional<T>(
        &mut self,
        info: &ControllerInfo,
        what: Identify,
        parse: fn(&identify::Data) -> T,
    ) -> Result<Option<T>, AdminError> {
        info.supports(what)
            .then(|| self.identify(what).map(parse))
            .transpose()
    }

    pub(crate) fn identify_controller(
        &mut self,
        controller: &Controller,
        cap: Cap,
        version: Version,
    ) -> Result<Facts> {
        let data = self.identify(Identify::Controller).inspect_err(|error| {
            if let AdminError::Refused(_) = error {
                dev_err!(
                    controller.device(),
                    "cannot identify the controller: {}\n",
                    *error
                );
            }
        })?;
        let mut facts = Facts {
            info: ControllerInfo::parse(data, cap, version, controller.quirks()),
            lacks_nvm_limits: false,
            has_subsystem_reset: cap.has_subsystem_reset(),
            io_queues: None,
            memory_buffer: None,
        };
        if let Some(before) = controller.facts() {
            facts.info.nvm = before.info.nvm;
            facts.lacks_nvm_limits = before.lacks_nvm_limits;
        }
        self.read_nvm_limits(&mut facts)?;
        Ok(facts)
    }

    /// Updates the limits of the NVM Command Set. After a refusal, those from before hold.
    pub(crate) fn read_nvm_limits(&mut self, facts: &mut Facts) -> Result {
        // A drive counts each refusal in its error log, so it is not asked again.
        if facts.lacks_nvm_limits {
            return Ok(());
        }
        let info = &mut facts.info;
        match answer(self.identify_optional(info, Identify::NvmController, NvmLimits::parse))? {
            Ok(limits) => info.nvm = limits.unwrap_or_default(),
            // Limits that it has reported before must not go stale over a passing failure.
            Err(status) if status.is_transient() && info.nvm != NvmLimits::default() => {}
            Err(_) => facts.lacks_nvm_limits = true,
        }
        Ok(())
    }

    pub(crate) fn identify_namespace(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Found> {
        // These come first, because the command set decides what else there is to ask.
        let what = Identify::Descriptors(nsid);
        let found = match answer(self.identify_optional(info, what, Descriptors::parse))? {
            Ok(descriptors) => self.read_namespace(controller, info, nsid, descriptors),
            Err(status) if status.is_transient() => Err(AdminError::Refused(status)),
            Err(status) => self.without_descriptors(controller, nsid, status),
        };
        Ok(match answer(found)? {
            Ok(found) => found,
            Err(status) if status.means_no_namespace() => Found::Absent,
            Err(status) if status.means_not_ready() => Found::NotReady,
            Err(status) => Found::Refused(status),
        })
    }

    /// Tells an unused NSID, which has no descriptors, from a drive that will not give them.
    fn without_descriptors(
        &mut self,
        controller: &Controller,
        nsid: Nsid,
        refusal: Status,
    ) -> Result<Found, AdminError> {
        if NamespaceInfo::is_absent(self.identify(Identify::Namespace(nsid))?) {
            return Ok(Found::Absent);
        }
        if controller.may_log() {
            dev_warn!(
                controller.device(),
                "cannot identify namespace {} by descriptors: try the quirk no_ns_desc_list\n",
                nsid.get()
            );
        }
        Ok(Found::Refused(refusal))
    }

    fn read_namespace(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
        descriptors: Option<Descriptors>,
    ) -> Result<Found, AdminError> {
        let mut supplements = Supplements {
            descriptors,
            ..Supplements::default()
        };
        if supplements.wants_attributes(info) {
            let data = self.identify(Identify::IndependentNamespace(nsid));
            supplements.attributes =
                unless_refused(data, Status::means_not_ready)?.map(Attributes::parse);
        }
        if supplements.attributes.is_some_and(|it| !it.ready) {
            return Ok(Found::NotReady);
        }

        let mut base = Admin::reserved(self.queue);
        let what = Identify::Namespace(nsid);
        let data = match (supplements.lacks_blocks(), supplements.attributes) {
            (false, _) => base.identify(what)?,
            (true, Some(_)) => &NO_DATA,
            (true, None) => {
                unless_refused(base.identify(what), Status::is_transient)?.unwrap_or(&NO_DATA)
            }
        };
        if !supplements.lacks_blocks() && !NamespaceInfo::is_absent(data) {
            self.read_formats(controller, info, nsid, data, &mut supplements)?;
        }
        Ok(match NamespaceInfo::parse(data, info, &supplements) {
            Ok(namespace) => Found::Present(namespace),
            Err(Unavailable::Absent) => Found::Absent,
            Err(Unavailable::NotReady) => Found::NotReady,
        })
    }

    /// Adds what the command set's own structures say about the blocks that `base` describes.
    fn read_formats(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
        base: &identify::Data,
        supplements: &mut Supplements,
    ) -> Result<(), AdminError> {
        let nvm = self.identify_optional(info, Identify::NvmNamespace(nsid), NvmNamespace::parse);
        // Where it tells the kind of protection, the format would seem to change without it.
        let matters = |status: Status| info.has_extended_formats && status.is_transient();
        supplements.nvm = unless_refused(nvm, matters)?.flatten();

        let what = Identify::ZonedNamespace(nsid);
        if supplements.is_zoned() && info.supports(what) {
            let zoned = self.zoned(controller);
            match zoned.and_then(|zoned| Ok(Zones::parse(self.identify(what)?, base, zoned))) {
                Ok(zones) => supplements.zones = Some(zones),
                Err(AdminError::Refused(status)) if !status.means_not_ready() => {
                    supplements.zones_refusal = Some(status);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Turns a refusal into `None`, unless its status `matters`.
fn unless_refused<T>(
    result: Result<T, AdminError>,
    matters: impl FnOnce(Status) -> bool,
) -> Result<Option<T>, AdminError> {
    match answer(result)? {
        Ok(value) => Ok(Some(value)),
        Err(status) if matters(status) => Err(AdminError::Refused(status)),
        Err(_) => Ok(None),
    }
}
