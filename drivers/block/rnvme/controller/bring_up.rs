// SPDX-License-Identifier: GPL-2.0

//! Bring-up: taking a disabled controller to the state `Live`. Probe and the reset work both do
//! this.
//!
//! A timeout or the PCI core can disable the controller at any point. The next step then fails.

use super::Controller;
use crate::{
    admin,
    common::ControllerIdentity,
    features,
    hardware::{
        self,
        Hardware,
        IoQueues,
        StopMode,
        DRAIN_TIMEOUT, //
    },
    scan, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs, //
};
use kernel_ext::{
    time::{
        self,
        Deadline, //
    }, //
};
use nvme_proto::{
    identify::ControllerInfo,
    lifecycle::Event,
    subsystem::SubsystemInfo, //
};

/// After this many attempts have run out of memory, the rest ask only for the previous queues.
const FULL_ATTEMPTS: u32 = 3;

/// The limit on the delay between two attempts.
const MAX_BACKOFF: Msecs = 1000;

/// Brings a disabled controller up. After a failure it is dead, unless the PCI core has paused it.
pub(super) fn start(controller: &Arc<Controller>, hardware: &Hardware) -> Result {
    if !controller.apply(Event::Connect) {
        return Err(ENODEV);
    }
    let Err(error) = bring_up_with_retries(controller, hardware) else {
        return Ok(());
    };
    if controller.apply(Event::Fail) {
        dev_err!(
            controller.core.device(),
            "cannot start the controller: {:?}\n",
            error
        );
    }
    controller.stop(hardware, StopMode::Shutdown);
    Err(error)
}

/// Repeats a bring-up for as long as the host is short of memory or interrupt vectors.
///
/// That is no reason to give up on a drive that has worked before. There is a deadline only once
/// the PCI core is waiting.
fn bring_up_with_retries(controller: &Arc<Controller>, hardware: &Hardware) -> Result {
    let core = &controller.core;
    let has_worked = core.identity().is_some();
    let (mut attempts, mut backoff, mut deadline) = (0u32, 10, None);
    loop {
        let error = match bring_up(controller, hardware, attempts >= FULL_ATTEMPTS) {
            Err(error @ (ENOMEM | ENOSPC)) if has_worked => error,
            result => return result,
        };
        if deadline.is_none() && core.lifecycle.pci_core_waits() {
            deadline = Some(Deadline::after(core.admin_timeout()));
        }
        if deadline.is_some_and(Deadline::has_passed) || !controller.apply(Event::Retry) {
            return Err(error);
        }
        if core.may_log() {
            dev_warn!(
                core.device(),
                "short of resources: {:?}: trying again\n",
                error
            );
        }
        hardware.tag_sets.drain(DRAIN_TIMEOUT);
        controller.stop(hardware, StopMode::Reset);
        hardware.tag_sets.sync_timeouts();
        time::sleep(backoff);
        attempts = attempts.saturating_add(1);
        backoff = backoff.saturating_mul(2).min(MAX_BACKOFF);
    }
}

/// Makes one attempt. With `reuse_old_queues`, it settles for the I/O queues from before the reset.
fn bring_up(controller: &Arc<Controller>, hardware: &Hardware, reuse_old_queues: bool) -> Result {
    let (core, admin) = (&controller.core, &controller.admin);
    controller.aer.cancel();
    controller.apst.forget_table();
    let (cap, version) = hardware::enable(hardware)?;

    let mut identity = admin::identify_controller(admin, cap, version)?;
    // This comes first, because the drive's timer has been running since it was enabled.
    controller.keep_alive.configure(&identity.info)?;
    core.add_quirks(identity.info.quirks);
    identity.info.quirks = core.quirks();
    let info = &identity.info;
    hardware
        .tag_sets
        .set_admin_limits(info, &hardware.host_limits())?;
    identity.cmb = hardware.find_cmb(cap)?;
    init_subsystem(controller, info)?;

    features::set_host_features(admin, info)?;
    controller.opal.configure(info)?;
    controller.apst.configure(info)?;
    hardware.lock_hmb().enable(info.host_memory)?;

    let queues = hardware::create_io_queues(hardware, cap, &identity, reuse_old_queues)?;
    identity.io_queues = queues.as_ref().map(|queues| (queues.count, queues.depth));
    reconnect_disks(controller, hardware, &identity, queues, reuse_old_queues)?;
    core.set_identity(identity);

    hardware.resume_io()?;
    if !controller.apply(Event::Ready) {
        return Err(ENODEV);
    }

    controller.aer.submit(core, hardware);
    // The controller works even if user space does not get this uevent.
    if let Ok(device) = core.class_device() {
        let _ = device.send_change_uevent(fmt!("NVME_EVENT=connected"));
    }
    Ok(())
}

/// Reads the effects log and joins the subsystem, the first time. Later, updates the firmware
/// revision.
fn init_subsystem(controller: &Controller, info: &ControllerInfo) -> Result {
    let core = &controller.core;
    if let Ok(subsystem) = core.subsystem() {
        subsystem.set_firmware(info.firmware);
        return Ok(());
    }
    core.set_effects(admin::read_effects(&controller.admin, info)?);
    let (shared, dev) = (&controller.shared, core.device());
    let (registry, identity) = (&shared.subsystems, SubsystemInfo::new(info, core.quirks()));
    shared.require_sole_driver(dev, &identity)?;
    let subsystem =
        registry.add_controller(&core.class_device()?, core.instance_id(), info, &identity)?;
    // The C driver may have come meanwhile. Since udev removes its controllers from any subsystem
    // of ours, we have to leave at once in that case, or neither driver would be left.
    if let Err(error) = shared.require_sole_driver(dev, &identity) {
        registry.remove_controller(&subsystem, core.instance());
        return Err(error);
    }
    core.set_subsystem(subsystem);
    Ok(())
}

/// Verifies that the existing disks have the same media as before, and moves them to `queues`.
fn reconnect_disks(
    controller: &Arc<Controller>,
    hardware: &Hardware,
    identity: &ControllerIdentity,
    queues: Option<IoQueues>,
    reuse_old_queues: bool,
) -> Result {
    let (attached, admin) = (&controller.scanner.attached, &controller.admin);
    let Some(mut queues) = queues else {
        // Without I/O queues, this marks every namespace stale.
        return scan::verify_all(attached, admin, identity);
    };
    if let Some(map) = queues.changed_map.take() {
        // blk-mq takes a new map only while every disk is frozen, so none is released early.
        scan::verify_all(attached, admin, identity)?;
        if !controller.apply(Event::Remap) {
            return Err(ENODEV);
        }
        match hardware::remap(hardware, map) {
            Err(ENOMEM) if reuse_old_queues && hardware::can_serve_old_map(hardware) => {
                return Ok(())
            }
            result => result?,
        }
    } else {
        scan::verify_and_unfreeze(attached, admin, identity, hardware)?;
    }
    queues.save_wanted_queues(hardware);
    Ok(())
}
