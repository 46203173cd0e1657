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
        let mut info = ControllerInfo::parse(data, cap, version, controller.quirks());
        // A drive counts each refusal in its error log, so it is asked only once.
        let mut lacks_nvm_limits = controller
            .facts()
            .is_some_and(|before| before.lacks_nvm_limits);
        if !lacks_nvm_limits {
            match answer(self.identify_optional(&info, Identify::NvmController, NvmLimits::parse))?
            {
                Ok(limits) => info.nvm = limits.unwrap_or_default(),
                Err(_) => lacks_nvm_limits = true,
            }
        }
        Ok(Facts {
            info,
            lacks_nvm_limits,
            has_subsystem_reset: cap.has_subsystem_reset(),
            io_queues: None,
            memory_buffer: None,
        })
    }

    pub(crate) fn identify_namespace(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Found> {
        Ok(match answer(self.read_namespace(controller, info, nsid))? {
            Ok(Ok(namespace)) => Found::Present(namespace),
            Ok(Err(Unavailable::Absent)) => Found::Absent,
            Ok(Err(Unavailable::NotReady)) => Found::NotReady,
            Err(status) if status.means_no_namespace() => Found::Absent,
            Err(status) => Found::Refused(status),
        })
    }

    fn read_namespace(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Result<NamespaceInfo, Unavailable>, AdminError> {
        // This comes first because it is the one question that an unused NSID is sure to answer.
        let mut base = Admin::reserved(self.queue);
        let data = base.identify(Identify::Namespace(nsid))?;
        if NamespaceInfo::is_absent(data) {
            return Ok(Err(Unavailable::Absent));
        }
        let descriptors =
            self.identify_optional(info, Identify::Descriptors(nsid), Descriptors::parse)?;
        let attributes = self.identify_optional(
            info,
            Identify::IndependentNamespace(nsid),
            Attributes::parse,
        );
        let nvm = self.identify_optional(info, Identify::NvmNamespace(nsid), NvmNamespace::parse);
        let mut supplements = Supplements {
            descriptors,
            attributes: answer(attributes)?.unwrap_or(None),
            nvm: answer(nvm)?.unwrap_or(None),
            zones: None,
        };
        let what = Identify::ZonedNamespace(nsid);
        if supplements.is_zoned() && info.supports(what) {
            let zoned = self.zoned(controller)?;
            supplements.zones = Some(Zones::parse(self.identify(what)?, data, zoned));
        }
        Ok(NamespaceInfo::parse(data, info, &supplements))
    }
}
