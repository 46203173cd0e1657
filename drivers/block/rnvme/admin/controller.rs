// SPDX-License-Identifier: GPL-2.0

//! Identifying a controller.

use super::{
    sender::{
        split_status,
        CommandError,
        CommandSender, //
    },
    AdminQueue, //
};
use crate::common::ControllerIdentity;
use kernel::prelude::*;
use nvme_proto::{
    command::LogPage,
    identify::{
        ControllerInfo,
        Identify,
        NvmLimits,
        ZonedController, //
    },
    passthrough::EffectsLog,
    regs::{
        Cap,
        Version, //
    },
    zone, //
};

/// Reads the Identify data of a controller that has just been enabled.
///
/// The caller fills in the I/O queues and the Controller Memory Buffer.
pub(crate) fn identify_controller(
    admin: &AdminQueue,
    cap: Cap,
    version: Version,
) -> Result<ControllerIdentity> {
    let (core, mut sender) = (&admin.core, admin.for_driver()?);
    let data = match split_status(sender.identify(Identify::Controller))? {
        Ok(data) => data,
        Err(status) => {
            dev_err!(
                core.device(),
                "cannot identify the controller: {}\n",
                CommandError::Status(status)
            );
            return Err(EIO);
        }
    };
    let mut identity = ControllerIdentity {
        info: ControllerInfo::parse(data, cap, version, core.quirks()),
        lacks_nvm_limits: false,
        has_subsystem_reset: cap.has_subsystem_reset(),
        io_queues: None,
        cmb: None,
    };
    if let Some(before) = core.identity() {
        identity.copy_nvm_limits(&before);
    }
    read_nvm_limits(&mut sender, &mut identity)?;
    Ok(identity)
}

/// Reads the limits of the NVM Command Set again, and stores them in the controller's identity.
///
/// Some of them count logical blocks, so a drive may change them at any Format or attachment.
pub(crate) fn refresh_nvm_limits(admin: &AdminQueue) -> Result {
    let mut identity = admin.core.identity().ok_or(ENODEV)?;
    read_nvm_limits(&mut admin.for_driver()?, &mut identity)?;
    admin.core.set_nvm_limits(&identity);
    Ok(())
}

/// Updates the limits of the NVM Command Set. After an error status, `identity` keeps the old ones.
fn read_nvm_limits(sender: &mut CommandSender<'_>, identity: &mut ControllerIdentity) -> Result {
    // A drive adds each rejected command to its error log, so it is not asked a second time.
    if identity.lacks_nvm_limits {
        return Ok(());
    }
    let info = &mut identity.info;
    let limits = sender.identify_if_supported(info, Identify::NvmController, NvmLimits::parse);
    match split_status(limits)? {
        Ok(limits) => info.nvm = limits.unwrap_or_default(),
        // A drive that has reported limits before is asked again after a transient error.
        Err(status) if status.is_transient() && info.nvm != NvmLimits::default() => {}
        Err(_) => identity.lacks_nvm_limits = true,
    }
    Ok(())
}

/// Reads the Commands Supported and Effects log of the NVM Command Set.
///
/// If the controller has none, the result has only the effects that the specification implies.
pub(crate) fn read_effects(admin: &AdminQueue, info: &ControllerInfo) -> Result<EffectsLog> {
    if info.has_effects_log {
        if let Ok(log) = split_status(read_effects_log(&mut admin.for_driver()?, 0))? {
            return Ok(log);
        }
    }
    Ok(EffectsLog::new(None))
}

fn read_effects_log(sender: &mut CommandSender<'_>, csi: u8) -> Result<EffectsLog, CommandError> {
    let page = sender.get_log(LogPage::Effects { csi })?;
    Ok(EffectsLog::new(page.first_chunk()))
}

/// Returns the controller's data for the Zoned Namespace Command Set, which are read only once.
pub(super) fn identify_zoned_controller(
    admin: &AdminQueue,
) -> Result<&ZonedController, CommandError> {
    let cached = &admin.core.zoned;
    if cached.as_ref().is_none() {
        let mut sender = admin.for_driver()?;
        let effects = match read_effects_log(&mut sender, zone::CSI) {
            // The result is kept for good, so only a permanent error may mean that there is no log.
            Err(CommandError::Status(status)) if status.do_not_retry() => EffectsLog::new(None),
            result => result?,
        };
        let zoned = ZonedController::parse(sender.identify(Identify::ZonedController)?, effects);
        cached.populate(KBox::new(zoned, GFP_KERNEL).map_err(Error::from)?);
    }
    Ok(cached.as_ref().ok_or(EAGAIN)?)
}
