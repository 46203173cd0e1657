// SPDX-License-Identifier: GPL-2.0

//! Running a passthrough command that must have the drive to itself, such as Format NVM.

use super::{
    disk::{
        Comparison,
        Disk, //
    },
    disks::Disks,
    freeze::FrozenHeads, //
};
use crate::{
    admin::{
        self,
        retry_enomem,
        AdminQueue,
        NamespaceStatus, //
    },
    format::NsConfig,
    hardware::HardwareSlot,
    io::Pdu,
    passthrough::Execute,
    registry::Registry, //
};
use kernel::{
    prelude::*,
    sync::atomic::Relaxed, //
};
use kernel_ext::{
    block::mq::PassthroughResult,
    compat::ECANCELED, //
};
use nvme_proto::{
    command::Command,
    passthrough::Effects,
    status::Status, //
};

/// Freezes all disks and heads, has `sender` send `command`, and unfreezes them. If `effects` call
/// for a scan, each disk is updated before it is unfrozen.
///
/// I/O that reached a disk before its update would be sized for the old logical blocks.
pub(super) fn run(
    admin: &AdminQueue,
    hardware: &HardwareSlot,
    registry: &Registry,
    disks: &mut Disks,
    command: &Command,
    effects: Effects,
    sender: &mut dyn Execute,
) -> Result<PassthroughResult<Pdu>> {
    if admin.core.is_unbinding() {
        return Err(ENODEV);
    }
    let heads = FrozenHeads::new(registry, &admin.core)?;
    disks.freeze();
    let formats_all = admin
        .core
        .identity()
        .is_some_and(|identity| identity.info.formats_all);
    let set_format_unconfirmed = |value| {
        for namespace in disks.namespaces() {
            if command.formats_namespace(namespace.io.nsid(), formats_all) {
                namespace.format_unconfirmed.store(value, Relaxed);
            }
        }
    };
    // The flag is set before the command is sent, because a reset may cancel the command and
    // identify the namespaces itself.
    set_format_unconfirmed(true);
    let result = sender.execute();
    // A command has changed nothing if it was rejected with Do Not Retry, or was never sent, which
    // is what `HOST_PATH_ERROR` means here.
    let had_no_effect = match &result {
        Ok(ended) => ended.pdu.status.do_not_retry() || ended.pdu.status == Status::HOST_PATH_ERROR,
        Err(_) => true,
    };
    if had_no_effect {
        set_format_unconfirmed(false);
    }

    if result.is_ok() && effects.needs_rescan() {
        heads.scan_other_controllers();
        // If this fails, the old limits are safe until the scan that follows.
        let _ = admin::refresh_nvm_limits(admin);
        while let Some(disk) = disks
            .next_to_unfreeze()
            .and_then(|nsid| disks.get_mut(nsid))
        {
            update_or_mark_stale(admin, hardware, disk);
            disk.gendisk.unfreeze();
        }
    }
    disks.unfreeze();
    result
}

fn update_or_mark_stale(admin: &AdminQueue, hardware: &HardwareSlot, disk: &mut Disk) {
    let result = retry_enomem(|| update(admin, hardware, disk));
    let namespace = disk.namespace();
    match result {
        Ok(()) => namespace.format_unconfirmed.store(false, Relaxed),
        // A reset is under way, and keeps the disk frozen until it has verified the namespace.
        Err(ECANCELED) => {}
        Err(_) if namespace.format_unconfirmed.load(Relaxed) => namespace.io.mark_stale_and_warn(),
        // The command was not a Format of this namespace, or had no effect, so there is no sign
        // that the namespace has changed.
        Err(_) => {}
    }
}

/// Makes a frozen disk match what the controller reports now.
///
/// A disk that has to go is only marked stale, and the next scan deletes it. Deleting it here could
/// deadlock, since its file system may write to a journal on another disk that is still frozen.
fn update(admin: &AdminQueue, hardware: &HardwareSlot, disk: &mut Disk) -> Result {
    let hardware = hardware.get().ok_or(ECANCELED)?;
    let info = &admin.core.identity().ok_or(ECANCELED)?.info;
    let namespace = &disk.namespace().io;
    let found = match admin::identify_namespace(admin, info, namespace.nsid())? {
        NamespaceStatus::Active(found) => found,
        NamespaceStatus::Inactive => {
            namespace.mark_stale();
            return Ok(());
        }
        NamespaceStatus::NotReady | NamespaceStatus::Unknown(_) => return Err(EIO),
    };
    let mut config = NsConfig::new(info, &found, &hardware.host_limits())?;
    config.set_write_streams(&namespace.streams);
    match disk.compare(info, &found, &config) {
        Comparison::OtherMedia => namespace.mark_stale_and_warn(),
        Comparison::SameMedia if namespace.config() != config => disk.update(&config)?,
        Comparison::SameMedia | Comparison::Unknown(_) => {}
    }
    Ok(())
}
